import type { Conversation, Rendered } from "../render/renderer.ts";
import { joinTokens, pathTo } from "../trace/graph.ts";
import { BEFORE_ROOT, type Cursor, lastSampled, longestMatch, type Prompt } from "../trace/match.ts";
import type { PromptTokens } from "../trace/place.ts";
import type { Trace } from "../trace/trace.ts";
import type { TokenModel } from "./model.ts";

export interface RenderedPrompt extends PromptTokens {
  generationPrompt: Uint32Array;
}

/** The ids for a call: appended to those of the last reply in its history, or else rendered in full. */
export async function renderPrompt(
  model: TokenModel,
  trace: Trace,
  prompt: Prompt,
  conversation: Conversation,
): Promise<RenderedPrompt> {
  const kept = lastSampled(trace, longestMatch(trace, prompt));
  let whyNotBridged: string | undefined;
  if (kept.node !== undefined && model.bridge) {
    const stored = pathTo(trace, kept.node).map((node) => node.tokens);
    const bridge = await model.renderer.bridge(conversation, { index: kept.messages - 1, tokens: stored.at(-1)! });
    if (bridge.kind === "bridged") return appended(kept, stored, bridge);
    whyNotBridged = bridge.reason;
  } else if (kept.node !== undefined) {
    whyNotBridged = "bridging is off";
  }
  return { ...appended(BEFORE_ROOT, [], await model.renderer.render(conversation)), whyNotBridged };
}

function appended(kept: Cursor, stored: readonly Uint32Array[], { tokens, ends }: Rendered): RenderedPrompt {
  return {
    kept,
    tokens: joinTokens([...stored, tokens]),
    ends: ends.map((end) => kept.tokens + end),
    generationPrompt: tokens.subarray(ends.at(-1) ?? 0),
  };
}
