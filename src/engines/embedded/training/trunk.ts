// The layers, over a prefix tree. Each layer walks the whole tree a segment at a time before the next one starts,
// so its weights stay in the processor's cache, and scoring holds one layer's activations at most.
import { type AttentionBlock, blockFeeds, memoryFeeds, planAttention } from "../attention-blocks.ts";
import type { Feeds, Program } from "../graph/runtime.ts";
import { type Lora, NO_LORA, peftName } from "../lora.ts";
import type { LayerStages, Model } from "../model.ts";
import {
  addTo,
  addToRows,
  gatherRows,
  rowsOf,
  type Span,
  setRows,
  spansOf,
  type Tensor,
  type Tensors,
  zeros,
} from "../tensor.ts";
import type { AdamW } from "./adamw.ts";
import type { Budget } from "./budget.ts";
import type { PrefixTree } from "./prefix-tree.ts";

const SEGMENT_TOKENS = Number(process.env.SEG ?? 512);

/** What the first half of a layer makes, for the whole tree. */
interface Projected {
  queries: Tensor;
  keys: Tensor;
  values: Tensor;
  /** By segment. */
  saved: Tensors[];
}

/** What going back through a layer needs. Without `activations`, they are computed again from the other two. */
interface LayerRecord {
  hidden: Tensor;
  attended: Tensor;
  activations?: { projected: Projected; saved: Tensors[] };
}

export class Trunk {
  readonly #model: Model;
  readonly #lora: Lora | undefined;
  readonly #tree: PrefixTree;
  readonly #segments: Span[];
  readonly #rotations: Tensors[];
  readonly #blocks: AttentionBlock[];
  readonly #records: LayerRecord[] = [];

  constructor(model: Model, lora: Lora | undefined, tree: PrefixTree) {
    this.#model = model;
    this.#lora = lora;
    this.#tree = tree;
    this.#segments = spansOf(tree.tokens.length, SEGMENT_TOKENS);
    this.#rotations = this.#segments.map(({ start, end }) => model.rotations(tree.positions.slice(start, end)));
    this.#blocks = planAttention([...tree.tokens.keys()], tree.parents);
  }

