import { sameMessage, sameTools, sameVariables } from "./identity.ts";
import type { Message } from "./message.ts";
import type { ForkCause, PromptContext, Trace } from "./trace.ts";

/** A point on a path: a node (none before the root), and how many messages and tokens lead up to its end. */
export interface Cursor {
  node: number | undefined;
  messages: number;
  tokens: number;
}

export const BEFORE_ROOT: Cursor = { node: undefined, messages: 0, tokens: 0 };

export interface Prompt extends PromptContext {
  messages: readonly Message[];
}

/** The first way in which two contexts differ. */
export function contextChange(stored: PromptContext, given: PromptContext): ForkCause | undefined {
  if (stored.model !== given.model) return "model_changed";
  if (!sameTools(stored.tools, given.tools)) return "tools_changed";
  return sameVariables(stored.variables, given.variables) ? undefined : "variables_changed";
}

/** The index of the first token of `part` that `whole` lacks from `offset` on, or -1. */
export function firstDifference(part: Uint32Array, whole: Uint32Array, offset: number): number {
  return part.findIndex((token, index) => token !== whole[offset + index]);
}

/**
 * Follows stored nodes from `from` for as long as they hold the prompt's messages, and its `tokens` if given.
 * The longest path wins, and the newest among equals.
 */
export function longestMatch(trace: Trace, prompt: Prompt, from: Cursor = BEFORE_ROOT, tokens?: Uint32Array): Cursor {
  const reached = new Map([[from.node, from]]);
  let best = from;
  // Parents come before their children, so one pass sees every path.
  for (let index = (from.node ?? -1) + 1; index < trace.nodes.length; index++) {
    const node = trace.nodes[index]!;
    const parent = reached.get(node.parent);
    const message = parent && prompt.messages[parent.messages];
    if (!message || !sameMessage(node.message, message)) continue;
    if (node.parent === undefined && contextChange(node, prompt)) continue;
    if (tokens && firstDifference(node.tokens, tokens, parent.tokens) >= 0) continue;
    const cursor = { node: index, messages: parent.messages + 1, tokens: parent.tokens + node.tokens.length };
    reached.set(index, cursor);
    if (cursor.messages >= best.messages) best = cursor;
  }
  return best;
}

/** The last reply with sampled ids at or above `cursor`: where a bridge can start. */
export function lastSampled(trace: Trace, cursor: Cursor): Cursor {
  let { node, messages, tokens } = cursor;
  while (node !== undefined && trace.nodes[node]!.logprobs.length === 0) {
    messages -= 1;
    tokens -= trace.nodes[node]!.tokens.length;
    node = trace.nodes[node]!.parent;
  }
  return { node, messages, tokens };
}
