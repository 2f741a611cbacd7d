import type { Architecture } from "./architecture.ts";
import type { Projection } from "./architectures/family.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { attention } from "./graph/attention.ts";
import { Decoder } from "./graph/decoder.ts";
import { Graph } from "./graph/graph.ts";
import { logprobsAt } from "./graph/operations.ts";
import type { Program, Runtime, Stage } from "./graph/runtime.ts";
import { Tape } from "./graph/tape.ts";
import { type Tensor, type Tensors, zeros } from "./tensor.ts";
import { Turns } from "./turns.ts";

export interface LayerStages {
  /** From `hidden`, `cos` and `sin` to `queries`, `keys` and `values`. */
  before: Stage;
  /** From `hidden` and `attended` to `output`. */
  after: Stage;
}

/** Each takes `hidden` and `coldness`. */
interface HeadStages {
  /** From `targets` to their `logprobs`. */
  score: Stage;
  /** The same, and the `topIds` and `topLogprobs` of the likeliest `k`. */
  scoreWithTop: Program;
  /** To `logits` and `probabilities`. */
  predict: Program;
}

const MOST_ROWS_WEIGHT_FIRST = 64;

/** A checkpoint and the graphs that run it. No graph holds a weight, so all of them share one copy. */
export class Model {
  readonly architecture: Architecture;
  readonly checkpoint: Checkpoint;
  readonly attention: { forward: Program; backward: Program };
  /** Sampling takes a turn for each step and training for each segment, so neither shuts the other out. */
  readonly turns = new Turns();
  readonly runtime: Runtime;
  readonly #layers = new Map<string, LayerStages>();
  readonly #heads = new Map<boolean, HeadStages>();

  constructor(architecture: Architecture, checkpoint: Checkpoint, runtime: Runtime) {
    this.architecture = architecture;
    this.checkpoint = checkpoint;
    this.runtime = runtime;
    const graph = new Graph();
    const { attended, gradients } = attention(graph, architecture);
    this.attention = { forward: runtime.program(graph, { attended }), backward: runtime.program(graph, gradients) };
  }

  layer(adapted: readonly Projection[], rows: number): LayerStages {
    const variant = { adapted, weightFirst: this.#suitsWeightFirst(rows) };
    return remember(this.#layers, `${adapted} ${variant.weightFirst}`, () => {
      const [first, second] = [new Tape(), new Tape()];
      const projected = new Decoder(first, this.architecture, variant).beforeAttention(first.variable("hidden"));
      const output = new Decoder(second, this.architecture, variant).afterAttention(
        second.variable("hidden"),
        second.variable("attended"),
      );
      return { before: this.runtime.stage(first, projected), after: this.runtime.stage(second, { output }) };
    });
  }

  head(rows: number): HeadStages {
    const weightFirst = this.#suitsWeightFirst(rows);
    return remember(this.#heads, weightFirst, () => {
      const tape = new Tape();
      const head = new Decoder(tape, this.architecture, { adapted: [], weightFirst }).logits(tape.variable("hidden"));
      const { logits } = head;
      const logprobs = logprobsAt(tape, head, tape.input("targets", "int32"));
      const top = tape.topK(tape.op("LogSoftmax", [logits]), tape.input("k", "int64"));
      const withTop = this.runtime.program(tape, { logprobs, topLogprobs: top.values, topIds: top.indices });
      return {
        score: this.runtime.stage(tape, { logprobs }),
        scoreWithTop: async (...feeds) => {
          const results = await withTop(...feeds);
          return { ...results, topIds: asFloats(results.topIds!) };
        },
        predict: this.runtime.program(tape, { logits, probabilities: tape.op("Softmax", [logits]) }),
      };
    });
  }

  /** The inputs `cos` and `sin` for tokens at these positions. */
  rotations(positions: ArrayLike<number>): Tensors {
    const frequencies = this.architecture.ropeFrequencies;
    const [cos, sin] = [zeros(positions.length, frequencies.length), zeros(positions.length, frequencies.length)];
    for (let i = 0; i < cos.data.length; i++) {
      // Models are trained on angles rounded to fp32.
      const angle = Math.fround(positions[Math.floor(i / frequencies.length)]! * frequencies[i % frequencies.length]!);
      cos.data[i] = Math.cos(angle);
      sin.data[i] = Math.sin(angle);
    }
    return { cos, sin };
  }

  /** Resolves once no kernel is running, and keeps that turn for good. */
  close(): Promise<void> {
    return new Promise((resolve) => void this.turns.take(() => new Promise(() => resolve(this.runtime.release()))));
  }

  /** Only the CPU's kernels copy a factor, and a single row has one of its own that does not. */
  #suitsWeightFirst(rows: number): boolean {
    return this.runtime.sessions.device === "cpu" && rows > 1 && rows <= MOST_ROWS_WEIGHT_FIRST;
  }
}

/** Floats hold any token id exactly. */
function asFloats({ data, dims }: Tensor<ArrayLike<number | bigint>>): Tensor {
  return { data: Float32Array.from(data, Number), dims };
}

export function remember<Key, Made>(cache: Map<Key, Made>, key: Key, make: () => Made): Made {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key)!;
}
