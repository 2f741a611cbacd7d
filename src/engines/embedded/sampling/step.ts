import { type AttentionBlock, blockFeeds, byKeyHead, planAttention } from "../attention-blocks.ts";
import { attention } from "../graph/attention.ts";
import { Graph } from "../graph/graph.ts";
import type { Feeds, Program, Runtime } from "../graph/runtime.ts";
import { type Lora, NO_LORA } from "../lora.ts";
import type { Model } from "../model.ts";
import { gatherRows, rowOf, rowsOf, scatterRows, setRows, type Tensor, type Tensors, zeros } from "../tensor.ts";
import type { Distribution } from "./choose-token.ts";

/** A token to run, whose ancestors are in the cache or earlier in the same step. */
export interface Row {
  token: number;
  position: number;
  slot: number;
}

/** What every layer needs to know of a step's rows. */
export interface Step {
  slots: number[];
  blocks: { block: AttentionBlock; feeds: Feeds }[];
  rotations: Tensors;
  embedded: Tensor;
}

/** The model's layers, with the keys and values of every slot. */
export interface CachedLayers {
  /** Returns the last layer's output, and leaves the rows' keys and values in their slots. */
  run(lora: Lora | undefined, step: Step): Promise<Tensor>;
}

export function planStep(model: Model, parents: Int32Array, rows: readonly Row[]): Step {
  const slots = rows.map(({ slot }) => slot);
  const tokens = rows.map(({ token }) => token);
  return {
    slots,
    blocks: planAttention(slots, parents).map((block) => ({
      block,
      feeds: blockFeeds(block, model.architecture, zeros),
    })),
    rotations: model.rotations(rows.map(({ position }) => position)),
    embedded: gatherRows(model.checkpoint.embedding, tokens),
  };
}

/** Keeps the cache in the host's memory, and attends to it there. */
export class HostLayers implements CachedLayers {
  readonly #model: Model;
  readonly #attend: Program;
  /** Each has a row per slot. Freed slots are used before new ones, so pages that were never needed stay unmapped. */
  readonly #cache: { keys: Tensor; values: Tensor }[];

  constructor(model: Model, host: Runtime, capacity: number) {
    const { layers, keyHeads, headSize } = model.architecture;
    const matrix = (): Tensor => zeros(capacity, keyHeads * headSize);
    const graph = new Graph();
    this.#model = model;
    this.#attend = host.program(graph, { attended: attention(graph, model.architecture).attended });
    this.#cache = Array.from({ length: layers }, () => ({ keys: matrix(), values: matrix() }));
  }

  async run(lora: Lora | undefined, { slots, blocks, rotations, embedded }: Step): Promise<Tensor> {
    const { architecture, checkpoint } = this.#model;
    const attended = zeros(slots.length, architecture.heads * architecture.headSize);
    let hidden = embedded;
    for (const [layer, weights] of checkpoint.layers.entries()) {
      const { adapted, feeds: loraWeights } = lora?.layers[layer] ?? NO_LORA;
      const { before, after } = this.#model.layer(adapted, slots.length);
      const cached = this.#cache[layer]!;
      const { queries, keys, values } = await before.forward(weights, loraWeights, { hidden }, rotations);
      scatterRows(cached.keys, slots, keys!);
      scatterRows(cached.values, slots, values!);
      const memory = byKeyHead(cached, architecture);
      for (const { block, feeds } of blocks) {
        const result = await this.#attend({ queries: rowsOf(queries!, block) }, memory, feeds);
        setRows(attended, block.start, result.attended!);
      }
      hidden = (await after.forward(weights, loraWeights, { hidden, attended })).output!;
    }
    return hidden;
  }
}

/** The next-token distribution after each wanted row of `hidden`. Rollouts that agree so far share one. */
export async function predict(
  model: Model,
  hidden: Tensor,
  wanted: readonly { row: number; coldness: number }[],
): Promise<Distribution[]> {
  const twins = wanted.map((own) => wanted.find(({ row, coldness }) => row === own.row && coldness === own.coldness)!);
  const distinct = [...new Set(twins)];
  const rows = distinct.map(({ row }) => row);
  const coldness = { data: Float32Array.from(distinct, (want) => want.coldness), dims: [rows.length, 1] };
  const inputs = { hidden: gatherRows(hidden, rows), coldness };
  const { logits, probabilities } = await model.head(rows.length).predict(model.checkpoint.head, inputs);
  return twins
    .map((twin) => distinct.indexOf(twin))
    .map((row) => ({ logits: rowOf(logits!, row), probabilities: rowOf(probabilities!, row) }));
}
