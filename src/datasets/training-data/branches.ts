// A trace as conversations. A reply that branches share trains in the first of them and is context in the rest.
import type { Conversation } from "../../render/renderer.ts";
import { indicesTo, leavesOf, tokensOf } from "../../trace/graph.ts";
import type { Trace, TraceNode } from "../../trace/trace.ts";
import type { ReplySpan, TrainingRow } from "./example.ts";
import { rowOf, type Turn } from "./render-turns.ts";

export interface Branch {
  /** From a root down to the last reply that trains here. */
  path: TraceNode[];
  conversation: Conversation;
  turns: Turn[];
}

/** The nodes that calls made, or the gold policy. In a conversation from a file, every reply with a weight above 0. */
function replyTest({ nodes }: Trace): (node: TraceNode) => boolean {
  if (nodes.some((node) => node.sampled)) return (node) => node.sampled;
  if (nodes.some((node) => node.extra?.gold)) return (node) => node.extra?.gold === true;
  return ({ message, parent, extra }) => message.role === "assistant" && parent !== undefined && extra?.weight !== 0;
}

export function* branchesOf(trace: Trace): Generator<Branch> {
  const isReply = replyTest(trace);
  const cutOff = new Set(trace.calls.filter((call) => call.finishReason === "length").map((call) => call.node));
  // A reply that a hook withheld or rewrote is not one to imitate.
  const overruled = trace.calls.filter(({ flags, rewritten }) => rewritten || flags?.includes("reply_withheld"));
  const done = new Set(overruled.map((call) => call.node));
  for (const leaf of leavesOf(trace)) {
    if (trace.nodes[leaf]!.extra?.abandoned) continue;
    const indices = indicesTo(trace, leaf);
    const all = indices.flatMap((node, index) =>
      isReply(trace.nodes[node]!) ? [{ index, trained: !done.has(node), cutOff: cutOff.has(node) }] : [],
    );
    const last = all.findLast(({ trained }) => trained);
    if (!last) continue;
    for (const node of indices) done.add(node);
    const path = indices.slice(0, last.index + 1).map((node) => trace.nodes[node]!);
    const { tools = [], variables = {} } = path[0]!;
    const messages = path.map((node) => node.message);
    const turns = all.filter(({ index }) => index <= last.index);
    yield { path, conversation: { messages, tools, variables, now: trace.info.startedAt }, turns };
  }
}

/** Undefined unless an engine sampled every reply of the branch. */
export function sampledRow({ path, conversation, turns }: Branch): TrainingRow | undefined {
  if (turns.some(({ index }) => path[index]!.logprobs.length === 0)) return undefined;
  const starts = [0];
  for (const node of path) starts.push(starts.at(-1)! + node.tokens.length);
  const replies = turns.map(({ index, trained }): ReplySpan => {
    const end = starts[index + 1]!;
    return { index, opening: starts[index]!, start: end - path[index]!.logprobs.length, end, trained };
  });
  return rowOf(tokensOf(path), replies, conversation, false);
}
