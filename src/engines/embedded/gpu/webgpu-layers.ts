// A sampling step on WebGPU. The cache lives on the device and is written in place, and so are a step's activations,
// so nothing comes back until the last layer has run.
import type { Architecture } from "../architecture.ts";
import type { Projection } from "../architectures/family.ts";
import { blockFeeds, planAttention } from "../attention-blocks.ts";
import { attention } from "../graph/attention.ts";
import { Decoder } from "../graph/decoder.ts";
import { Graph, type Value, type Values } from "../graph/graph.ts";
import { ELEMENT_CODES } from "../graph/onnx.ts";
import type { Feeds } from "../graph/runtime.ts";
import type { HostTensor, Native, Natives, Session } from "../graph/sessions.ts";
import { Tape } from "../graph/tape.ts";
import { type Lora, NO_LORA } from "../lora.ts";
import { type Model, remember } from "../model.ts";
import type { CachedLayers, Step } from "../sampling/step.ts";
import { gatherRows, type Tensor, zeros } from "../tensor.ts";
import type { WebGpuRuntime } from "./webgpu-runtime.ts";

/** It writes each output into the tensor of that name in `onDevice`, where it also looks first for its inputs. */
type InPlace = (onDevice: Natives, ...feeds: Feeds[]) => Promise<void>;

const MOST_FIRST_SLOTS = 256;

export class WebGpuLayers implements CachedLayers {
  readonly #model: Model;
  readonly #runtime: WebGpuRuntime;
  readonly #attend: InPlace;
  readonly #halves = new Map<string, { before: InPlace; after: InPlace }>();
  /** Each layer's `keys` and `values`, with a row per slot and key head. They double as they fill. */
  readonly #cache: Natives[] = [];
  /** Such that doubling ends at about the capacity. */
  readonly #firstSlots: number;
  #doubler: Session | undefined;

  constructor(model: Model, runtime: WebGpuRuntime, capacity: number) {
    this.#model = model;
    this.#runtime = runtime;
    this.#firstSlots = Math.ceil(capacity / 2 ** Math.max(0, Math.ceil(Math.log2(capacity / MOST_FIRST_SLOTS))));
    const graph = new Graph();
    const rows = graph.input("rows", "int32");
    const { attended } = attention(graph, model.architecture, graph.op("Gather", [graph.input("queries"), rows]));
    this.#attend = this.#inPlace(graph, { attended: withRows(graph, "attended", rows, attended) });
  }

  async run(lora: Lora | undefined, { slots, parents, rotations, embedded, readouts }: Step): Promise<Tensor> {
    const runtime = this.#runtime;
    const { architecture, checkpoint } = this.#model;
    const { heads, keyHeads, headSize, hiddenSize } = architecture;
    await this.#reserve(Math.max(...slots) + 1);
    const temporary: Natives[] = [];
    const forThisStep = async (tensors: Feeds): Promise<Natives> =>
      temporary[temporary.push(await runtime.uploadAll(tensors)) - 1]!;
    try {
      const byHead = zeros(slots.length, heads * headSize);
      const step = await forThisStep({
        ...rotations,
        hidden: embedded,
        output: zeros(slots.length, hiddenSize),
        queries: byHead,
        attended: byHead,
        cacheRows: indices(
          slots.length * keyHeads,
          (i) => slots[Math.floor(i / keyHeads)]! * keyHeads + (i % keyHeads),
        ),
      });
      const sights: Natives[] = [];
      for (const block of planAttention(slots, parents)) {
        const feeds = blockFeeds(block, architecture, zeros);
        sights.push(await forThisStep({ ...feeds, rows: indices(block.end - block.start, (i) => block.start + i) }));
      }
      for (const [layer, weights] of checkpoint.layers.entries()) {
        const { adapted, feeds: loraWeights } = lora?.layers[layer] ?? NO_LORA;
        const { before, after } = remember(this.#halves, String(adapted), () => this.#layer(architecture, adapted));
        const onDevice = { ...step, ...this.#cache[layer] };
        await before(onDevice, weights, loraWeights);
        for (const sight of sights) await this.#attend({ ...onDevice, ...sight });
        await after(onDevice, weights, loraWeights);
        [step.hidden, step.output] = [step.output!, step.hidden!];
      }
      return gatherRows(await runtime.download(step.hidden!), readouts);
    } finally {
      runtime.letGo(temporary.flatMap((tensors) => Object.values(tensors)));
    }
  }

  #layer(architecture: Architecture, adapted: readonly Projection[]): { before: InPlace; after: InPlace } {
    const tape = new Tape();
    const decoder = new Decoder(tape, architecture, { adapted, weightFirst: false });
    const projected = decoder.beforeAttention(tape.input("hidden"));
    const cached = (name: string): Value =>
      withRows(tape, name, tape.input("cacheRows", "int32"), tape.reshape(projected[name]!, -1, architecture.headSize));
    return {
      before: this.#inPlace(tape, { queries: projected.queries!, keys: cached("keys"), values: cached("values") }),
      after: this.#inPlace(tape, { output: decoder.afterAttention(tape.input("hidden"), tape.input("attended")) }),
    };
  }

  #inPlace(graph: Graph, outputs: Values): InPlace {
    const runtime = this.#runtime;
    let session: Session | undefined;
    return async (onDevice, ...feeds) => {
      session ??= await runtime.sessions.open(graph.extract(Object.values(outputs)));
      const into = Object.fromEntries(Object.entries(outputs).map(([name, value]) => [value, onDevice[name]!]));
      const views = await session.run(await runtime.inputsOf(session, feeds, onDevice), into);
      await runtime.sessions.dispose(Object.values(views));
    };
  }

  /** A GPU has no pages that stay unmapped until they are used, so the cache starts small. */
  async #reserve(slots: number): Promise<void> {
    const { layers, keyHeads, headSize } = this.#model.architecture;
    while (this.#cache.length < layers) {
      const empty = zeros(this.#firstSlots * keyHeads, headSize);
      this.#cache.push(await this.#runtime.uploadAll({ keys: empty, values: empty }));
    }
    for (const layer of this.#cache) {
      for (const name of ["keys", "values"]) {
        while (layer[name]!.dims[0]! < slots * keyHeads) layer[name] = await this.#doubled(layer[name]!);
      }
    }
  }

  /** The new half repeats the old, which does no harm: no slot is read before it is written. */
  async #doubled(matrix: Native): Promise<Native> {
    const runtime = this.#runtime;
    const graph = new Graph();
    const twice = graph.op("Concat", [graph.input("matrix"), "matrix"], { axis: 0 });
    this.#doubler ??= await runtime.sessions.open(graph.extract([twice]), { preferredOutputLocation: "gpu-buffer" });
    const results = await this.#doubler.run(await runtime.inputsOf(this.#doubler, [], { matrix }));
    runtime.letGo([matrix]);
    return runtime.adopt(results[twice]!);
  }
}

/** The input `matrix` with some rows replaced. Run into that same tensor, it touches only those rows. */
function withRows(graph: Graph, matrix: string, rows: Value, replacements: Value): Value {
  const places = graph.op("Cast", [graph.reshape(rows, -1, 1)], { to: ELEMENT_CODES.int64 });
  return graph.op("ScatterND", [graph.input(matrix), places, replacements]);
}

function indices(length: number, at: (i: number) => number): HostTensor {
  return { data: Int32Array.from({ length }, (_, i) => at(i)), dims: [length] };
}
