// Attention for one block of rows. Its inputs:
//   queries        [rows, heads × headSize]
//   keys, values   [slots × keyHeads, headSize], for every token there is
//   picks          [keyHeads, seen], the rows of `keys` and `values` that the block can see
//   mask           [rows, 1, seen], 0 where a row attends and -Infinity elsewhere
// The heads that share a key head are stacked as extra rows, so no key is repeated.
import type { Architecture } from "../architecture.ts";
import type { Graph, Value, Values } from "./graph.ts";

export class Attention {
  readonly #graph: Graph;
  readonly #architecture: Architecture;
  readonly #scale: number;
  readonly #queries: Value;
  readonly #keys: Value;
  readonly #values: Value;
  readonly #weights: Value;

  constructor(graph: Graph, architecture: Architecture) {
    const { heads, keyHeads, headSize } = architecture;
    this.#graph = graph;
    this.#architecture = architecture;
    this.#scale = headSize ** -0.5;
    this.#queries = this.#byHead(graph.input("queries"));
    this.#keys = graph.op("Gather", [graph.input("keys"), graph.input("picks", "int32")]);
    this.#values = graph.op("Gather", [graph.input("values"), graph.input("picks", "int32")]);

    const scores = graph.products(this.#queries, this.#keys, "right", this.#scale);
    const seen = graph.op("Shape", [scores], { start: 2 });
    const byRow = graph.op("Concat", [graph.constant([keyHeads, -1, heads / keyHeads]), seen], { axis: 0 });
    const masked = graph.add(graph.op("Reshape", [scores, byRow]), graph.input("mask"));
    this.#weights = graph.op("Softmax", [graph.op("Reshape", [masked, graph.op("Shape", [scores])])]);
  }

  forward(): Value {
    const { heads } = this.#architecture;
    return this.#byToken(this.#graph.products(this.#weights, this.#values, "neither"), heads);
  }

  /** From `attended` and `attended.gradient`. The gradients of keys and values have a row per slot that was seen. */
  backward(): Values {
    const graph = this.#graph;
    const { heads, keyHeads } = this.#architecture;
    const gradient = this.#byHead(graph.input("attended.gradient"));
    const mean = graph.sumOfRows(graph.multiply(gradient, this.#byHead(graph.input("attended"))));
    const ofScores = graph.multiply(
      graph.subtract(graph.products(gradient, this.#values, "right"), mean),
      this.#weights,
    );
    return {
      queries: this.#byToken(graph.products(ofScores, this.#keys, "neither", this.#scale), heads),
      keys: this.#byToken(graph.products(ofScores, this.#queries, "left", this.#scale), keyHeads),
      values: this.#byToken(graph.products(this.#weights, gradient, "left"), keyHeads),
    };
  }

  #byHead(x: Value): Value {
    const graph = this.#graph;
    const { keyHeads, headSize } = this.#architecture;
    return graph.reshape(graph.transpose(graph.reshape(x, 0, keyHeads, -1), 1, 0, 2), keyHeads, -1, headSize);
  }

  #byToken(x: Value, heads: number): Value {
    const graph = this.#graph;
    const { keyHeads, headSize } = this.#architecture;
    const grouped = graph.reshape(x, keyHeads, -1, (heads / keyHeads) * headSize);
    return graph.reshape(graph.transpose(grouped, 1, 0, 2), 0, -1);
  }
}
