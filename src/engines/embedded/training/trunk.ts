// The layers, over a prefix tree. Each layer walks the whole tree a segment at a time before the next one starts,
// so its weights stay in the processor's cache, and scoring holds one layer's activations at most.
// Every matrix here has a row per node of the tree, except that the last layer attends and goes on only at readouts.
import { type AttentionBlock, blockFeeds, byKeyHead, planAttention } from "../attention-blocks.ts";
import type { Program, Stage } from "../graph/runtime.ts";
import { type Lora, NO_LORA, peftName } from "../lora.ts";
import type { LayerStages, Model } from "../model.ts";
import {
  type Allocate,
  addTo,
  addToRows,
  gatherRows,
  rowsOfEach,
  scatterRows,
  setRows,
  spansOf,
  stacked,
  type Tensor,
  type Tensors,
  zeros,
} from "../tensor.ts";
import type { AdamW } from "./adamw.ts";
import { distinctReadouts, type PrefixTree } from "./prefix-tree.ts";
import type { Workspace } from "./workspace.ts";

const SEGMENT_TOKENS = 512;

/** What going back through a layer needs. Activations that were not saved are computed again from the first two. */
interface LayerRecord {
  hidden: Tensor;
  attended: Tensor;
  saved?: { before: Tensors; after: Tensors };
}

/** The `keys` and `values` of the tree's first nodes in each layer, which then need not run. None is a readout. */
export type KnownPrefix = Tensors[];

export class Trunk {
  readonly #model: Model;
  readonly #lora: Lora | undefined;
  readonly #workspace: Workspace;
  readonly #known: KnownPrefix | undefined;
  readonly #tokens: number[];
  readonly #rotations: Tensors;
  readonly #blocks: AttentionBlock[];
  readonly #readouts: { rows: Int32Array; blocks: AttentionBlock[] };
  readonly #records: LayerRecord[] = [];

