// The ids that a trace recorded, against the counts that the engine gave and the prompt that the template gives.
import { jsonSchemaOf } from "../../gateway/token-settings.ts";
import type { Conversation, Renderer } from "../../render/renderer.ts";
import { CallError } from "../../trace/errors.ts";
import { joinTokens, pathTo, tokensOf } from "../../trace/graph.ts";
import { sameMessage } from "../../trace/identity.ts";
import { firstDifference } from "../../trace/match.ts";
import { textOf } from "../../trace/message.ts";
import { routingOf } from "../../trace/routing.ts";
import type { Call, Trace, TraceNode } from "../../trace/trace.ts";
import { atDifference, atToken, type FaultKind, type Finding } from "./fault.ts";
import { promptFinding, systemCount, type WantedPrompt } from "./prompt-difference.ts";
import { isLogprob } from "./sample-checks.ts";
import { parseReply, sameCalls } from "./tool-checks.ts";

interface Recorded {
  renderer: Renderer;
  call: Call | undefined;
  path: TraceNode[];
  tokens: Uint32Array;
  /** As it was before the reply. */
  asked: Conversation;
}

/** The first thing that is wrong with the reply at `index`, or with the prompt that it added. */
export async function replyFinding(renderer: Renderer, trace: Trace, index: number): Promise<Finding | undefined> {
  const path = pathTo(trace, index);
  const call = trace.calls.find(({ node }) => node === index);
  const { tools = [], variables = {} } = path[0]!;
  const asked: Conversation = {
    messages: path.slice(0, -1).map(({ message }) => message),
    tools,
    variables: call?.variables ?? variables,
    now: trace.info.startedAt,
    toolChoice: call?.settings.toolChoice,
    constrained: call && jsonSchemaOf(call.settings) !== undefined,
  };
  const recorded = { renderer, call, path, tokens: tokensOf(path), asked };
  try {
    const wanted = await wantedPrompt(recorded);
    return idsFinding(recorded, wanted) ?? rebuiltReply(recorded, trace) ?? arraysFinding(recorded);
  } catch (error) {
    if (error instanceof CallError) return { kind: "unrenderable", message: error.message };
    throw error;
  }
}

/** The gateway bridges from the last sampled reply unless it is told not to, so either way is right. */
async function wantedPrompt({ renderer, path, tokens, asked }: Recorded): Promise<WantedPrompt> {
  const about = { source: "the template", tools: asked.tools };
  const index = path.slice(0, -1).findLastIndex(({ logprobs }) => logprobs.length > 0);
  const bridge = index < 0 ? undefined : await renderer.bridge(asked, { index, tokens: path[index]!.tokens });
  let bridged: WantedPrompt | undefined;
  if (bridge?.kind === "bridged") {
    const kept = tokensOf(path.slice(0, index + 1));
    const opening = kept.length + (bridge.ends.at(-1) ?? 0);
    bridged = { ...about, tokens: joinTokens([kept, bridge.tokens]), systemEnd: 0, opening };
    if (firstDifference(bridged.tokens, tokens, 0) < 0) return bridged;
  }
  const whole = await renderer.render(asked);
  if (bridged && firstDifference(whole.tokens, tokens, 0) >= 0) return bridged;
  const systemEnd = whole.ends[systemCount(asked.messages) - 1] ?? 0;
  return { ...about, tokens: whole.tokens, systemEnd, opening: whole.ends.at(-1)! };
}

