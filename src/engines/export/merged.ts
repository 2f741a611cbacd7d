// The base model with an adapter added into its weights. One tensor is in memory at a time.
import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { z } from "zod";
import { UsageError } from "../../trace/errors.ts";
import { shardsIn } from "../embedded/checkpoint.ts";
import { free } from "../embedded/free.ts";
import { jsonFile, parseAs, readJsonFile } from "../embedded/json-file.ts";
import { encodeHeader, readSafetensors, readShapes } from "../embedded/safetensors.ts";
import { bytesOf, rowOf, sizeOf, type Tensor } from "../embedded/tensor.ts";
import type { Files, MergedType } from "./formats.ts";
import { readUpdates, type Update, type Updates } from "./peft.ts";

type Shapes = Map<string, number[]>;

/** What a model's folder holds besides its config and weights. */
const COMPANIONS =
  /^(tokenizer(_config)?\.json|tokenizer\.model|(generation_config|special_tokens_map|added_tokens|vocab)\.json|merges\.txt|chat_template\.(jinja|json)|LICENSE(\.\w+)?)$/;
/** One write takes less than 2 GiB. */
const VALUES_AT_ONCE = 2 ** 22;

export function mergedFiles(folder: string, model: string, type: MergedType): Files {
  const path = join(model, "config.json");
  const config = parseAs(z.looseObject({}), readJsonFile(path), path);
  if (config.quantization_config) {
    throw new UsageError("An adapter cannot be merged into quantised weights. Export it with --format peft.");
  }
  const updates = readUpdates(folder);
  const shards = new Map(shardsIn(model).map((shard) => [shard, readShapes(join(model, shard))]));
  checkFit(updates, new Map([...shards.values()].flatMap((shapes) => [...shapes])), config.tie_word_embeddings);

  const files: Files = new Map();
  for (const [shard, shapes] of shards) {
    files.set(basename(shard), mergedShard(join(model, shard), shapes, updates, type));
  }
  if (!shards.has("model.safetensors")) files.set("model.safetensors.index.json", jsonFile(indexOf(shards, type)));
  for (const name of readdirSync(model)) if (COMPANIONS.test(name)) files.set(name, [readFileSync(join(model, name))]);
  // transformers 5 reads `dtype`, and earlier ones `torch_dtype`.
  return files.set("config.json", jsonFile({ ...config, dtype: type, torch_dtype: type }));
}

function checkFit({ byWeight }: Updates, shapes: Shapes, tied: unknown): void {
  for (const [name, { A, B }] of byWeight) {
    if (tied && name === "lm_head.weight") {
      throw new UsageError(
        "The adapter changes lm_head, which this model shares with its embeddings, so it cannot be merged. Export it with --format peft.",
      );
    }
    const [found, needed] = [shapes.get(name), [B.dims[0], A.dims[1]]];
    if (String(found) === String(needed)) continue;
    const fault = found ? `has the shape [${found}] instead of [${needed}]` : "is missing";
    throw new UsageError(`The adapter does not fit the model, whose ${name} ${fault}.`);
  }
}

function indexOf(shards: Map<string, Shapes>, type: MergedType): object {
  const places: Record<string, string> = {};
  let values = 0;
  for (const [shard, shapes] of shards) {
    for (const [name, shape] of shapes) {
      places[name] = basename(shard);
      values += sizeOf(shape);
    }
  }
  return { metadata: { total_size: values * (type === "float32" ? 4 : 2) }, weight_map: places };
}

function* mergedShard(path: string, shapes: Shapes, updates: Updates, type: MergedType): Generator<Uint8Array> {
  yield encodeHeader(shapes, type === "float32" ? "F32" : "BF16");
  for (const name of shapes.keys()) {
    const weight = readSafetensors(path, (stored) => stored === name).get(name)!;
    const update = updates.byWeight.get(name);
    if (update) addUpdate(weight, update, updates.scale);
    for (let at = 0; at < weight.data.length; at += VALUES_AT_ONCE) {
      const values = weight.data.subarray(at, at + VALUES_AT_ONCE);
      yield bytesOf(type === "float32" ? values : toBf16(values));
    }
    free([weight.data]);
  }
}

/** Four rows of A at a time, which quarters the reads and writes of the weight. */
function addUpdate(weight: Tensor, { A, B }: Update, scale: number): void {
  const rank = A.dims[0]!;
  const nothing = new Float32Array(A.dims[1]!);
  const rowsOfA = Array.from({ length: rank + 3 }, (_, k) => (k < rank ? rowOf(A, k) : nothing));
  for (let row = 0; row < weight.dims[0]!; row++) {
    const [sums, factors] = [rowOf(weight, row), rowOf(B, row)];
    const factor = (k: number): number => (k < rank ? scale * factors[k]! : 0);
    for (let k = 0; k < rank; k += 4) {
      const [a0, a1, a2, a3] = [rowsOfA[k]!, rowsOfA[k + 1]!, rowsOfA[k + 2]!, rowsOfA[k + 3]!];
      const [b0, b1, b2, b3] = [factor(k), factor(k + 1), factor(k + 2), factor(k + 3)];
      for (let i = 0; i < sums.length; i++) sums[i]! += b0 * a0[i]! + b1 * a1[i]! + b2 * a2[i]! + b3 * a3[i]!;
    }
  }
}

/** To the nearest, and from halfway to the even one. */
function toBf16(values: Float32Array): Uint16Array {
  const bits = new Uint32Array(values.buffer, values.byteOffset, values.length);
  const narrow = new Uint16Array(values.length);
  for (let i = 0; i < bits.length; i++) narrow[i] = (bits[i]! + 0x7fff + ((bits[i]! >>> 16) & 1)) >>> 16;
  return narrow;
}
