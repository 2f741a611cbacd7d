// The layers, over a prefix tree. Each layer walks the whole tree a segment at a time before the next one starts,
// so its weights stay in the processor's cache, and scoring holds one layer's activations at most.
// Every matrix here has a row per node of the tree.
import { type AttentionBlock, blockFeeds, byKeyHead, planAttention } from "../attention-blocks.ts";
import type { Program } from "../graph/runtime.ts";
import { type Lora, NO_LORA, peftName } from "../lora.ts";
import type { LayerStages, Model } from "../model.ts";
import {
  type Allocate,
  addTo,
  gatherRows,
  rowsOfEach,
  scatterRows,
  setRows,
  spansOf,
  type Tensor,
  type Tensors,
  zeros,
} from "../tensor.ts";
import type { AdamW } from "./adamw.ts";
import type { PrefixTree } from "./prefix-tree.ts";
import type { Workspace } from "./workspace.ts";

const SEGMENT_TOKENS = 512;

/** What going back through a layer needs. Activations that were not saved are computed again from the first two. */
interface LayerRecord {
  hidden: Tensor;
  attended: Tensor;
  saved?: { before: Tensors; after: Tensors };
}

export class Trunk {
  readonly #model: Model;
  readonly #lora: Lora | undefined;
  readonly #tokens: number[];
  readonly #workspace: Workspace;
  readonly #rotations: Tensors;
  readonly #blocks: AttentionBlock[];
  readonly #records: LayerRecord[] = [];

  constructor(model: Model, lora: Lora | undefined, { tokens, positions, parents }: PrefixTree, workspace: Workspace) {
    this.#model = model;
    this.#lora = lora;
    this.#tokens = tokens;
    this.#workspace = workspace;
    this.#rotations = model.rotations(positions);
    this.#blocks = planAttention([...tokens.keys()], parents);
  }

  /** The last layer's output. In training, `backward` can follow. */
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
      const stages = this.#stages(layer);
      const before = await this.#walk(stages.before[mode], layer, { hidden });
      const attended = await this.#attend(before, training && !saving ? zeros : workspace.allocate);
      const after = await this.#walk(stages.after[mode], layer, { hidden, attended });
      if (training) this.#records.push({ hidden, attended, saved: saving ? { before, after } : undefined });
      if (saving) {
        hidden = after.output!;
      } else {
        if (training) hidden = zeros(...hidden.dims);
        hidden.data.set(after.output!.data);
        workspace.used = mark;
      }
    }
    return hidden;
  }

  /** Takes the gradient of what `forward` returned, and overwrites it on the way. */
  async backward(gradient: Tensor, optimizer: AdamW): Promise<void> {
    const mark = this.#workspace.used;
    for (const [layer, { hidden, attended, saved }] of [...this.#records.entries()].reverse()) {
      const stages = this.#stages(layer);
      const before = saved?.before ?? (await this.#walk(stages.before.saving, layer, { hidden }));
      const after = saved?.after ?? (await this.#walk(stages.after.saving, layer, { hidden, attended }));
      const intoAfter = { ...after, hidden, attended, "output.gradient": gradient };
      const ofAfter = await this.#walk(stages.after.backward, layer, intoAfter, optimizer);
      const ofProjected = await this.#attendBackward(before, attended, ofAfter.attended!);
      const ofBefore = await this.#walk(
        stages.before.backward,
        layer,
        { ...before, hidden, ...ofProjected },
        optimizer,
      );
      gradient.data.set(ofAfter.hidden!.data);
      addTo(gradient.data, ofBefore.hidden!.data);
      this.#workspace.used = mark;
    }
  }

  /** Runs a program on each segment and joins the outputs. Those that are LoRA gradients go to the optimiser. */
  async #walk(program: Program, layer: number, matrices: Tensors, optimizer?: AdamW): Promise<Tensors> {
    const weights = this.#model.checkpoint.layers[layer]!;
    const { feeds: loraWeights } = this.#lora?.layers[layer] ?? NO_LORA;
    const joined: Tensors = {};
    for (const segment of spansOf(this.#tokens.length, SEGMENT_TOKENS)) {
      await this.#model.turns.take(async () => {
        const outputs = await program(weights, loraWeights, rowsOfEach({ ...matrices, ...this.#rotations }, segment));
        for (const [name, output] of Object.entries(outputs)) {
          if (name in loraWeights) {
            addTo(optimizer!.gradientOf(peftName(layer, name)), output.data);
          } else {
            joined[name] ??= this.#workspace.allocate(this.#tokens.length, output.dims[1]!);
            setRows(joined[name], segment.start, output);
          }
        }
      });
    }
    return joined;
  }

  async #attend({ queries, keys, values }: Tensors, allocate: Allocate): Promise<Tensor> {
    const attended = allocate(...queries!.dims);
    const inputs = { byRow: { queries: queries! }, bySlot: { keys: keys!, values: values! } };
    await this.#walkBlocks(this.#model.attention.forward, inputs, (block, outputs) => {
      setRows(attended, block.start, outputs.attended!);
    });
    return attended;
  }

  async #attendBackward({ queries, keys, values }: Tensors, attended: Tensor, gradient: Tensor): Promise<Tensors> {
    const cleared = ({ dims }: Tensor): Tensor => ({ dims, data: this.#workspace.allocate(...dims).data.fill(0) });
    const ofQueries = cleared(queries!);
    const ofSlots = { "keys.gradient": cleared(keys!), "values.gradient": cleared(values!) };
    const inputs = {
      byRow: { queries: queries!, attended, "attended.gradient": gradient },
      bySlot: { keys: keys!, values: values!, ...ofSlots },
    };
    await this.#walkBlocks(this.#model.attention.backward, inputs, (block, outputs) => {
      setRows(ofQueries, block.start, outputs.queries!);
      scatterRows(ofSlots["keys.gradient"], block.slots, outputs.keys!);
      scatterRows(ofSlots["values.gradient"], block.slots, outputs.values!);
    });
    return { "queries.gradient": ofQueries, ...ofSlots };
  }

  /** A block gets its own rows of `byRow`, and picks what it sees from `bySlot`. */
  async #walkBlocks(
    program: Program,
    { byRow, bySlot }: { byRow: Tensors; bySlot: Tensors },
    use: (block: AttentionBlock, outputs: Tensors) => void,
  ): Promise<void> {
    const { architecture, turns } = this.#model;
    const memory = byKeyHead(bySlot, architecture);
    const mark = this.#workspace.used;
    for (const block of this.#blocks) {
      const sight = blockFeeds(block, architecture, this.#workspace.allocate);
      await turns.take(async () => use(block, await program(memory, sight, rowsOfEach(byRow, block))));
      this.#workspace.used = mark;
    }
  }

  #stages(layer: number): LayerStages {
    return this.#model.layer((this.#lora?.layers[layer] ?? NO_LORA).adapted, this.#tokens.length);
  }
}
