import type { Query, Scores } from "../../learner.ts";
import type { Feeds, Program } from "../graph/runtime.ts";
import type { Lora } from "../lora.ts";
import type { Model } from "../model.ts";
import {
  addToRows,
  gatherRows,
  rowOf,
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
import { buildPrefixTree } from "./prefix-tree.ts";
import { Trunk } from "./trunk.ts";

const LOGITS_AT_ONCE = Number(process.env.LG ?? 2 ** 24);

/** Where a query's positions are among the rows of the head, and how many targets each has. */
interface Placement extends Span {
  width: number;
}

/** One batch on its way through the model and, in training, back. Logits exist only at the queries' positions. */
export class Pass {
  readonly #model: Model;
  readonly #trunk: Trunk;
  readonly #placements: Placement[] = [];
  /** For each row of the head: its node in the tree, 1 / temperature, and its targets, padded with id 0. */
  readonly #nodes: Int32Array;
  readonly #coldness: Tensor;
  readonly #targets: Int32Array;
  readonly #width: number;
  readonly #spans: Span[];
  readonly #saved = new Map<Span, Tensors>();
  #hidden = zeros(0, 0);

  constructor(model: Model, lora: Lora | undefined, queries: readonly Query[]) {
    const tree = buildPrefixTree(queries);
    this.#model = model;
    this.#trunk = new Trunk(model, lora, tree);
    this.#nodes = Int32Array.from(tree.readouts.flat());
    for (const { positions, targets } of queries) {
      const start = this.#placements.at(-1)?.end ?? 0;
      const width = targets?.length ? targets.length / positions.length : 1;
      this.#placements.push({ start, end: start + positions.length, width });
    }
    const rows = this.#nodes.length;
    this.#width = this.#placements.reduce((widest, { width }) => Math.max(widest, width), 1);
    this.#coldness = zeros(rows, 1);
    for (const [index, { start, end }] of this.#placements.entries()) {
      this.#coldness.data.fill(1 / (queries[index]!.temperature ?? 1), start, end);
    }
    const targets = queries.map(({ tokens, positions, targets }) => targets ?? positions.map((at) => tokens[at]!));
    this.#targets = Int32Array.from(this.#padded(targets).data);
    this.#spans = spansOf(rows, Math.ceil(LOGITS_AT_ONCE / model.architecture.vocabSize));
  }

  /** With a budget, `backward` can follow. */
  async forward({ topK = 0, budget }: { topK?: number; budget?: Budget }): Promise<Scores[]> {
    this.#hidden = await this.#trunk.forward(budget);
    const rows = this.#nodes.length;
    const all = { logprobs: zeros(rows, this.#width), topIds: zeros(rows, topK), topLogprobs: zeros(rows, topK) };
    const k = { data: BigInt64Array.of(BigInt(topK)), dims: [1] };
    const { score, scoreWithTop } = this.#model.head(rows);
    for (const span of this.#spans) {
      const saving = budget?.spend((span.end - span.start) * this.#model.architecture.vocabSize);
      const result = await this.#runHead(saving ? score.saving : topK ? scoreWithTop : score.forward, span, { k });
      for (const [name, matrix] of Object.entries(all)) if (result[name]) setRows(matrix, span.start, result[name]);
      if (saving) this.#saved.set(span, result);
    }
    return this.#placements.map((placement) => {
      const logprobs = unpadded(all.logprobs, placement);
      if (!topK) return { logprobs };
      const ids = Uint32Array.from(rowsOf(all.topIds, placement).data);
      return { logprobs, top: { ids, logprobs: rowsOf(all.topLogprobs, placement).data.slice() } };
    });
  }

  /** Takes ∂loss/∂logprob for each query, and adds to the optimiser's gradient. */
  async backward(gradients: readonly Float32Array[], optimizer: AdamW): Promise<void> {
    const ofLogprobs = this.#padded(gradients);
    const ofHidden = zeros(...this.#hidden.dims);
    const { score } = this.#model.head(this.#nodes.length);
    for (const span of this.#spans) {
      const saved = this.#saved.get(span) ?? (await this.#runHead(score.saving, span));
      this.#saved.delete(span);
      const { hidden } = await this.#runHead(score.backward, span, {
        ...saved,
        "logprobs.gradient": rowsOf(ofLogprobs, span),
      });
      addToRows(ofHidden, this.#nodes.subarray(span.start, span.end), hidden!);
    }
    await this.#trunk.backward(ofHidden, optimizer);
  }

  #runHead(program: Program, span: Span, more: Feeds = {}): Promise<Tensors> {
    const { start, end } = span;
    const inputs = {
      hidden: gatherRows(this.#hidden, this.#nodes.subarray(start, end)),
      coldness: rowsOf(this.#coldness, span),
      targets: {
        data: this.#targets.subarray(start * this.#width, end * this.#width),
        dims: [end - start, this.#width],
      },
    };
    return this.#model.turns.take(() => program(this.#model.checkpoint.head, inputs, more));
  }

  #padded(byQuery: readonly (Float32Array | Uint32Array)[]): Tensor {
    const matrix = zeros(this.#nodes.length, this.#width);
    for (const [index, { start, end, width }] of this.#placements.entries()) {
      for (let row = start; row < end; row++) {
        rowOf(matrix, row).set(byQuery[index]!.subarray((row - start) * width, (row - start + 1) * width));
      }
    }
    return matrix;
  }
}

function unpadded(matrix: Tensor, { start, end, width }: Placement): Float32Array {
  const values = new Float32Array((end - start) * width);
  for (let row = start; row < end; row++) values.set(rowOf(matrix, row).subarray(0, width), (row - start) * width);
  return values;
}