  /** The last layer's output, a row per node. `backward` can follow if there is a budget, however small. */
  async forward(budget?: Budget): Promise<Tensor> {
    const { hiddenSize, mlpSize, heads, keyHeads, headSize, layers } = this.#model.architecture;
    const savedPerToken = 2 * mlpSize + hiddenSize + 2 * (heads + 2 * keyHeads) * headSize;
    let hidden = gatherRows(this.#model.checkpoint.embedding, this.#tree.tokens);
    for (let layer = 0; layer < layers; layer++) {
      const saving = budget?.spend(savedPerToken * this.#tree.tokens.length) ?? false;
      const projected = await this.#project(layer, hidden, saving);
      const attended = await this.#attend(projected);
      const { output, saved } = await this.#finish(layer, hidden, attended, saving);
      if (budget) this.#records.push({ hidden, attended, activations: saving ? { projected, saved } : undefined });
      hidden = output;
    }
    return hidden;
  }

  /** Takes the gradient of what `forward` returned, and uses it as scratch. */
  async backward(gradient: Tensor, optimizer: AdamW): Promise<void> {
    while (this.#records.length > 0) {
      const { hidden, attended, activations } = this.#records.pop()!;
      const layer = this.#records.length;
      const { before, after } = this.#stages(layer);
      const addWeightGradients = (gradients: Tensors): void => {
        for (const [name, { data }] of Object.entries(gradients))
          addTo(optimizer.gradientOf(peftName(layer, name)), data);
      };
      const projected = activations?.projected ?? (await this.#project(layer, hidden, true));

      const ofAttended = zeros(...attended.dims);
      for (const [index, segment] of this.#segments.entries()) {
        const inputs = within(segment, { hidden, attended, "output.gradient": gradient });
        const saved = activations?.saved[index] ?? (await this.#run(after.saving, layer, inputs));
        const {
          hidden: ofHidden,
          attended: ofRows,
          ...ofWeights
        } = await this.#run(after.backward, layer, inputs, saved);
        setRows(gradient, segment.start, ofHidden!);
        setRows(ofAttended, segment.start, ofRows!);
        addWeightGradients(ofWeights);
      }

      const ofProjected = await this.#attendBackward(projected, attended, ofAttended);
      for (const [index, segment] of this.#segments.entries()) {
        const feeds = [within(segment, { hidden, ...ofProjected }), this.#rotations[index]!, projected.saved[index]!];
        const { hidden: ofHidden, ...ofWeights } = await this.#run(before.backward, layer, ...feeds);
        addTo(rowsOf(gradient, segment).data, ofHidden!.data);
        addWeightGradients(ofWeights);
      }
    }
  }

  async #project(layer: number, hidden: Tensor, saving: boolean): Promise<Projected> {
    const { heads, keyHeads, headSize } = this.#model.architecture;
    const forHeads = (count: number): Tensor => zeros(hidden.dims[0]!, count * headSize);
    const all: Projected = {
      queries: forHeads(heads),
      keys: forHeads(keyHeads),
      values: forHeads(keyHeads),
      saved: [],
    };
    const program = this.#stages(layer).before[saving ? "saving" : "forward"];
    for (const [index, segment] of this.#segments.entries()) {
      const { queries, keys, values, ...saved } = await this.#run(
        program,
        layer,
        within(segment, { hidden }),
        this.#rotations[index]!,
      );
      setRows(all.queries, segment.start, queries!);
      setRows(all.keys, segment.start, keys!);
      setRows(all.values, segment.start, values!);
      all.saved.push(saved);
    }
    return all;
  }

  async #finish(
    layer: number,
    hidden: Tensor,
    attended: Tensor,
    saving: boolean,
  ): Promise<{ output: Tensor; saved: Tensors[] }> {
    const all = { output: zeros(...hidden.dims), saved: [] as Tensors[] };
    const program = this.#stages(layer).after[saving ? "saving" : "forward"];
    for (const segment of this.#segments) {
      const { output, ...saved } = await this.#run(program, layer, within(segment, { hidden, attended }));
      setRows(all.output, segment.start, output!);
      all.saved.push(saved);
    }
    return all;
  }

  async #attend(projected: Projected): Promise<Tensor> {
    const attended = zeros(...projected.queries.dims);
    for (const block of this.#blocks) {
      const result = await this.#runBlock(this.#model.attention.forward, block, projected);
      setRows(attended, block.start, result.attended!);
    }
    return attended;
  }

  async #attendBackward(projected: Projected, attended: Tensor, gradient: Tensor): Promise<Tensors> {
    const queries = zeros(...projected.queries.dims);
    const keys = zeros(...projected.keys.dims);
    const values = zeros(...projected.values.dims);
    for (const block of this.#blocks) {
      const more = { attended, "attended.gradient": gradient };
      const result = await this.#runBlock(this.#model.attention.backward, block, projected, more);
      setRows(queries, block.start, result.queries!);
      addToRows(keys, block.slots, result.keys!);
      addToRows(values, block.slots, result.values!);
    }
    return { "queries.gradient": queries, "keys.gradient": keys, "values.gradient": values };
  }

  #stages(layer: number): LayerStages {
    return this.#model.layer((this.#lora?.layers[layer] ?? NO_LORA).adapted, this.#tree.tokens.length);
  }

  #run(program: Program, layer: number, ...feeds: Feeds[]): Promise<Tensors> {
    const weights = [this.#model.checkpoint.layers[layer]!, (this.#lora?.layers[layer] ?? NO_LORA).feeds];
    return this.#model.turns.take(() => program(...weights, ...feeds));
  }

  #runBlock(
    program: Program,
    block: AttentionBlock,
    { queries, keys, values }: Projected,
    more: Tensors = {},
  ): Promise<Tensors> {
    const { architecture } = this.#model;
    const feeds = [
      within(block, { queries, ...more }),
      memoryFeeds(keys, values, architecture),
      blockFeeds(block, architecture),
    ];
    return this.#model.turns.take(() => program(...feeds));
  }
}

function within(span: Span, matrices: Tensors): Tensors {
  return Object.fromEntries(Object.entries(matrices).map(([name, matrix]) => [name, rowsOf(matrix, span)]));
}
