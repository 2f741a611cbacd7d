// Attention for a bundle of rows, forward only and on the CPU. Its inputs:
//   queries        [rows, heads × headSize]
//   keys, values   [slots, keyHeads × headSize], for every token there is
//   commonSlots    [common], which every row sees
//   ownSlots       [own, rows], which one row sees, padded
//   mask           [rows, 1, 1, own], hugely negative at the padding
//   widths         common and own
// The time goes on reading the cache, so each slot is read whole, and the products step through its heads.
import type { Architecture } from "../architecture.ts";
import type { Graph, Value } from "./graph.ts";
import type { Attributes } from "./onnx.ts";

/** `apart` is for a bundle with no common slots, which would crash the kernel. It takes a third of the operations. */
export function bundleAttention(
  graph: Graph,
  { heads, keyHeads, headSize }: Architecture,
): { sharing: Value; apart: Value } {
  const group = heads / keyHeads;
  const scoring = { transB: 1, alpha: { float: headSize ** -0.5 } };
  function timesSeen(x: Value, cache: string, slots: string, attributes?: Attributes): Value {
    const byHead = graph.reshape(graph.input(cache), 0, keyHeads, headSize);
    const seen = graph.op("Gather", [byHead, graph.input(slots, "int32")]);
    return graph.op("FusedMatMul", [x, seen], { ...attributes, transBatchB: 1 });
  }
  /** Between [rows, keyHeads, group, width], for the own slots, and [keyHeads, rows, group, width]. */
  const swapped = (x: Value): Value => graph.transpose(x, 1, 0, 2, 3);
  const shapedLike = (model: Value, x: Value): Value => graph.op("Reshape", [x, graph.op("Shape", [model])]);

  const queries = graph.reshape(graph.input("queries"), 0, keyHeads, group, headSize);
  const ofCommon = timesSeen(graph.reshape(swapped(queries), keyHeads, -1, headSize), "keys", "commonSlots", scoring);
  const ofOwn = graph.add(timesSeen(queries, "keys", "ownSlots", scoring), graph.input("mask"));
  const scores = [ofCommon, swapped(ofOwn)].map((part) => graph.op("Flatten", [part], { axis: -1 }));
  const weights = graph.op("Softmax", [graph.op("Concat", scores, { axis: 1 })]);
  const [onCommon, onOwn] = graph.splitInTwo(weights, graph.input("widths", "int64"));
  const fromCommon = timesSeen(shapedLike(ofCommon, onCommon), "values", "commonSlots");
  const fromOwn = timesSeen(swapped(shapedLike(swapped(ofOwn), onOwn)), "values", "ownSlots");
  const fromBoth = graph.add(swapped(graph.reshape(fromCommon, keyHeads, -1, group, headSize)), fromOwn);
  return {
    sharing: graph.reshape(fromBoth, 0, -1),
    apart: graph.reshape(timesSeen(graph.op("Softmax", [ofOwn]), "values", "ownSlots"), 0, -1),
  };
}
