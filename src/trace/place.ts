// Where a finished turn goes in a trace. This runs against the graph as it is at commit, not as it was when the
// call began, so concurrent calls share the prefix that the first of them adds.
import { joinTokens, NO_LOGPROBS, NO_TOKENS } from "./graph.ts";
import { sameMessage, sameTools } from "./identity.ts";
import {
  BEFORE_ROOT,
  type Cursor,
  contextChange,
  firstDifference,
  lastSampled,
  longestMatch,
  type Prompt,
} from "./match.ts";
import type { Message } from "./message.ts";
import { type RoutingFrom, rowsAt, withLastRow, withPlaceholder } from "./routing.ts";
import type { Fork, Routing, SamplingMask, Trace, TraceNode } from "./trace.ts";

export interface PromptTokens {
  /** The whole prompt as the engine saw it. */
  tokens: Uint32Array;
  /** The stored reply that the prompt was appended to, or `BEFORE_ROOT` for a full render. */
  kept: Cursor;
  /** For each message after `kept`, where its tokens end. */
  ends: readonly number[];
  /** Why the prompt was rendered in full although it follows a sampled reply. */
  whyNotBridged?: string;
}

export interface Completion {
  message: Message;
  tokens?: Uint32Array;
  logprobs?: Float32Array;
  routing?: RoutingFrom;
  samplingMask?: SamplingMask;
}

export interface Turn {
  prompt: Prompt;
  /** Absent where no token engine was involved. */
  promptTokens?: PromptTokens;
  /** Absent to record messages that no call made. */
  completion?: Completion;
}

export interface Placement {
  /** To append to the trace's nodes. The completion's is the last. */
  nodes: TraceNode[];
  /** A stored reply whose placeholder row of routing this turn has replaced. */
  correction?: { node: number; routing: Routing };
}

export function placeTurn(trace: Trace, turn: Turn, createdAt: number): Placement {
  const { prompt, promptTokens, completion } = turn;
  const { tokens = NO_TOKENS, kept = BEFORE_ROOT, ends = [] } = promptTokens ?? {};
  const reused = longestMatch(trace, prompt, kept, promptTokens?.tokens);
  const length = tokens.length + (completion?.tokens?.length ?? 0);
  const routing = completion?.routing && withPlaceholder(completion.routing, length);

  const nodes: TraceNode[] = [];
  let offset = reused.tokens;
  function add(message: Message, sampled: boolean, own: Uint32Array): TraceNode {
    const parent = nodes.length > 0 ? trace.nodes.length + nodes.length - 1 : reused.node;
    const node: TraceNode = { parent, message, sampled, tokens: own, logprobs: NO_LOGPROBS, createdAt };
    if (parent === undefined) Object.assign(node, contextOf(prompt));
    if (routing && own.length > 0) node.routing = rowsAt(routing, offset, offset + own.length);
    offset += own.length;
    nodes.push(node);
    return node;
  }

  for (let index = reused.messages; index < prompt.messages.length; index++) {
    add(prompt.messages[index]!, false, tokens.slice(offset, ends[index - kept.messages]));
  }
  if (completion) {
    const node = add(completion.message, true, joinTokens([tokens.subarray(offset), completion.tokens ?? NO_TOKENS]));
    node.logprobs = completion.logprobs ?? NO_LOGPROBS;
    node.samplingMask = completion.samplingMask;
  }
  if (nodes[0]) nodes[0].fork = forkAt(trace, turn, reused, nodes[0]);
  return { nodes, correction: routing && correctionOf(trace, reused, routing) };
}

function contextOf({ tools, variables = {}, model }: Prompt): Partial<TraceNode> {
  return {
    tools: tools?.length ? tools : undefined,
    variables: Object.keys(variables).length > 0 ? variables : undefined,
    model,
  };
}

function forkAt(trace: Trace, { prompt, promptTokens }: Turn, reused: Cursor, first: TraceNode): Fork | undefined {
  const siblings = trace.nodes.filter((node) => node.parent === reused.node);
  if (siblings.length === 0) return undefined;
  if (first.sampled) return { cause: siblings.some((node) => node.sampled) ? "resampled" : "new_message" };
  const twins = siblings.filter((node) => sameMessage(node.message, first.message));
  const drifted = twins.findLast((node) => node.parent !== undefined || !contextChange(node, prompt));
  if (drifted && promptTokens) {
    const atToken = reused.tokens + firstDifference(drifted.tokens, promptTokens.tokens, reused.tokens);
    return { cause: "token_drift", atToken, detail: promptTokens.whyNotBridged };
  }
  const twin = twins.findLast((node) => sameTools(node.tools, prompt.tools)) ?? twins.at(-1);
  return { cause: (twin && contextChange(twin, prompt)) ?? "new_message" };
}

function correctionOf(trace: Trace, reused: Cursor, routing: RoutingFrom): Placement["correction"] {
  const { node, tokens } = lastSampled(trace, reused);
  const stored = node === undefined ? undefined : trace.nodes[node]!.routing;
  const lastRow = stored && rowsAt(routing, tokens - 1, tokens);
  const corrected = lastRow && withLastRow(stored, lastRow);
  return corrected && { node: node!, routing: corrected };
}
