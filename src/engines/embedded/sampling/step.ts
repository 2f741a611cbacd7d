import { blockFeeds, byKeyHead, planAttention } from "../attention-blocks.ts";
import { type Lora, NO_LORA } from "../lora.ts";
import type { Model } from "../model.ts";
import { gatherRows, rowOf, rowsOf, scatterRows, setRows, type Tensor, zeros } from "../tensor.ts";
import type { Distribution } from "./choose-token.ts";
import type { PrefixCache } from "./prefix-cache.ts";

/** A token to run, whose ancestors are in the cache or earlier in the same step. */
export interface Row {
  token: number;
  position: number;
  slot: number;
}

/** Runs the rows through the layers, and leaves their keys and values in the cache. */
export async function runLayers(
  model: Model,
  lora: Lora | undefined,
  cache: PrefixCache,
  rows: readonly Row[],
): Promise<Tensor> {
  const { architecture, checkpoint } = model;
  const slots = rows.map(({ slot }) => slot);
  const blocks = planAttention(slots, cache.parents).map((block) => ({
    block,
    feeds: blockFeeds(block, architecture, zeros),
  }));
  const rotations = model.rotations(rows.map(({ position }) => position));
  const attended = zeros(rows.length, architecture.heads * architecture.headSize);
  let hidden = gatherRows(
    checkpoint.embedding,
    rows.map(({ token }) => token),
  );

  for (const [layer, weights] of checkpoint.layers.entries()) {
    const { adapted, feeds: loraWeights } = lora?.layers[layer] ?? NO_LORA;
    const { before, after } = model.layer(adapted, rows.length);
    const cached = cache.layers[layer]!;
    const { queries, keys, values } = await before.forward(weights, loraWeights, { hidden }, rotations);
    scatterRows(cached.keys, slots, keys!);
    scatterRows(cached.values, slots, values!);
    const memory = byKeyHead(cached, architecture);
    for (const { block, feeds } of blocks) {
      const result = await model.attention.forward({ queries: rowsOf(queries!, block) }, memory, feeds);
      setRows(attended, block.start, result.attended!);
    }
    hidden = (await after.forward(weights, loraWeights, { hidden, attended })).output!;
  }
  return hidden;
}

/** The next-token distribution after each row of `hidden`. */
export async function predict(model: Model, hidden: Tensor, coldness: readonly number[]): Promise<Distribution[]> {
  const inputs = { hidden, coldness: { data: Float32Array.from(coldness), dims: [coldness.length, 1] } };
  const { logits, probabilities } = await model.head(coldness.length).predict(model.checkpoint.head, inputs);
  return coldness.map((_, row) => ({ logits: rowOf(logits!, row), probabilities: rowOf(probabilities!, row) }));
}
