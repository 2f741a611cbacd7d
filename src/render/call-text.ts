// Some templates drop what an assistant said before a call, or move it past the result. Such a template is given the
// turn without its text, which is then written in where the model itself would have put it.
import { type Message, textOf } from "../trace/message.ts";
import type { CallFormat } from "./parse/formats.ts";
import type { Span } from "./template/chat-template.ts";

export interface SpannedText {
  text: string;
  spans: readonly Span[];
}

export function hasCallText(message: Message): boolean {
  return Boolean(message.toolCalls?.length) && textOf(message).trim() !== "";
}

/** Where the calls begin in the template's own text just before them, or -1. */
function callsStart(markup: string, format: CallFormat): number {
  if (format.kind === "channels") return markup.indexOf(format.start[0]);
  const openers = [format.wrappers?.[0] ?? format.open, format.open];
  return openers.map((opener) => markup.lastIndexOf(opener)).find((at) => at >= 0) ?? -1;
}

/** `rendered` lacks the text of each of `messages` that has calls. */
export function withCallTexts(rendered: SpannedText, messages: readonly Message[], format: CallFormat): SpannedText {
  const placed = new Set<Span["source"]>();
  const spans: Span[] = [];
  let text = "";
  let read = 0;
  function write(piece: string, source: Span["source"]): void {
    spans.push({ start: text.length, end: text.length + piece.length, source });
    text += piece;
  }

  for (const { start, end, source } of rendered.spans) {
    let markup = rendered.text.slice(read, start);
    const message = source === "tools" || placed.has(source) ? undefined : messages[source];
    const at = message && hasCallText(message) ? callsStart(markup, format) : -1;
    if (message && at >= 0) {
      const [before, after] = format.aroundText ?? ["", markup[at - 1] === "\n" ? "\n" : ""];
      text += markup.slice(0, at) + before;
      write(textOf(message), source);
      markup = after + markup.slice(at);
      placed.add(source);
    }
    text += markup;
    write(rendered.text.slice(start, end), source);
    read = end;
  }
  return { text: text + rendered.text.slice(read), spans };
}
