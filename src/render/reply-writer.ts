// The text that a model would have sampled to give a reply. The reply is written as the last turn of a short
// conversation, where no template erases its reasoning, and then fitted to the real generation prompt.
import { type Message, textOf } from "../trace/message.ts";
import type { ThoughtTags } from "./parse/formats.ts";
import type { PromptWriter } from "./prompt-writer.ts";
import type { Conversation } from "./renderer.ts";
import type { Control, ControlTokens } from "./tokenizer/control-tokens.ts";
import type { Markup } from "./tokenizer/tokenizer.ts";

type Piece = Omit<Markup, "ends">;

export interface WrittenReply {
  /** How the generation prompt ends. A tokenizer may spell the reply's first word otherwise without it. */
  lead: Markup;
  /** The lead and then the reply. */
  whole: Markup;
  /** To add, where the template ends the turn with no stop token. */
  stop: number | undefined;
}

function slice({ text, controls }: Piece, from: number, to: number): Piece {
  const inside = controls.filter(({ start, end }) => start >= from && end <= to);
  return { text: text.slice(from, to), controls: inside.map((control) => moved(control, -from)) };
}

function moved({ token, start, end }: Control, by: number): Control {
  return { token, start: start + by, end: end + by };
}

function join(...pieces: Piece[]): Markup {
  const joined: Markup = { text: "", controls: [], ends: [] };
  for (const { text, controls } of pieces) {
    for (const control of controls) joined.controls.push(moved(control, joined.text.length));
    joined.text += text;
  }
  return joined;
}

/** Where `part` ends, if only white space lies between `at` and it. */
function past(text: string, at: number, part: string): number | undefined {
  const start = text.length - text.slice(at).trimStart().length;
  return text.startsWith(part, start) ? start + part.length : undefined;
}

/** Data sets often write a thought into the content. */
function withThoughtApart(reply: Message, { open, close }: ThoughtTags, opened: boolean): Message {
  const text = textOf(reply);
  const start = past(text, 0, open) ?? (opened ? 0 : undefined);
  const end = text.indexOf(close);
  if (reply.reasoning || start === undefined || end < 0) return { ...reply, reasoning: reply.reasoning?.trim() };
  return { ...reply, reasoning: text.slice(start, end).trim(), content: text.slice(end + close.length).trimStart() };
}

/** The thought that a generation prompt ends with, open or already closed, from its first tag on. */
function thoughtTail(prompt: string, thoughts: ThoughtTags | undefined): string {
  const starts = thoughts ? [prompt.lastIndexOf(thoughts.open), prompt.lastIndexOf(thoughts.close)] : [];
  return prompt.slice(starts.find((at) => at >= 0) ?? prompt.length);
}

function stopAfter({ habits, tokens }: PromptWriter, controls: ControlTokens, reply: Message): number | undefined {
  const handover = habits.format.handovers?.at(reply.toolCalls?.length ? -1 : 0);
  return controls.idOf(handover ?? "") ?? [...tokens.handovers, ...tokens.stops][0];
}

/** DeepSeek V3's template leaves the list of calls open after a lone call, although the model closes it. */
function missingEndOfCalls({ habits: { format } }: PromptWriter, { controls }: Piece): string {
  const endsWithCall = format.kind === "tagged" && controls.at(-1)?.token.content === format.close;
  return (endsWithCall && format.wrappers?.[1]) || "";
}

/** `context` gives the tools and variables. `generationPrompt` is the text that the reply really follows. */
export function writeReply(
  writer: PromptWriter,
  controls: ControlTokens,
  context: Conversation,
  given: Message,
  generationPrompt: string,
): WrittenReply {
  const { thoughts } = writer.habits;
  const tail = thoughtTail(generationPrompt, thoughts);
  const opened = thoughts !== undefined && tail.trimEnd() === thoughts.open;
  const reply = thoughts ? withThoughtApart(given, thoughts, opened) : given;
  const question: Message = { role: "user", content: "…" };
  const short = { ...context, tools: context.tools.length > 0 ? [{ name: "stand_in", description: "" }] : [] };
  const asked = writer.write({ ...short, messages: [question] });
  const turn = writer.writeEnded({ ...short, messages: [question, reply] });
  const { text } = turn;

  const usualPrompt = asked.text.slice(asked.ends[0]);
  const usualTail = thoughtTail(usualPrompt, thoughts);
  const header = usualPrompt.slice(0, usualPrompt.length - usualTail.length);
  let start = turn.ends[0]!;
  for (let at = 0; at < header.length && text[start] === header[at]; at++) start++;
  const closed = turn.controls.some(({ end, token }) => end === turn.ends[1] && writer.tokens.stops.has(token.id));
  const end = closed ? turn.ends[1]! : Math.max(start, text.trimEnd().length);
  const stop = closed ? undefined : stopAfter(writer, controls, reply);

  function markup(own: string): Piece {
    return { text: own, controls: controls.find(own) };
  }
  const ending = markup(closed ? "" : missingEndOfCalls(writer, turn));
  const leadStart = turn.controls.findLast((control) => control.end <= start)?.start ?? 0;
  const lead = join(slice(turn, leadStart, start), markup(tail));
  function goingOn(from: number, ...before: Piece[]): WrittenReply {
    return { lead, whole: join(lead, ...before, slice(turn, from, end), ending), stop };
  }
  if (!thoughts) return goingOn(start);

  const { open, close, gap } = thoughts;
  const { reasoning = "" } = reply;
  const afterOpen = past(text, start, open);
  const afterShown = afterOpen && past(text, past(text, afterOpen, reasoning) ?? afterOpen, close);
  const afterEmpty = past(text, afterOpen ?? start, close);
  const afterThought = afterShown ?? afterEmpty;
  const shown = afterShown !== undefined && (reasoning === "" || afterEmpty === undefined);
  const padding = tail.slice(tail.trimEnd().length);
  function unpadded(at: number): number {
    return text.startsWith(padding, at) ? at + padding.length : at;
  }

  // With thinking switched off, a prompt closes the thought at once, and the model writes none.
  if ((tail || usualTail).includes(close)) return goingOn(afterThought === undefined ? start : unpadded(afterThought));
  if (opened && shown) return goingOn(unpadded(afterOpen!));
  if (!opened && reasoning === "") return goingOn(usualTail === "" ? start : (afterThought ?? start));
  if (!opened && shown) return goingOn(start);

  // The template leaves the reasoning out even of a last turn, although the model writes it.
  const onLines = opened ? padding.endsWith("\n") : writer.template.source.includes(`${open}\\n`);
  const opening = opened ? "" : open + (onLines ? "\n" : "");
  const closing = onLines ? `\n${close}${afterThought === undefined ? gap : ""}` : close;
  return goingOn(afterThought ?? start, markup(opening), { text: reasoning, controls: [] }, markup(closing));
}
