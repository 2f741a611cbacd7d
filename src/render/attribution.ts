// Which spellings in a rendered prompt are control tokens, and where each turn ends.
import { textOf } from "../trace/message.ts";
import type { SpannedText } from "./call-text.ts";
import type { Habits } from "./habits.ts";
import type { Span } from "./template/chat-template.ts";
import type { Control } from "./tokenizer/control-tokens.ts";
import type { Turn } from "./turns.ts";

export interface TurnTokens {
  /** They end a completion. */
  stops: ReadonlySet<number>;
  /** The stops that open the next turn instead of closing this one. */
  handovers: ReadonlySet<number>;
  /** They close a turn of any role. */
  closers: ReadonlySet<number>;
}

/** Tags that mark a part of an assistant's own turn, and so cannot forge another's, each with what must come with it. */
const INLINE_TAGS = new Map([
  ["<think>", "</think>"],
  // A generation prompt may have opened the thought.
  ["</think>", "</think>"],
  ["<tool_call>", "</tool_call>"],
  ["</tool_call>", "<tool_call>"],
]);

/** A caller may write a whole thought or call into an assistant's content. Elsewhere in its turn, a tag is text. */
function isInlineTag(tag: string, turn: Turn | undefined): boolean {
  const partner = INLINE_TAGS.get(tag);
  if (turn?.message.role !== "assistant" || partner === undefined) return false;
  const { reasoning, toolCalls = [] } = turn.message;
  const quoted = reasoning?.includes(tag) || toolCalls.some((call) => `${call.name} ${call.arguments}`.includes(tag));
  return !quoted && textOf(turn.message).includes(partner);
}

/** A test of whether a spelling is the template's own. It must be asked in the order of the text. */
export function markupTest(spans: readonly Span[], turns: readonly Turn[]): (control: Control) => boolean {
  let first = 0;
  return ({ token, start, end }) => {
    while (first < spans.length && spans[first]!.end <= start) first++;
    const span = spans[first];
    if (!span || span.start >= end) return true;
    const within = span.start <= start && end <= span.end;
    return within && span.source !== "tools" && isInlineTag(token.content, turns[span.source]);
  };
}

/** A turn's data lies from `start` to `end`, and no later turn's begins before `limit`. */
interface Extent {
  start: number;
  end: number;
  limit: number;
}

function commonLength(text: string, at: number, ending: string): number {
  let length = 0;
  while (length < ending.length && text[at + length] === ending[length]) length++;
  return length;
}

/** The end of a turn that no token closes: after its last call, or after what usually follows its role's text. */
function openEnd(text: string, { end, limit }: Extent, { message }: Turn, { format, endings }: Habits): number {
  if (message.role !== "assistant") return Math.min(limit, end + commonLength(text, end, endings[message.role] ?? ""));
  const close = format.kind === "tagged" && message.toolCalls?.length ? format.close : undefined;
  const at = close === undefined ? -1 : text.slice(end, limit).lastIndexOf(close);
  return at < 0 ? end : end + at + close!.length;
}

function opensCall(text: string, { format }: Habits): boolean {
  return format.kind === "tagged" && !format.bare && text.includes(format.open);
}

/** Where each turn ends in the text, its closing token included. */
export function turnEnds(
  prompt: SpannedText & { controls: readonly Control[] },
  turns: readonly Turn[],
  habits: Habits,
  { stops, closers }: TurnTokens,
): number[] {
  const { text, spans, controls } = prompt;
  let cursor = 0;
  let nextSpan = 0;
  let nextControl = 0;

  function extentOf(index: number): Extent {
    let start: number | undefined;
    let end = cursor;
    for (; nextSpan < spans.length; nextSpan++) {
      const span = spans[nextSpan]!;
      if (span.source !== "tools" && span.source > index) break;
      if (span.source !== index || span.start < cursor) continue;
      start ??= span.start;
      end = span.end;
    }
    const limit = Math.max(end, spans[nextSpan]?.start ?? text.length);
    if (start !== undefined || index > 0 || (spans[nextSpan]?.source ?? turns.length) !== 1) {
      return { start: start ?? cursor, end, limit };
    }
    // An empty first turn has no data to tell it from a default system turn, but it comes last.
    const close = controls.findLast((control) => control.end <= limit && closers.has(control.token.id));
    return { start: close?.start ?? 0, end: close?.start ?? 0, limit };
  }

  function closeOf({ message }: Turn, { start, end, limit }: Extent): Control | undefined {
    while (nextControl < controls.length && controls[nextControl]!.start < start) nextControl++;
    for (let index = nextControl; index < controls.length && controls[index]!.end <= limit; index++) {
      const control = controls[index]!;
      const { id, content } = control.token;
      // A stop may come before the end of the data, since some templates repeat a call's name in its result.
      if (message.role === "assistant" && stops.has(id) && !opensCall(text.slice(control.end, end), habits))
        return control;
      const usual = message.role === "assistant" || (habits.endings[message.role]?.includes(content) ?? true);
      if (control.start >= end && closers.has(id) && usual) return control;
    }
    return undefined;
  }

  return turns.map((turn, index) => {
    const extent = extentOf(index);
    cursor = closeOf(turn, extent)?.end ?? openEnd(text, extent, turn, habits);
    return cursor;
  });
}
