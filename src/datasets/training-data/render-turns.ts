// A conversation as the tokens of a rollout that gave the same replies: the first prompt is rendered, and each later
// one is bridged on to the reply before it, as the gateway does.
import type { Conversation, Rendered } from "../../render/renderer.ts";
import { joinTokens } from "../../trace/graph.ts";
import { firstDifference } from "../../trace/match.ts";
import type { RenderingModel, ReplySpan, TrainingRow } from "./example.ts";

/** An assistant message that the model is taken to have written. Any other is history that a caller supplied. */
export interface Turn {
  index: number;
  trained: boolean;
  /** It ran into a token cap, so it has no stop token to learn. */
  cutOff?: boolean;
}

export function maskOf(length: number, replies: readonly ReplySpan[]): Uint8Array {
  const mask = new Uint8Array(length);
  for (const { start, end, trained } of replies) if (trained) mask.fill(1, start, end);
  return mask;
}

export function rowOf(
  tokens: Uint32Array,
  replies: ReplySpan[],
  conversation: Conversation,
  rendered: boolean,
): TrainingRow {
  return { tokens, mask: maskOf(tokens.length, replies), rendered, conversation, replies };
}

/** One row, unless a prompt had to be rendered in full and does not extend the tokens before it. */
export async function renderTurns(
  { renderer, bridge }: RenderingModel,
  conversation: Conversation,
  turns: readonly Turn[],
): Promise<TrainingRow[]> {
  const rows: TrainingRow[] = [];
  let pieces: Uint32Array[] = [];
  let replies: ReplySpan[] = [];

  function endRow(): void {
    if (replies.some(({ trained }) => trained)) rows.push(rowOf(joinTokens(pieces), replies, conversation, true));
    [pieces, replies] = [[], []];
  }

  /** Only what the prompt adds to the row. */
  async function nextPrompt(asked: Conversation): Promise<{ added: Uint32Array; generationPrompt: Uint32Array }> {
    const last = replies.at(-1);
    const bridged = last && bridge && (await renderer.bridge(asked, { index: last.index, tokens: pieces.at(-1)! }));
    if (bridged && bridged.kind === "bridged") return { added: bridged.tokens, generationPrompt: tailOf(bridged) };
    const whole = await renderer.render(asked);
    if (firstDifference(joinTokens(pieces), whole.tokens, 0) >= 0) endRow();
    return { added: whole.tokens.subarray(replies.at(-1)?.end), generationPrompt: tailOf(whole) };
  }

  for (const { index, trained, cutOff } of turns.slice(0, turns.findLastIndex((turn) => turn.trained) + 1)) {
    const asked = { ...conversation, messages: conversation.messages.slice(0, index) };
    const { added, generationPrompt } = await nextPrompt(asked);
    const written = await renderer.completion(conversation, index, generationPrompt);
    const completion = cutOff ? written.subarray(0, -1) : written;
    const start = (replies.at(-1)?.end ?? 0) + added.length;
    pieces.push(added, completion);
    replies.push({ index, opening: start - generationPrompt.length, start, end: start + completion.length, trained });
  }
  endRow();
  return rows;
}

function tailOf({ tokens, ends }: Rendered): Uint32Array {
  return tokens.subarray(ends.at(-1));
}
