import type { Call, Trace, TraceInfo, TraceNode } from "./trace.ts";

export const NO_TOKENS = new Uint32Array(0);
export const NO_LOGPROBS = new Float32Array(0);

export function newTrace(info: TraceInfo): Trace {
  return { info, nodes: [], calls: [] };
}

/** The indices of the nodes from a root down to `node`. */
export function indicesTo(trace: Trace, node: number): number[] {
  const indices: number[] = [];
  for (let at: number | undefined = node; at !== undefined; at = trace.nodes[at]!.parent) indices.push(at);
  return indices.reverse();
}

/** The nodes from a root down to `node`. */
export function pathTo(trace: Trace, node: number): TraceNode[] {
  return indicesTo(trace, node).map((index) => trace.nodes[index]!);
}

/** The last node of each branch, oldest first. */
export function leavesOf(trace: Trace): number[] {
  const parents = new Set(trace.nodes.map((node) => node.parent));
  return [...trace.nodes.keys()].filter((index) => !parents.has(index));
}

export function joinTokens(pieces: readonly Uint32Array[]): Uint32Array {
  const joined = new Uint32Array(pieces.reduce((length, piece) => length + piece.length, 0));
  let offset = 0;
  for (const piece of pieces) {
    joined.set(piece, offset);
    offset += piece.length;
  }
  return joined;
}

export function tokensOf(path: readonly TraceNode[]): Uint32Array {
  return joinTokens(path.map((node) => node.tokens));
}

/** The ids that the engine sampled, without the generation prompt before them. */
export function completionOf(node: TraceNode): Uint32Array {
  return node.tokens.subarray(node.tokens.length - node.logprobs.length);
}

/** The last call that made a node. */
export function lastReply(trace: Trace): Call | undefined {
  return trace.calls.findLast((call) => call.node !== undefined);
}

/** The weighted sum of a trace's rewards; null if it has none, or if any could not be scored. */
export function rewardOf({ rewards = {} }: TraceInfo): number | null {
  const parts = Object.values(rewards);
  if (parts.length === 0 || parts.some(({ score }) => score === null)) return null;
  return parts.reduce((sum, { score, weight }) => sum + score! * weight, 0);
}
