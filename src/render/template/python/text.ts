/** Strings that remember which stretches are data. While no operand is wrapped, each operation is the plain one. */
import { fail } from "../errors.ts";
import { checkTextLength, spend, spendOnObjects, spendOnText } from "../limits.ts";
import { bare, type Source, Sourced, typeName, type Value, Wrapped } from "./values.ts";

/** A stretch of text that came from `messages[source]` or from `tools`, in UTF-16 offsets. */
export interface Span {
  start: number;
  end: number;
  source: Source;
}

export type Text = string | Sourced<string> | Mixed;

/** Text of several origins. A concatenation only points at its halves, so building a prompt takes linear time. */
class Mixed extends Wrapped<string> {
  left: Text;
  right: Text;
  spans: Span[] | undefined;

  constructor(value: string, left: Text, right: Text, spans?: Span[]) {
    super(value);
    this.left = left;
    this.right = right;
    this.spans = spans;
  }
}

/** What `safe` and `escape` return. Even without autoescaping, `+` and `%` escape the strings that meet it. */
export class Markup extends Wrapped<string> {
  readonly text: Text;

  constructor(text: Text) {
    super(plain(text));
    this.text = text;
  }
}

export function plain(text: Text): string {
  return typeof text === "string" ? text : text.value;
}

export function isString(value: Value): boolean {
  return typeof bare(value) === "string";
}

/** The value, which must be a string. */
export function asText(value: Value): Text {
  if (typeof value === "string") return value;
  if (value instanceof Markup) return value.text;
  return isString(value) ? (value as Text) : fail(`expected a string, not '${typeName(value)}'`);
}

export function asString(value: Value): string {
  const text = plain(asText(value));
  spendOnText(text);
  return text;
}

export function concat(left: Text, right: Text): Text {
  spendOnObjects(1);
  if (typeof left === "string" && typeof right === "string") {
    checkTextLength(left.length + right.length);
    return left + right;
  }
  const head = plain(left);
  const tail = plain(right);
  if (head.length === 0) return right;
  if (tail.length === 0) return left;
  checkTextLength(head.length + tail.length);
  return new Mixed(head + tail, left, right);
}

export function join(parts: Text[], separator: Text = ""): Text {
  let joined = parts[0] ?? "";
  for (let index = 1; index < parts.length; index++) joined = concat(concat(joined, separator), parts[index]!);
  return joined;
}

export function repeat(text: Text, count: number): Text {
  if (count <= 0 || plain(text) === "") return "";
  checkTextLength(plain(text).length * count);
  if (!(text instanceof Mixed)) return blur(plain(text).repeat(count), text);
  spendOnObjects(count);
  return join(new Array<Text>(count).fill(text));
}

/** Ascending, with neighbours of one source merged. */
export function spansOf(text: Text): Span[] {
  if (typeof text === "string" || text.value === "") return [];
  if (text instanceof Sourced) return [{ start: 0, end: text.value.length, source: text.source }];
  text.spans ??= collectSpans(text);
  return text.spans;
}

function collectSpans(text: Mixed): Span[] {
  const spans: Span[] = [];
  const pending = [text.right, text.left];
  let offset = 0;
  function add(start: number, end: number, source: Source): void {
    spendOnObjects(1);
    const last = spans[spans.length - 1];
    if (last?.end === start && last.source === source) last.end = end;
    else spans.push({ start, end, source });
  }
  for (let part = pending.pop(); part !== undefined; part = pending.pop()) {
    spend(1);
    if (part instanceof Mixed) {
      if (!part.spans) {
        pending.push(part.right, part.left);
        continue;
      }
      for (const span of part.spans) add(offset + span.start, offset + span.end, span.source);
    } else if (typeof part !== "string") add(offset, offset + part.value.length, part.source);
    offset += plain(part).length;
  }
  return spans;
}

/** UTF-16 offsets, neither of them negative. */
export function slice(text: Text, start: number, end: number = plain(text).length): Text {
  if (typeof text === "string") return text.slice(start, end);
  if (start === 0 && end >= text.value.length) return text;
  const value = text.value.slice(start, end);
  if (value === "") return value;
  if (text instanceof Sourced) return new Sourced(value, text.source);
  const all = spansOf(text);
  const kept: Span[] = [];
  for (let index = firstEndingAfter(all, start); index < all.length && all[index]!.start < end; index++) {
    const span = all[index]!;
    kept.push({
      start: Math.max(span.start, start) - start,
      end: Math.min(span.end, end) - start,
      source: span.source,
    });
  }
  spendOnObjects(kept.length);
  return kept.length === 0 ? value : new Mixed(value, "", "", kept);
}

function firstEndingAfter(spans: Span[], offset: number): number {
  let low = 0;
  let high = spans.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (spans[middle]!.end > offset) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Text computed from `origin`: if any of that was data, all of this is. */
export function blur(text: Text, origin: Value): Text {
  const from = origin instanceof Markup ? origin.text : origin;
  if (from instanceof Sourced) return new Sourced(plain(text), from.source);
  const span = from instanceof Mixed ? spansOf(from)[0] : undefined;
  return span ? new Sourced(plain(text), span.source) : text;
}

/** Applies a function of strings, such as a change of case. Origins stay apart if it works stretch by stretch. */
export function transform(text: Text, change: (text: string) => string): Text {
  const whole = change(plain(text));
  checkTextLength(whole.length);
  spendOnText(whole);
  if (!(text instanceof Mixed)) return blur(whole, text);
  let pieces: Text = "";
  let offset = 0;
  for (const { start, end, source } of spansOf(text)) {
    pieces = concat(pieces, change(text.value.slice(offset, start)));
    pieces = concat(pieces, new Sourced(change(text.value.slice(start, end)), source));
    offset = end;
  }
  pieces = concat(pieces, change(text.value.slice(offset)));
  if (plain(pieces) === whole) return pieces;
  const differsOnlyInCase =
    plain(pieces).length === whole.length && plain(pieces).toLowerCase() === whole.toLowerCase();
  return differsOnlyInCase ? new Mixed(whole, "", "", spansOf(pieces)) : blur(whole, text);
}

/** As `text.replace` with a function, which would find every match before a limit could stop it. */
export function replaceEach(text: string, pattern: RegExp, change: (...match: string[]) => string): string {
  spendOnText(text);
  if (text.search(pattern) < 0) return text;
  let result = "";
  let start = 0;
  for (const match of text.matchAll(pattern)) {
    spendOnObjects(2);
    result += text.slice(start, match.index) + change(...match);
    checkTextLength(result.length);
    start = match.index + match[0].length;
  }
  return result + text.slice(start);
}

const HTML_ESCAPES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "'": "&#39;", '"': "&#34;" };

export function escapeHtml(text: Text): Text {
  return transform(text, (piece) => replaceEach(piece, /[&<>'"]/g, (character) => HTML_ESCAPES[character]!));
}
