// The parsers read text in which a control token is its spelling with a mark in front. The mark is half of a
// surrogate pair, which decoded text never holds, so a look-alike made of ordinary tokens cannot pass for a token.
import type { ControlTokens } from "../tokenizer/control-tokens.ts";

export const MARK = "\uDBFF";

/** Spells a format's marker as it will appear in a completion. */
export type Marker = (spelling: string) => string;

export function unmark(text: string): string {
  return text.includes(MARK) ? text.replace(/\uDBFF/gu, "") : text;
}

export function markControls(text: string, controls: ControlTokens): string {
  const starts = [0, ...controls.find(text).map(({ start }) => start)];
  return starts.map((start, index) => text.slice(start, starts[index + 1])).join(MARK);
}

/** How much of the end of `text` could still grow into one of `targets`. */
function unfinishedLength(text: string, targets: readonly string[]): number {
  let longest = 0;
  for (const target of targets) {
    let at = text.indexOf(target[0]!, Math.max(0, text.length - target.length + 1));
    while (at >= 0 && !target.startsWith(text.slice(at))) at = text.indexOf(target[0]!, at + 1);
    if (at >= 0) longest = Math.max(longest, text.length - at);
  }
  return longest;
}

/** Text that arrives in pieces, read up to one marker at a time. */
export class MarkerReader {
  #unread = "";

  add(text: string): void {
    this.#unread += text;
  }

  /** The text before the first of `markers` to be completed; without one, the text that cannot be part of one. */
  next(markers: readonly string[]): { text: string; marker?: string } {
    const unread = this.#unread;
    let marker: string | undefined;
    let end = Infinity;
    for (const candidate of markers) {
      const start = unread.indexOf(candidate);
      if (start < 0) continue;
      const ending = start + candidate.length;
      if (ending < end || (ending === end && candidate.length > marker!.length)) [marker, end] = [candidate, ending];
    }
    if (marker === undefined) end = unread.length - unfinishedLength(unread, markers);
    this.#unread = unread.slice(end);
    return { text: unread.slice(0, end - (marker?.length ?? 0)), marker };
  }

  /** Gives up what was held back. */
  rest(): string {
    const rest = this.#unread;
    this.#unread = "";
    return rest;
  }
}