function idsFinding({ renderer, call, path, tokens, asked }: Recorded, wanted: WantedPrompt): Finding | undefined {
  const { tokenizer, stopTokens } = renderer;
  const { logprobs, message } = path.at(-1)!;
  const start = wanted.tokens.length;
  if (firstDifference(wanted.tokens, tokens, 0) >= 0) {
    return promptFinding(tokenizer, tokens.subarray(0, tokens.length - logprobs.length), wanted);
  }
  function at(token: number, kind: FaultKind, problem: string): Finding {
    return { kind, message: problem, ...atToken(tokenizer, tokens, token) };
  }
  const ids = tokens.length - start;
  const sampled = call?.usage?.completionTokens ?? ids;
  const { stop = [], parallelToolCalls } = call?.settings ?? {};
  const ended = call?.finishReason !== undefined && call.finishReason !== "length";
  const stopped = stopTokens.includes(tokens.at(-1)!);
  if (ended && !stopped && stop.length === 0 && parallelToolCalls !== false && ids < sampled) {
    return at(tokens.length, "truncated", "The reply ended by itself, but its ids end before a stop token.");
  }
  if (ids !== sampled) return at(start, "retokenised", `The reply has ${ids} ids, but the engine sampled ${sampled}.`);
  if (ids !== logprobs.length) {
    const problem = `The reply has ${ids} ids and ${logprobs.length} logprobs, so its mask starts at the wrong token.`;
    return at(Math.min(start, tokens.length - logprobs.length), "mask", problem);
  }
  const read = parseReply(
    renderer,
    asked,
    tokens,
    { opening: wanted.opening, start, end: tokens.length },
    stop,
  ).message;
  if (!sameCalls(message, read)) return at(start, "tool_call", "The reply's ids do not read back as its tool calls.");
  if (textOf(read).trim() === textOf(message).trim()) return undefined;
  return at(start, "retokenised", "The reply's ids do not spell its text.");
}

/** A prompt that repeats a sampled reply in other ids. A fork whose reason was recorded is no fault. */
function rebuiltReply({ renderer: { tokenizer }, path }: Recorded, { nodes }: Trace): Finding | undefined {
  const added = path.slice(0, -1).findLastIndex(({ sampled }) => sampled) + 1;
  for (const [depth, node] of path.entries()) {
    if (depth < added || node.sampled || node.message.role !== "assistant" || node.fork?.detail) continue;
    const twins = nodes.filter(
      (other) => other.sampled && other.parent === node.parent && sameMessage(other.message, node.message),
    );
    const twin = twins.length === 1 ? twins[0] : undefined;
    if (!twin || tokenizer.decode(twin.tokens) !== tokenizer.decode(node.tokens)) continue;
    const before = path.slice(0, depth);
    const location = atDifference(tokenizer, tokensOf([...before, node]), tokensOf([...before, twin]));
    const message = "An earlier reply was encoded again from its text, instead of keeping the sampled ids.";
    if (location) return { kind: "retokenised", message, ...location };
  }
  return undefined;
}

function arraysFinding({ renderer, call, path, tokens }: Recorded): Finding | undefined {
  const { logprobs, advantages, samplingMask } = path.at(-1)!;
  const start = tokens.length - logprobs.length;
  function at(token: number, kind: FaultKind, message: string): Finding {
    return { kind, message, ...atToken(renderer.tokenizer, tokens, token) };
  }
  const impossible = logprobs.findIndex((value) => !Number.isNaN(value) && !isLogprob(value));
  if (impossible >= 0) return at(start + impossible, "logprobs", `A logprob is ${logprobs[impossible]}.`);
  const lengths = { advantages: advantages?.length, "sampling masks": samplingMask?.counts.length };
  for (const [name, length = logprobs.length] of Object.entries(lengths)) {
    if (length !== logprobs.length)
      return at(start, "logprobs", `It has ${logprobs.length} ids and ${length} ${name}.`);
  }

  if (call?.flags?.includes("routing_missing")) return at(start, "routing", "The engine returned no expert routing.");
  if (!path.some(({ routing }) => routing)) return undefined;
  let position = 0;
  for (const { routing, tokens: own } of path) {
    const rows = routing ? routing.experts.length / (routing.layers * routing.topK) : 0;
    if (rows !== own.length) {
      const message = `A message has ${own.length} ids and ${rows} rows of routed experts.`;
      return at(position + Math.floor(Math.min(rows, own.length)), "routing", message);
    }
    position += own.length;
  }
  return routingOf(path) ? undefined : at(start, "routing", "The routed experts change shape along the branch.");
}