  /** With a known prefix, there is no training. */
  constructor(model: Model, lora: Lora | undefined, tree: PrefixTree, workspace: Workspace, known?: KnownPrefix) {
    const first = known ? known[0]!.keys!.dims[0]! : 0;
    this.#model = model;
    this.#lora = lora;
    this.#workspace = workspace;
    this.#known = known;
    this.#tokens = tree.tokens.slice(first);
    this.#rotations = model.rotations(tree.positions.slice(first));
    this.#blocks = planAttention([...tree.tokens.keys()].slice(first), tree.parents);
    const readouts = distinctReadouts(tree);
    this.#readouts = {
      rows: Int32Array.from(readouts, (node) => node - first),
      blocks: planAttention(readouts, tree.parents),
    };
  }

  /** The last layer's output at the tree's distinct readouts. In training, `backward` can follow. */
  async forward(training: boolean): Promise<Tensor> {
    const { hiddenSize, mlpSize, heads, keyHeads, headSize, layers } = this.#model.architecture;
    const layerFloats = this.#tokens.length * (2 * mlpSize + 3 * hiddenSize + 3 * (heads + keyHeads) * headSize);
    const workspace = this.#workspace;
    let hidden = gatherRows(this.#model.checkpoint.embedding, this.#tokens);
    for (let layer = 0; layer < layers && this.#tokens.length > 0; layer++) {
      // Saving this layer must leave room to compute another one again, and for its gradients.
      const saving = training && workspace.room > 3 * layerFloats;
      const mode = saving ? "saving" : "forward";
      const mark = workspace.used;
      const before = await this.#walk("before", mode, layer, { hidden, ...this.#rotations });
      const attended = await this.#attend(layer, before, training && !saving ? zeros : workspace.allocate);
      const after = await this.#walk("after", mode, layer, { hidden: this.#goingOn(layer, hidden), attended });
      if (training) this.#records.push({ hidden, attended, saved: saving ? { before, after } : undefined });
      if (saving) {
        hidden = after.output!;
      } else {
        if (training || this.#isLast(layer)) hidden = zeros(...after.output!.dims);
        hidden.data.set(after.output!.data);
        workspace.used = mark;
      }
    }
    return hidden;
  }

  /** Takes the gradient of what `forward` returned. */
  async backward(ofReadouts: Tensor, optimizer: AdamW): Promise<void> {
    const mark = this.#workspace.used;
    const gradient = zeros(this.#tokens.length, ofReadouts.dims[1]!);
    for (const [layer, { hidden, attended, saved }] of [...this.#records.entries()].reverse()) {
      const intoAfter = {
        ...saved?.after,
        hidden: this.#goingOn(layer, hidden),
        attended,
        "output.gradient": this.#isLast(layer) ? ofReadouts : gradient,
      };
      const ofAfter = await this.#walk("after", saved ? "backward" : "recomputing", layer, intoAfter, optimizer);
      const intoBefore = { hidden, ...this.#rotations };
      const before = saved?.before ?? (await this.#walk("before", "saving", layer, intoBefore));
      const ofProjected = await this.#attendBackward(layer, before, attended, ofAfter.attended!);
      const ofBefore = await this.#walk(
        "before",
        "backward",
        layer,
        { ...before, ...intoBefore, ...ofProjected },
        optimizer,
      );
      gradient.data.set(ofBefore.hidden!.data);
      if (this.#isLast(layer)) addToRows(gradient, this.#readouts.rows, ofAfter.hidden!);
      else addTo(gradient.data, ofAfter.hidden!.data);
      this.#workspace.used = mark;
    }
  }

  #isLast(layer: number): boolean {
    return layer === this.#model.architecture.layers - 1;
  }

  /** The rows that attend in this layer, and go through the rest of it. */
  #goingOn(layer: number, matrix: Tensor): Tensor {
    return this.#isLast(layer) ? gatherRows(matrix, this.#readouts.rows) : matrix;
  }

  /** Runs a program on each segment and joins the outputs. Those that are LoRA gradients go to the optimiser. */
  async #walk(
    half: keyof LayerStages,
    mode: keyof Stage,
    layer: number,
    matrices: Tensors,
    optimizer?: AdamW,
  ): Promise<Tensors> {
    const rows = matrices.hidden!.dims[0]!;
    const weights = this.#model.checkpoint.layers[layer]!;
    const { adapted, feeds: loraWeights } = this.#lora?.layers[layer] ?? NO_LORA;
    const program = this.#model.layer(adapted, rows)[half][mode];
    const joined: Tensors = {};
    for (const segment of spansOf(rows, SEGMENT_TOKENS)) {
      await this.#model.turns.take(async () => {
        const outputs = await program(weights, loraWeights, rowsOfEach(matrices, segment));
        for (const [name, output] of Object.entries(outputs)) {
          if (name in loraWeights) {
            addTo(optimizer!.gradientOf(peftName(layer, name)), output.data);
          } else {
            joined[name] ??= this.#workspace.allocate(rows, output.dims[1]!);
            setRows(joined[name], segment.start, output);
          }
        }
      });
    }
    return joined;
  }

  async #attend(layer: number, projected: Tensors, allocate: Allocate): Promise<Tensor> {
    const queries = this.#goingOn(layer, projected.queries!);
    const attended = allocate(...queries.dims);
    const known = this.#known?.[layer];
    const whole = (name: string): Tensor =>
      known ? stacked(known[name]!, projected[name]!, this.#workspace.allocate) : projected[name]!;
    const inputs = { byRow: { queries }, bySlot: { keys: whole("keys"), values: whole("values") } };
    await this.#walkBlocks(this.#model.attention.forward, layer, inputs, (block, outputs) => {
      setRows(attended, block.start, outputs.attended!);
    });
    return attended;
  }

  async #attendBackward(layer: number, projected: Tensors, attended: Tensor, gradient: Tensor): Promise<Tensors> {
    const { queries, keys, values } = projected;
    const cleared = ({ dims }: Tensor): Tensor => ({ dims, data: this.#workspace.allocate(...dims).data.fill(0) });
    const ofQueries = cleared(queries!);
    const ofSlots = { "keys.gradient": cleared(keys!), "values.gradient": cleared(values!) };
    const inputs = {
      byRow: { queries: this.#goingOn(layer, queries!), attended, "attended.gradient": gradient },
      bySlot: { keys: keys!, values: values!, ...ofSlots },
    };
    await this.#walkBlocks(this.#model.attention.backward, layer, inputs, (block, outputs) => {
      if (this.#isLast(layer))
        scatterRows(ofQueries, this.#readouts.rows.subarray(block.start, block.end), outputs.queries!);
      else setRows(ofQueries, block.start, outputs.queries!);
      scatterRows(ofSlots["keys.gradient"], block.slots, outputs.keys!);
      scatterRows(ofSlots["values.gradient"], block.slots, outputs.values!);
    });
    return { "queries.gradient": ofQueries, ...ofSlots };
  }

  /** A block gets its own rows of `byRow`, and picks what it sees from `bySlot`. */
  async #walkBlocks(
    program: Program,
    layer: number,
    { byRow, bySlot }: { byRow: Tensors; bySlot: Tensors },
    use: (block: AttentionBlock, outputs: Tensors) => void,
  ): Promise<void> {
    const { architecture, turns } = this.#model;
    const memory = byKeyHead(bySlot, architecture);
    const mark = this.#workspace.used;
    for (const block of this.#isLast(layer) ? this.#readouts.blocks : this.#blocks) {
      const sight = blockFeeds(block, architecture, this.#workspace.allocate);
      await turns.take(async () => use(block, await program(memory, sight, rowsOfEach(byRow, block))));
      this.#workspace.used = mark;
    }
  }
}
