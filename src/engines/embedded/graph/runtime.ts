import { free } from "../free.ts";
import type { Lora } from "../lora.ts";
import type { Tensor, Tensors } from "../tensor.ts";
import type { Graph, Value, Values } from "./graph.ts";
import type { OnnxGraph } from "./onnx.ts";
import { type HostTensor, type Natives, native, type Sessions } from "./sessions.ts";
import type { Tape } from "./tape.ts";

/** Inputs by name. They are read in place, and those that a graph does not need are ignored. */
export type Feeds = Record<string, HostTensor>;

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
  /** The same without the activations, which it computes again. */
  recomputing: Program;
}

/** A graph that is ready to run. Its outputs are in the host's memory. */
export type Compiled = (feeds: readonly Feeds[]) => Promise<Natives>;

/** Runs graphs on inputs in the host's memory. The runtimes under `gpu/` keep the weights on a device instead. */
export class Runtime {
  readonly sessions: Sessions;

  constructor(sessions: Sessions) {
    this.sessions = sessions;
  }

  /** The graph is compiled when it first runs. */
  program(graph: Graph, outputs: Values, given?: ReadonlySet<Value>): Program {
    let compiled: Compiled | undefined;
    let lent: Float32Array[] = [];
    const named = Object.entries(outputs);
    return async (...feeds) => {
      compiled ??= await this.compile(graph.extract([...new Set(Object.values(outputs))], given));
      const results = await compiled(feeds);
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
      recomputing: this.program(tape, gradients),
    };
  }

  /** Says that these weights have changed or are no longer needed, to a runtime that keeps a copy. */
  forget(_lora: Lora): void {}

  release(): Promise<void> {
    return this.sessions.release();
  }

  protected async compile(graph: OnnxGraph): Promise<Compiled> {
    const session = await this.sessions.open(graph);
    return (feeds) => session.run(hostInputs(session.inputNames, feeds));
  }
}

export function hostInputs(names: readonly string[], feeds: readonly Feeds[]): Natives {
  const inputs: Natives = {};
  for (const name of names) inputs[name] = native(feeds.find((feed) => name in feed)![name]!);
  return inputs;
}
