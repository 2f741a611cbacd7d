// Attention for one block of rows. Its inputs:
//   queries        [rows, heads × headSize]
//   keys, values   [slots × keyHeads, headSize], for every token there is
//   picks.N        [seen], the rows of `keys` and `values` that key head N can see
//   mask           [rows × group, seen], 0 where a row attends and hugely negative elsewhere
// The group of heads that share a key head are stacked as extra rows, so no key is repeated. Each key head has
// products of its own, because the runtime splits one product evenly among threads, but not a stack of them.
import type { Architecture } from "../architecture.ts";
import type { Graph, Value, Values } from "./graph.ts";

/**
 * `gradients` also takes `attended` and `attended.gradient`, and works out the scores again. It adds to
 * `keys.gradient` and `values.gradient`, which are shaped like `keys`, and returns the sums for the slots that were seen.
 */
export function attention(
  graph: Graph,
  { heads, keyHeads, headSize }: Architecture,
  allQueries = graph.input("queries"),
): { attended: Value; gradients: Values } {
  const groupWidth = (heads / keyHeads) * headSize;
  const scale = headSize ** -0.5;

  function keyHead(head: number): Values {
    const bounds = [head * groupWidth, (head + 1) * groupWidth, 1].map((bound) => graph.constant([bound]));
    const stacked = (x: Value): Value => graph.reshape(graph.op("Slice", [x, ...bounds]), -1, headSize);
    const unstacked = (x: Value): Value => graph.reshape(x, -1, groupWidth);
    const seen = (name: string): Value =>
      graph.op("Gather", [graph.input(name), graph.input(`picks.${head}`, "int32")]);

    const [queries, keys, values] = [stacked(allQueries), seen("keys"), seen("values")];
    const weights = graph.op("Softmax", [graph.product(queries, keys, "right", graph.input("mask"), scale)]);

    const gradient = stacked(graph.input("attended.gradient"));
    const lessMean = graph.op("Neg", [graph.sumOfRows(graph.multiply(gradient, stacked(graph.input("attended"))))]);
    const ofScores = graph.multiply(graph.product(gradient, values, "right", lessMean), weights);
    return {
      attended: unstacked(graph.product(weights, values, "neither")),
      queries: unstacked(graph.product(ofScores, keys, "neither", undefined, scale)),
      keys: graph.product(ofScores, queries, "left", seen("keys.gradient"), scale),
      values: graph.product(weights, gradient, "left", seen("values.gradient")),
    };
  }

  const parts = Array.from({ length: keyHeads }, (_, head) => keyHead(head));
  const joined = (name: string): Value =>
    graph.op(
      "Concat",
      parts.map((part) => part[name]!),
      { axis: 1 },
    );
  return {
    attended: joined("attended"),
    gradients: { queries: joined("queries"), keys: joined("keys"), values: joined("values") },
  };
}
