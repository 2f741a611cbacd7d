import type { Query, Scores } from "../../learner.ts";
import type { Program } from "../graph/runtime.ts";
import type { Lora } from "../lora.ts";
import type { Model } from "../model.ts";
import {
  addToRows,
  gatherRows,
  rowOf,
  rowsOf,
  rowsOfEach,
  type Span,
  setRows,
  spansOf,
  type Tensor,
  type Tensors,
  zeros,
} from "../tensor.ts";
import type { AdamW } from "./adamw.ts";
import { distinctReadouts, type PrefixTree } from "./prefix-tree.ts";
import { type KnownPrefix, Trunk } from "./trunk.ts";
import type { Workspace } from "./workspace.ts";

const LOGITS_AT_ONCE = 2 ** 24;

export interface Batch {
  queries: readonly Query[];
  tree: PrefixTree;
  known?: KnownPrefix;
}

/** Where a query's positions are among the rows of the head, and how many targets each has. */
interface Placement extends Span {
  width: number;
}

/** One batch on its way through the model and, in training, back. Logits exist only at the queries' positions. */
export class Pass {
  readonly #model: Model;
  readonly #trunk: Trunk;
  readonly #placements: Placement[] = [];
  /** For each row of the head: its row of the trunk's output, 1 / temperature, and its targets, padded with id 0. */
  readonly #sources: Int32Array;
  readonly #coldness: Tensor;
  readonly #targets: Int32Array;
  readonly #width: number;
  readonly #spans: Span[];
  #hidden = zeros(0, 0);
  /** What the head made, a row per position. */
  #results: Tensors = {};

  constructor(model: Model, lora: Lora | undefined, { queries, tree, known }: Batch, workspace: Workspace) {
    const trunkRows = new Map(distinctReadouts(tree).map((node, row) => [node, row]));
    this.#model = model;
    this.#trunk = new Trunk(model, lora, tree, workspace, known);
    this.#sources = Int32Array.from(tree.readouts.flat(), (node) => trunkRows.get(node)!);
    for (const { positions, targets } of queries) {
      const start = this.#placements.at(-1)?.end ?? 0;
      const width = targets?.length ? targets.length / positions.length : 1;
      this.#placements.push({ start, end: start + positions.length, width });
    }
    const rows = this.#sources.length;
    this.#width = this.#placements.reduce((widest, { width }) => Math.max(widest, width), 1);
    this.#coldness = zeros(rows, 1);
    for (const [index, { start, end }] of this.#placements.entries()) {
      this.#coldness.data.fill(1 / (queries[index]!.temperature ?? 1), start, end);
    }
    const targets = queries.map(({ tokens, positions, targets }) => targets ?? positions.map((at) => tokens[at]!));
    this.#targets = Int32Array.from(this.#padded(targets).data);
    const { vocabSize, hiddenSize } = model.architecture;
    this.#spans = spansOf(rows, Math.ceil(LOGITS_AT_ONCE / Math.max(vocabSize, this.#width * hiddenSize)));
  }

  /** In training, `backward` can follow. */
  async forward({ topK = 0, training = false }: { topK?: number; training?: boolean }): Promise<Scores[]> {
    this.#hidden = await this.#trunk.forward(training);
    const { score, scoreWithTop } = this.#model.head(this.#sources.length);
    this.#results = await this.#runHead(training ? score.saving : topK ? scoreWithTop : score.forward, {}, topK);
    const { logprobs, topIds = zeros(0, topK), topLogprobs = topIds } = this.#results;
    return this.#placements.map((placement) => ({
      logprobs: unpadded(logprobs!, placement),
      ...(topK > 0 && {
        top: {
          ids: Uint32Array.from(rowsOf(topIds, placement).data),
          logprobs: rowsOf(topLogprobs, placement).data.slice(),
        },
      }),
    }));
  }

  /** Takes ∂loss/∂logprob for each query, and adds to the optimiser's gradient. */
  async backward(gradients: readonly Float32Array[], optimizer: AdamW): Promise<void> {
    if (this.#sources.length === 0) return;
    const { score } = this.#model.head(this.#sources.length);
    const { hidden } = await this.#runHead(score.backward, {
      ...this.#results,
      "logprobs.gradient": this.#padded(gradients),
    });
    const ofHidden = zeros(...this.#hidden.dims);
    addToRows(ofHidden, this.#sources, hidden!);
    await this.#trunk.backward(ofHidden, optimizer);
  }

  async #runHead(program: Program, matrices: Tensors, topK = 0): Promise<Tensors> {
    const all: Tensors = {};
    for (const span of this.#spans) {
      const { start, end } = span;
      const inputs = {
        ...rowsOfEach({ ...matrices, coldness: this.#coldness }, span),
        hidden: gatherRows(this.#hidden, this.#sources.subarray(start, end)),
        targets: {
          data: this.#targets.subarray(start * this.#width, end * this.#width),
          dims: [end - start, this.#width],
        },
        k: { data: BigInt64Array.of(BigInt(topK)), dims: [1] },
      };
      await this.#model.turns.take(async () => {
        for (const [name, rows] of Object.entries(await program(this.#model.checkpoint.head, inputs))) {
          all[name] ??= zeros(this.#sources.length, rows.dims[1]!);
          setRows(all[name], start, rows);
        }
      });
    }
    return all;
  }

  #padded(byQuery: readonly (Float32Array | Uint32Array)[]): Tensor {
    const matrix = zeros(this.#sources.length, this.#width);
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
