// A version as other programs should see it.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../../trace/errors.ts";
import { jsonFile, readJsonFile } from "../embedded/json-file.ts";
import { scaleOf } from "../embedded/lora.ts";
import { CONFIG_FILE, readLoraSettings, WEIGHTS_FILE } from "../embedded/peft-folder.ts";
import { readSafetensors } from "../embedded/safetensors.ts";
import type { Tensor } from "../embedded/tensor.ts";
import type { Files } from "./formats.ts";

/** It adds B · A, scaled, to one weight. A is [rank, inputs] and B is [outputs, rank]. */
export interface Update {
  A: Tensor;
  B: Tensor;
}

export interface Updates {
  rank: number;
  scale: number;
  /** By the weight's name in the model's checkpoint. */
  byWeight: Map<string, Update>;
}

const LORA_WEIGHT = /^base_model\.model\.(.+)\.lora_[AB]\.weight$/;

/**
 * Two things in a version's own folder would mislead SGLang. It reads every .safetensors file, the optimiser's too,
 * and it ignores `use_rslora`, which is therefore folded into alpha.
 */
export function peftFiles(folder: string, baseModel: string): Files {
  const settings = readLoraSettings(folder);
  const config = {
    ...(readJsonFile(join(folder, CONFIG_FILE)) as object),
    base_model_name_or_path: baseModel,
    ...(settings.rankStabilised && { lora_alpha: scaleOf(settings) * settings.rank, use_rslora: false }),
  };
  return new Map([
    [WEIGHTS_FILE, [readFileSync(join(folder, WEIGHTS_FILE))]],
    [CONFIG_FILE, jsonFile(config)],
  ]);
}

/** The same only for the same weights and scale. */
export function fingerprintOf(folder: string): string {
  const hash = createHash("sha256").update(`${scaleOf(readLoraSettings(folder))} `);
  return `turnloom:${hash.update(readFileSync(join(folder, WEIGHTS_FILE))).digest("hex")}`;
}

/** It needs no architecture, so it also reads the adapters of models that only a server can train. */
export function readUpdates(folder: string): Updates {
  const settings = readLoraSettings(folder);
  const { rank } = settings;
  const stored = readSafetensors(join(folder, WEIGHTS_FILE));
  const byWeight = new Map<string, Update>();
  for (const name of stored.keys()) {
    const module = LORA_WEIGHT.exec(name)?.[1];
    const [A, B] = ["A", "B"].map((half) => stored.get(`base_model.model.${module}.lora_${half}.weight`));
    if (A?.dims.length !== 2 || B?.dims.length !== 2 || A.dims[0] !== rank || B.dims[1] !== rank) {
      throw new UsageError(
        `${name} in ${folder} is not half of a linear layer's LoRA of rank ${rank}. Export it with --format peft.`,
      );
    }
    byWeight.set(`${module}.weight`, { A, B });
  }
  if (byWeight.size === 0) throw new UsageError(`The adapter in ${folder} holds no weights.`);
  return { rank, scale: scaleOf(settings), byWeight };
}
