// The only file that loads ONNX Runtime, and only the worker imports it.
import ort from "onnxruntime-node";
import type { ExitGate } from "../exit-gate.ts";
import { free } from "../free.ts";
import type { Tensor, Tensors } from "../tensor.ts";
import type { Graph, Value, Values } from "./graph.ts";
import { encodeModel } from "./onnx.ts";
import type { Tape } from "./tape.ts";

/** Inputs by name. They are read in place, and those that a graph does not need are ignored. */
export type Feeds = Record<string, Tensor<Float32Array | Int32Array | BigInt64Array>>;

/**
 * Where a name is in several of the feeds, the first has it.
 * The outputs are lent: they are freed when the same program next returns, so copy them within the model's turn.
 */
export type Program = (...feeds: Feeds[]) => Promise<Tensors>;

/** A differentiable part of the model. */
export interface Stage {
  forward: Program;
  /** Also returns the activations that `backward` takes, besides the same inputs and the outputs' gradients. */
  saving: Program;
  /** Returns each variable's gradient under the variable's name. */
  backward: Program;
}

export class Runtime {
  readonly #options: ort.InferenceSession.SessionOptions;
  readonly #gate: ExitGate;
  readonly #sessions: Promise<ort.InferenceSession>[] = [];

  constructor(threads: number, gate: ExitGate) {
    this.#gate = gate;
    this.#options = {
      intraOpNumThreads: threads,
      logSeverityLevel: 4,
      graphOptimizationLevel: "disabled",
      enableMemPattern: false,
      // Threads that spin while they wait take the cores from the gateway, the agent and the other sessions' threads.
      extra: { session: { intra_op: { allow_spinning: "0" }, set_denormal_as_zero: "1" } },
    };
  }

  /** The graph is compiled when it first runs. */
  program(graph: Graph, outputs: Values, given?: ReadonlySet<Value>): Program {
    let opening: Promise<ort.InferenceSession> | undefined;
    let lent: Float32Array[] = [];
    const named = Object.entries(outputs);
    return async (...feeds) => {
      if (!opening) {
        const model = encodeModel(graph.extract([...new Set(Object.values(outputs))], given));
        opening = this.#gate.pass(() => ort.InferenceSession.create(model, this.#options));
        this.#sessions.push(opening);
      }
      const session = await opening;
      const inputs: Record<string, ort.Tensor> = {};
      for (const name of session.inputNames) {
        const { data, dims } = feeds.find((feed) => name in feed)![name]!;
        inputs[name] = new ort.Tensor(data as Float32Array, dims);
      }
      const results = await this.#gate.pass(() => session.run(inputs));
      free(lent);
      lent = Object.values(results).map(({ data }) => data as Float32Array);
      return Object.fromEntries(named.map(([name, value]) => [name, results[value] as Tensor]));
    };
  }

  stage(tape: Tape, outputs: Values): Stage {
    const gradients = tape.differentiate(outputs);
    const { inputs } = tape.extract(Object.values(gradients), tape.costly);
    const saved = inputs.filter(({ name }) => tape.costly.has(name)).map(({ name }) => [name, name]);
    return {
      forward: this.program(tape, outputs),
      saving: this.program(tape, { ...outputs, ...Object.fromEntries(saved) }),
      backward: this.program(tape, gradients, tape.costly),
    };
  }

  async release(): Promise<void> {
    for (const session of await Promise.all(this.#sessions)) await this.#gate.pass(() => session.release());
  }
}
