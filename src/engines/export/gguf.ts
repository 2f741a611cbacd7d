// A LoRA adapter as llama.cpp and Ollama read it.
import { join } from "node:path";
import { z } from "zod";
import { UsageError } from "../../trace/errors.ts";
import { parseAs, readJsonFile } from "../embedded/json-file.ts";
import { gatherRows, type Tensor } from "../embedded/tensor.ts";
import { encodeGguf } from "./gguf-file.ts";
import { fingerprintOf, readUpdates } from "./peft.ts";

/** By `model_type`, which for these is also llama.cpp's name: whether it rotates neighbouring rows of a head. */
const ROTATES_NEIGHBOURS = new Map([
  ["llama", true],
  ["qwen2", false],
  ["qwen3", false],
]);

const GGUF_NAMES = new Map([
  ["self_attn.q_proj", "attn_q"],
  ["self_attn.k_proj", "attn_k"],
  ["self_attn.v_proj", "attn_v"],
  ["self_attn.o_proj", "attn_output"],
  ["mlp.gate_proj", "ffn_gate"],
  ["mlp.up_proj", "ffn_up"],
  ["mlp.down_proj", "ffn_down"],
]);

const headsSchema = z.object({ num_attention_heads: z.int().positive(), num_key_value_heads: z.int().nullish() });

/** Of the model's folder, only config.json is read. */
export function ggufAdapter(folder: string, model: string, name: string): Uint8Array[] {
  const path = join(model, "config.json");
  const json = readJsonFile(path);
  const architecture = parseAs(z.object({ model_type: z.string() }), json, path).model_type;
  if (!ROTATES_NEIGHBOURS.has(architecture)) {
    throw new UsageError(
      `GGUF adapters are written for ${[...ROTATES_NEIGHBOURS.keys()].join(", ")}, and this model is "${architecture}". ` +
        "Export it with --format peft, and give that to llama.cpp's convert_lora_to_gguf.py.",
    );
  }
  const { num_attention_heads: heads, num_key_value_heads: keyHeads } = parseAs(headsSchema, json, path);
  const reordered: Record<string, number> = ROTATES_NEIGHBOURS.get(architecture)
    ? { attn_q: heads, attn_k: keyHeads ?? heads }
    : {};

  const { rank, scale, byWeight } = readUpdates(folder);
  const tensors = new Map<string, Tensor>();
  for (const [weight, { A, B }] of byWeight) {
    const [, layer, module = ""] = /^model\.layers\.(\d+)\.(.+)\.weight$/.exec(weight) ?? [];
    const part = GGUF_NAMES.get(module);
    if (!part) {
      throw new UsageError(
        `The adapter changes ${weight}, which is not one of a layer's seven projections. Export it with --format peft.`,
      );
    }
    tensors.set(`blk.${layer}.${part}.weight.lora_a`, A);
    tensors.set(`blk.${layer}.${part}.weight.lora_b`, reordered[part] ? pairRows(B, reordered[part]) : B);
  }
  const metadata = {
    "general.architecture": architecture,
    "general.type": "adapter",
    "general.name": name,
    "adapter.type": "lora",
    // llama.cpp divides it by the rank.
    "adapter.lora.alpha": scale * rank,
    // llama-server lists this field of each adapter that it has, which lets us tell which version that is.
    "adapter.lora.task_name": fingerprintOf(folder),
  };
  return encodeGguf(metadata, tensors);
}

/** transformers rotates a row of a head's first half with its twin in the second. This puts the two side by side. */
function pairRows(matrix: Tensor, heads: number): Tensor {
  const rows = matrix.dims[0]!;
  const headSize = rows / heads;
  const sources = Array.from({ length: rows }, (_, row) => {
    const inHead = row % headSize;
    return row - inHead + Math.floor(inHead / 2) + ((inHead % 2) * headSize) / 2;
  });
  return gatherRows(matrix, sources);
}
