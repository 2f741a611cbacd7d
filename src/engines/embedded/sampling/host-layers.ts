import { blockFeeds, byKeyHead, NO_PARENT, planAttention, runsOf } from "../attention-blocks.ts";
import { attention } from "../graph/attention.ts";
import { bundleAttention } from "../graph/bundle-attention.ts";
import { Graph } from "../graph/graph.ts";
import type { Feeds, Program, Runtime } from "../graph/runtime.ts";
import { type Lora, NO_LORA } from "../lora.ts";
import type { Model } from "../model.ts";
import { type Allocate, gatherRows, scatterRows, type Tensor, type Tensors, zeros } from "../tensor.ts";
import { bundleFeeds, planBundles } from "./bundles.ts";
import type { CachedLayers, Step } from "./step.ts";

/** A longer run is part of a prompt, and attends in blocks. */
const LONGEST_BUNDLED_RUN = 20;

/** One run of an attention graph, in each layer. */
interface Sight {
  kind: "block" | "sharing" | "apart";
  rows: number[];
  feeds: Feeds;
}

/** Keeps the cache in the host's memory, and attends to it there. */
export class HostLayers implements CachedLayers {
  readonly #model: Model;
  readonly #attend: Record<Sight["kind"], Program>;
  /** Each has a row per slot. Freed slots are used before new ones, so pages that were never needed stay unmapped. */
  readonly #cache: { keys: Tensor; values: Tensor }[];

  constructor(model: Model, host: Runtime, capacity: number) {
    const { layers, keyHeads, headSize } = model.architecture;
    const matrix = (): Tensor => zeros(capacity, keyHeads * headSize);
    const graph = new Graph();
    const { sharing, apart } = bundleAttention(graph, model.architecture);
    this.#model = model;
    this.#attend = {
      block: host.program(graph, { attended: attention(graph, model.architecture).attended }),
      sharing: host.program(graph, { attended: sharing }),
      apart: host.program(graph, { attended: apart }),
    };
    this.#cache = Array.from({ length: layers }, () => ({ keys: matrix(), values: matrix() }));
  }

  async run(lora: Lora | undefined, step: Step): Promise<Tensor> {
    const { architecture, checkpoint } = this.#model;
    const { slots, rotations, readouts } = step;
    let sights = this.#sightsOf([...slots.keys()], step);
    let attended = zeros(slots.length, architecture.heads * architecture.headSize);
    let hidden = step.embedded;
    for (const [layer, weights] of checkpoint.layers.entries()) {
      const { adapted, feeds: loraWeights } = lora?.layers[layer] ?? NO_LORA;
      const cached = this.#cache[layer]!;
      const { before } = this.#model.layer(adapted, slots.length);
      const { queries, keys, values } = await before.forward(weights, loraWeights, { hidden }, rotations);
      scatterRows(cached.keys, slots, keys!);
      scatterRows(cached.values, slots, values!);

      // Of the last layer, the other rows need only their keys and values.
      const readoutsOnly = layer === architecture.layers - 1;
      if (readoutsOnly && readouts.length === 0) return gatherRows(hidden, readouts);
      if (readoutsOnly && readouts.length < slots.length) sights = this.#sightsOf(readouts, step);
      for (const { kind, rows, feeds } of sights) {
        const memory = kind === "block" ? byKeyHead(cached, architecture) : cached;
        const result = await this.#attend[kind]({ queries: gatherRows(queries!, rows) }, memory, feeds);
        scatterRows(attended, rows, result.attended!);
      }
      if (readoutsOnly) [hidden, attended] = [gatherRows(hidden, readouts), gatherRows(attended, readouts)];
      const { after } = this.#model.layer(adapted, hidden.dims[0]!);
      hidden = (await after.forward(weights, loraWeights, { hidden, attended })).output!;
    }
    return hidden;
  }

  copy(slots: readonly number[], allocate: Allocate): Tensors[] {
    return this.#cache.map(({ keys, values }) => ({
      keys: gatherRows(keys, slots, allocate),
      values: gatherRows(values, slots, allocate),
    }));
  }

  #sightsOf(rows: number[], { slots, parents }: Step): Sight[] {
    const { architecture } = this.#model;
    const slotsOf = (some: number[]): number[] => some.map((row) => slots[row]!);
    const runs = runsOf(slotsOf(rows), parents).map(({ start, end }) => rows.slice(start, end));
    const continues = (run: number[]): boolean =>
      run.length <= LONGEST_BUNDLED_RUN && parents[slots[run[0]!]!] !== NO_PARENT;
    const rest = runs.filter((run) => !continues(run)).flat();
    const bundles = planBundles(runs.filter(continues), slots, parents).map(
      (bundle): Sight => ({
        kind: bundle.common > 0 ? "sharing" : "apart",
        rows: bundle.lanes.map(({ row }) => row),
        feeds: bundleFeeds(bundle),
      }),
    );
    const blocks = planAttention(slotsOf(rest), parents).map(
      (block): Sight => ({
        kind: "block",
        rows: rest.slice(block.start, block.end),
        feeds: blockFeeds(block, architecture, zeros),
      }),
    );
    return [...bundles, ...blocks];
  }
}
