// WebGPU. ONNX Runtime's Node binding lets a tensor stay on this device between runs, and lets any graph read it.
import { LRUCache } from "lru-cache";
import type { Checkpoint } from "../checkpoint.ts";
import { free } from "../free.ts";
import { LORA_SCALE } from "../graph/decoder.ts";
import type { ElementType, OnnxGraph, Operation } from "../graph/onnx.ts";
import { type Compiled, type Feeds, Runtime } from "../graph/runtime.ts";
import { type HostTensor, type Native, type Natives, native, type Session, type Sessions } from "../graph/sessions.ts";
import type { Lora } from "../lora.ts";
import type { Tensor } from "../tensor.ts";

const MOST_ADAPTERS = 10;

export class WebGpuRuntime extends Runtime {
  /** The device's copy of each layer's weights, and of the head's. */
  readonly #weights = new Map<Feeds, Natives>();
  /** The same for the layers of the adapters that ran last. */
  readonly #adapters: LRUCache<Feeds, Natives>;
  /** Every tensor on the device. They must go before the sessions do. */
  readonly #held = new Set<Native>();
  /** Freed at the next run, since one may be under way. */
  readonly #unwanted: Native[] = [];
  readonly #copiers = new Map<string, Session>();

  constructor(sessions: Sessions, layers: number) {
    super(sessions);
    this.#adapters = new LRUCache({
      max: MOST_ADAPTERS * layers,
      dispose: (weights) => this.letGo(Object.values(weights)),
    });
  }

  /** Of the host's copy, only the embedding is left, since looking up its rows is no work for a GPU. */
  async load({ embedding, layers, head }: Checkpoint): Promise<void> {
    for (const weights of [head, ...layers]) this.#weights.set(weights, await this.uploadAll(weights));
    const moved = [head, ...layers].flatMap((weights) => Object.values(weights));
    free(moved.filter((tensor) => tensor !== embedding).map(({ data }) => data));
  }

  async upload(tensor: HostTensor): Promise<Native> {
    return this.adopt(await this.#copy(native(tensor), "gpu-buffer"));
  }

  async uploadAll(tensors: Feeds): Promise<Natives> {
    const uploaded: Natives = {};
    for (const [name, tensor] of Object.entries(tensors)) uploaded[name] = await this.upload(tensor);
    return uploaded;
  }

  async download(tensor: Native): Promise<Tensor> {
    return (await this.#copy(tensor, "cpu")) as Tensor;
  }

  /** Takes charge of a tensor that a session left on the device. */
  adopt(tensor: Native): Native {
    this.#held.add(tensor);
    return tensor;
  }

  letGo(tensors: Iterable<Native>): void {
    for (const tensor of tensors) if (this.#held.delete(tensor)) this.#unwanted.push(tensor);
  }

  /** Weights come from the device, and an adapter's are put there first. The rest of `feeds` is copied by the run. */
  async inputsOf({ inputNames }: Session, feeds: readonly Feeds[], onDevice: Natives = {}): Promise<Natives> {
    if (this.#unwanted.length > 0) await this.sessions.dispose(this.#unwanted.splice(0));
    const inputs: Natives = {};
    for (const name of inputNames) {
      inputs[name] = onDevice[name] ?? (await this.#inputFrom(feeds.find((feed) => name in feed)!, name));
    }
    return inputs;
  }

  override forget({ layers }: Lora): void {
    for (const { feeds } of layers) this.#adapters.delete(feeds);
  }

  override async release(): Promise<void> {
    this.letGo(this.#held);
    await this.sessions.dispose(this.#unwanted.splice(0));
    await super.release();
  }

  protected override async compile(graph: OnnxGraph): Promise<Compiled> {
    const session = await this.sessions.open(withoutLogSoftmax(graph));
    return async (feeds) => session.run(await this.inputsOf(session, feeds));
  }

  async #inputFrom(feed: Feeds, name: string): Promise<Native> {
    if (!(LORA_SCALE in feed)) return this.#weights.get(feed)?.[name] ?? native(feed[name]!);
    if (!this.#adapters.has(feed)) this.#adapters.set(feed, await this.uploadAll(feed));
    return this.#adapters.get(feed)![name]!;
  }

  /** The binding has no call that copies a tensor, so a graph that does nothing does it. */
  async #copy(tensor: Native, preferredOutputLocation: "cpu" | "gpu-buffer"): Promise<Native> {
    const type = tensor.type as ElementType;
    const key = `${type} ${preferredOutputLocation}`;
    if (!this.#copiers.has(key)) {
      const operations = [{ operator: "Identity", inputs: ["from"], outputs: ["to"], attributes: {} }];
      const graph = { operations, constants: [], inputs: [{ name: "from", type }], outputs: [{ name: "to", type }] };
      this.#copiers.set(key, await this.sessions.open(graph, { preferredOutputLocation }));
    }
    return (await this.#copiers.get(key)!.run({ from: tensor })).to!;
  }
}

/** This provider has no such operation. */
function withoutLogSoftmax(graph: OnnxGraph): OnnxGraph {
  const lastAxis = { name: "last axis", value: [-1] };
  const operations = graph.operations.flatMap((operation): Operation[] => {
    if (operation.operator !== "LogSoftmax") return [operation];
    const [x, result] = [operation.inputs[0]!, operation.outputs[0]!];
    const steps: Operation[] = [];
    function op(operator: string, ...inputs: string[]): string {
      steps.push({ operator, inputs, outputs: [`${result}.${steps.length}`], attributes: {} });
      return steps.at(-1)!.outputs[0]!;
    }
    const shifted = op("Sub", x, op("ReduceMax", x, lastAxis.name));
    const logTotal = op("Log", op("ReduceSum", op("Exp", shifted), lastAxis.name));
    return [...steps, { ...operation, operator: "Sub", inputs: [shifted, logTotal] }];
  });
  return { ...graph, operations, constants: [...graph.constants, lastAxis] };
}
