// A user's turn with no text leaves no span. Where no token closes a turn either, as in Mistral's and DeepSeek's
// templates, nothing then shows where it ends, so its place is found by rendering once more with a letter in it.
import { textOf } from "../trace/message.ts";
import type { SpannedText } from "./call-text.ts";
import type { Span } from "./template/chat-template.ts";
import type { Turn } from "./turns.ts";

/** The spans of `prompt`, with one for each blank turn, which may be of no length. */
export function spansWithBlanks(
  prompt: SpannedText,
  turns: readonly Turn[],
  render: (turns: readonly Turn[]) => SpannedText,
): readonly Span[] {
  const isBlank = ({ message }: Turn): boolean => message.role === "user" && !/\S/.test(textOf(message));
  if (!turns.some(isBlank)) return prompt.spans;
  const { text, spans } = render(
    turns.map((turn) =>
      isBlank(turn) ? { ...turn, message: { ...turn.message, content: `${textOf(turn.message)}x` } } : turn,
    ),
  );

  const lastSpans = new Map(spans.map((span) => [span.source, span]));
  const pieces: string[] = [];
  let from = 0;
  const shifted = spans.map((span) => {
    const start = span.start - pieces.length;
    if (span.source !== "tools" && lastSpans.get(span.source) === span && isBlank(turns[span.source]!)) {
      pieces.push(text.slice(from, span.end - 1));
      from = span.end;
    }
    return { ...span, start, end: span.end - pieces.length };
  });
  // A template may write a blank turn in another way, or leave it out.
  return pieces.join("") + text.slice(from) === prompt.text ? shifted : prompt.spans;
}
