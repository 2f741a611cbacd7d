// The only file that loads ONNX Runtime, and only the worker imports it.
import ort from "onnxruntime-node";
import type { Device } from "../devices.ts";
import type { ExitGate } from "../exit-gate.ts";
import type { Tensor } from "../tensor.ts";
import { encodeModel, type OnnxGraph } from "./onnx.ts";

/** A tensor as ONNX Runtime takes and returns it. Never ask one that is on a GPU for its data: that ends the process. */
export type Native = ort.Tensor;
export type Natives = Record<string, Native>;
export type HostTensor = Tensor<Float32Array | Int32Array | BigInt64Array>;

export interface Session {
  inputNames: readonly string[];
  /** `into`, if given, has a tensor on the device for every output. */
  run(inputs: Natives, into?: Natives): Promise<Natives>;
}

/** It reads the tensor's memory in place. */
export function native({ data, dims }: HostTensor): Native {
  return new ort.Tensor(data as Float32Array, dims);
}

/** The graphs that have been compiled for one device. */
export class Sessions {
  readonly device: Device;
  readonly #options: ort.InferenceSession.SessionOptions;
  readonly #gate: Pick<ExitGate, "pass">;
  readonly #open: ort.InferenceSession[] = [];

  constructor(device: Device, threads: number, gate: Pick<ExitGate, "pass">) {
    this.device = device;
    this.#gate = gate;
    // Threads that spin while they wait take the cores from the gateway, the agent and the other sessions' threads.
    const session = { intra_op: { allow_spinning: "0" }, set_denormal_as_zero: "1" };
    this.#options = {
      executionProviders: [device],
      intraOpNumThreads: threads,
      logSeverityLevel: 4,
      graphOptimizationLevel: "disabled",
      enableMemPattern: false,
      // An operation that a GPU lacks would otherwise run on the CPU, without a word.
      extra: { session: device === "cpu" ? session : { ...session, disable_cpu_ep_fallback: "1" } },
    };
  }

  async open(graph: OnnxGraph, options?: ort.InferenceSession.SessionOptions): Promise<Session> {
    const gate = this.#gate;
    const model = encodeModel(graph);
    const session = await gate.pass(() => ort.InferenceSession.create(model, { ...this.#options, ...options }));
    this.#open.push(session);
    return {
      inputNames: session.inputNames,
      run: (inputs, into) => gate.pass(() => (into ? session.run(inputs, into) : session.run(inputs))),
    };
  }

  dispose(tensors: Iterable<Native>): Promise<void> {
    return this.#gate.pass(async () => {
      for (const tensor of tensors) tensor.dispose();
    });
  }

  async release(): Promise<void> {
    for (const session of this.#open.splice(0)) await this.#gate.pass(() => session.release());
  }
}
