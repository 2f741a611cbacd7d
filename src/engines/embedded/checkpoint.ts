import { existsSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { UsageError } from "../../trace/errors.ts";
import { type Architecture, moduleOf, shapeOf } from "./architecture.ts";
import { PROJECTIONS } from "./architectures/family.ts";
import { parseAs, readJsonFile } from "./json-file.ts";
import { readSafetensors } from "./safetensors.ts";
import type { Tensor, Tensors } from "./tensor.ts";

const EMBEDDING = "model.embed_tokens.weight";
const HEAD = "lm_head.weight";

/** A model's frozen weights, in fp32. */
export interface Checkpoint {
  embedding: Tensor;
  /** Each by its name within the layer, such as `mlp.up_proj.weight`. */
  layers: Tensors[];
  head: Tensors;
}

export function readCheckpoint(folder: string, architecture: Architecture): Checkpoint {
  const { vocabSize, hiddenSize, layers, tied } = architecture;
  const isWeight = (name: string): boolean => /\.(weight|bias)$/.test(name);
  const stored = new Map(shardsIn(folder).flatMap((file) => [...readSafetensors(join(folder, file), isWeight)]));
  if (tied) tie(stored);

  function take(name: string, dims: number[]): Tensor {
    const tensor = stored.get(name);
    if (tensor && String(tensor.dims) === String(dims)) return tensor;
    const found = tensor ? `has the shape [${tensor.dims}] instead of [${dims}]` : "is missing";
    throw new UsageError(`The weights in ${folder} do not fit its config.json: ${name} ${found}.`);
  }

  const embedding = take(EMBEDDING, [vocabSize, hiddenSize]);
  const shapes = layerShapes(architecture);
  return {
    embedding,
    layers: Array.from({ length: layers }, (_, layer) =>
      Object.fromEntries(shapes.map(([name, dims]) => [name, take(`model.layers.${layer}.${name}`, dims)])),
    ),
    head: {
      "norm.weight": take("model.norm.weight", [hiddenSize]),
      "lm_head.weight": take(HEAD, [vocabSize, hiddenSize]),
    },
  };
}

/** As in transformers, either name stands for both, and two matrices that differ stay apart whatever the config says. */
function tie(stored: Map<string, Tensor>): void {
  const [embedding, head] = [stored.get(EMBEDDING), stored.get(HEAD)];
  if (embedding && head && !isDeepStrictEqual(embedding, head)) return;
  const shared = embedding ?? head;
  if (shared) stored.set(EMBEDDING, shared).set(HEAD, shared);
}

export function shardsIn(folder: string): string[] {
  if (existsSync(join(folder, "model.safetensors"))) return ["model.safetensors"];
  const index = join(folder, "model.safetensors.index.json");
  if (!existsSync(index)) {
    throw new UsageError(
      `${folder} has no model.safetensors or model.safetensors.index.json. Choose a safetensors release of the model; for a GGUF file, use --engine llamacpp.`,
    );
  }
  const { weight_map } = parseAs(
    z.object({ weight_map: z.record(z.string(), z.string()) }),
    readJsonFile(index),
    index,
  );
  return [...new Set(Object.values(weight_map))];
}

function layerShapes(architecture: Architecture): [name: string, dims: number[]][] {
  const { hiddenSize, headSize, normalisesHeads, biased } = architecture;
  const shapes: [string, number[]][] = [
    ["input_layernorm.weight", [hiddenSize]],
    ["post_attention_layernorm.weight", [hiddenSize]],
  ];
  if (normalisesHeads) shapes.push(["self_attn.q_norm.weight", [headSize]], ["self_attn.k_norm.weight", [headSize]]);
  for (const projection of PROJECTIONS) {
    const dims = shapeOf(architecture, projection);
    shapes.push([`${moduleOf(projection)}.weight`, dims]);
    if (biased.includes(projection)) shapes.push([`${moduleOf(projection)}.bias`, [dims[0]]]);
  }
  return shapes;
}
