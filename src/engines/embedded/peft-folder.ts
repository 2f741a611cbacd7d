import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { UsageError } from "../../trace/errors.ts";
import { isRemoteVersion } from "../tinker/pointer.ts";
import { writeWholeFolder } from "../whole-folder.ts";
import { type Architecture, moduleOf } from "./architecture.ts";
import { PROJECTIONS } from "./architectures/family.ts";
import { loraName } from "./graph/decoder.ts";
import { jsonFile, parseAs, readJsonFile } from "./json-file.ts";
import { assembleLora, type Lora, type LoraSettings, peftName } from "./lora.ts";
import { encodeSafetensors, readSafetensors } from "./safetensors.ts";
import type { Tensor } from "./tensor.ts";

export const CONFIG_FILE = "adapter_config.json";
export const WEIGHTS_FILE = "adapter_model.safetensors";
const OPTIMIZER_FILE = "optimizer.safetensors";

/** Settings under which PEFT computes something other than plain LoRA. */
const UNSUPPORTED: Record<string, string> = {
  use_dora: "DoRA",
  use_qalora: "QA-LoRA",
  use_bdlora: "block-diagonal LoRA",
  alora_invocation_tokens: "activated LoRA",
  arrow_config: "Arrow routing",
  lora_bias: "a bias on the update",
  rank_pattern: "a rank for each module",
  alpha_pattern: "an alpha for each module",
  modules_to_save: "fully trained modules",
  trainable_token_indices: "trained token embeddings",
  target_parameters: "LoRA on bare parameters",
  layer_replication: "replicated layers",
};
const CHANGES_THE_BASE = /^(pissa|olora|corda|loftq|lora_ga)/;

const configSchema = z.looseObject({
  r: z.int().positive(),
  lora_alpha: z.number(),
  use_rslora: z.boolean().default(false),
});

/** Refuses all but plain LoRA. */
export function readLoraSettings(folder: string): LoraSettings {
  if (isRemoteVersion(folder)) {
    throw new UsageError(
      `The adapter in ${folder} was trained on a Tinker server, which holds its weights. ` +
        `Use --engine tinker, or fetch them with \`turnloom adapters export\`.`,
    );
  }
  const path = join(folder, CONFIG_FILE);
  const json = parseAs(z.looseObject({}), readJsonFile(path), path);
  const feature = unsupportedFeature(json);
  if (feature) {
    throw new UsageError(
      `The adapter in ${folder} uses ${feature}, and Turnloom runs only plain LoRA. ` +
        `Merge it into its model with PEFT's merge_and_unload() and pass the result as --model.`,
    );
  }
  const config = parseAs(configSchema, json, path);
  return { rank: config.r, alpha: config.lora_alpha, rankStabilised: config.use_rslora };
}

export function readLora(folder: string, architecture: Architecture): Lora {
  const settings = readLoraSettings(folder);
  const stored = readSafetensors(join(folder, WEIGHTS_FILE));
  const misfit = (why: string): UsageError =>
    new UsageError(`The adapter in ${folder} does not fit this model: ${why}.`);

  const lora = assembleLora(architecture, settings, ({ layer, projection, half }, dims) => {
    const name = peftName(layer, loraName(projection, half));
    const tensor = stored.get(name);
    const otherHalf = peftName(layer, loraName(projection, half === "A" ? "B" : "A"));
    if (!tensor && stored.has(otherHalf)) throw misfit(`${name} is missing`);
    if (tensor && String(tensor.dims) !== String(dims)) {
      throw misfit(`${name} has the shape [${tensor.dims}] instead of [${dims}]`);
    }
    return tensor;
  });
  const stray = [...stored.keys()].find((name) => !lora.tensors.has(name));
  if (stray) throw misfit(`${stray} is not a LoRA weight of one of its layers' seven projections`);
  if (stored.size === 0) throw misfit("it holds no weights");
  return lora;
}

function unsupportedFeature(config: Record<string, unknown>): string | undefined {
  const { peft_type, bias, init_lora_weights } = config;
  if (peft_type && peft_type !== "LORA") return `the method ${peft_type}`;
  if (bias && bias !== "none") return "trained biases (bias)";
  if (CHANGES_THE_BASE.test(String(init_lora_weights))) return `a changed base model (${init_lora_weights})`;
  const isSet = (value: unknown): boolean => (value instanceof Object ? Object.keys(value).length > 0 : Boolean(value));
  const key = Object.keys(UNSUPPORTED).find((name) => isSet(config[name]));
  return key && `${UNSUPPORTED[key]} (${key})`;
}

/** Undefined for a folder that has none, such as one that PEFT wrote. */
export function readOptimizerState(folder: string): Map<string, Tensor> | undefined {
  const path = join(folder, OPTIMIZER_FILE);
  return existsSync(path) ? readSafetensors(path) : undefined;
}

export function writePeftFolder(
  folder: string,
  contents: { lora: Lora; optimizerState: ReadonlyMap<string, Tensor>; baseModel: string },
): Promise<void> {
  const { lora, optimizerState, baseModel } = contents;
  return writeWholeFolder(folder, {
    [CONFIG_FILE]: jsonFile(peftConfig(lora, baseModel)),
    [WEIGHTS_FILE]: encodeSafetensors(lora.tensors),
    [OPTIMIZER_FILE]: encodeSafetensors(optimizerState),
  });
}

function peftConfig({ rank, alpha, rankStabilised, layers }: Lora, baseModel: string): object {
  const everywhere = layers.every(({ adapted }) => String(adapted) === String(layers[0]!.adapted));
  return {
    peft_type: "LORA",
    task_type: "CAUSAL_LM",
    base_model_name_or_path: baseModel,
    r: rank,
    lora_alpha: alpha,
    use_rslora: rankStabilised,
    lora_dropout: 0,
    bias: "none",
    target_modules: everywhere
      ? PROJECTIONS.filter((projection) => layers[0]!.adapted.includes(projection))
      : layers.flatMap(({ adapted }, layer) => adapted.map((name) => `model.layers.${layer}.${moduleOf(name)}`)),
  };
}
