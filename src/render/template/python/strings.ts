/** Python's string algorithms: they count code points, and have their own idea of a space. */
import { fail } from "../errors.ts";
import { spendOnObjects, spendOnText } from "../limits.ts";
import { find, findLast } from "./search.ts";
import { blur, concat, join, plain, repeat, slice, type Text } from "./text.ts";

/** The inside of a character class. Unlike JavaScript's `\s`, it has U+001C to U+001F and U+0085, and lacks U+FEFF. */
export const SPACES = "\\t-\\r\\x1c-\\x20\\x85\\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000";
const SPACE = new RegExp(`[${SPACES}]`);
const WORDS = new RegExp(`[^${SPACES}]+`, "g");
const LINE_ENDS = "\\n-\\r\\x1c-\\x1e\\x85\\u2028\\u2029";
const LINE_BREAKS = new RegExp(`\\r\\n|[${LINE_ENDS}]`, "g");
const SURROGATE = /[\ud800-\udfff]/;

function hasSurrogates(text: string): boolean {
  spendOnText(text);
  return SURROGATE.test(text);
}

function widthAt(text: string, offset: number): number {
  return text.codePointAt(offset)! > 0xffff ? 2 : 1;
}

export function countCodePoints(text: string): number {
  if (!hasSurrogates(text)) return text.length;
  let count = 0;
  for (let offset = 0; offset < text.length; offset += widthAt(text, offset)) count++;
  return count;
}

/** Counts from zero or more. */
export function sliceCodePoints(text: Text, start: number, end: number): Text {
  const value = plain(text);
  if (!hasSurrogates(value)) return slice(text, start, end);
  const from = skipCodePoints(value, 0, start);
  return slice(text, from, skipCodePoints(value, from, end - start));
}

function skipCodePoints(text: string, from: number, count: number): number {
  let offset = from;
  for (let left = count; left > 0 && offset < text.length; left--) offset += widthAt(text, offset);
  return offset;
}

export function charactersOf(text: Text): Text[] {
  const value = plain(text);
  spendOnObjects(value.length);
  let offset = 0;
  return Array.from(value, ({ length }) => {
    offset += length;
    return slice(text, offset - length, offset);
  });
}

function isSpace(character: string): boolean {
  return character <= " " || character >= "\x85" ? SPACE.test(character) : false;
}

export function strip(text: Text, sides: "left" | "right" | "both", characters?: string): Text {
  const value = plain(text);
  function goes(character: string): boolean {
    spendOnText(characters ?? "");
    return characters === undefined ? isSpace(character) : characters.includes(character);
  }
  let start = 0;
  let end = value.length;
  while (sides !== "right" && start < end) {
    const width = widthAt(value, start);
    if (!goes(value.slice(start, start + width))) break;
    start += width;
  }
  while (sides !== "left" && start < end) {
    const width = end > 1 ? widthAt(value, end - 2) : 1;
    if (!goes(value.slice(end - width, end))) break;
    end -= width;
  }
  return slice(text, start, end);
}

/** Where `part` occurs, without overlaps, in the order found. A negative limit is no limit. */
export function occurrences(text: string, part: string, limit: number, fromRight = false): number[] {
  const found: number[] = [];
  let offset = fromRight ? findLast(text, part) : find(text, part);
  while (offset >= 0 && found.length !== limit) {
    spendOnObjects(1);
    found.push(offset);
    if (part === "") offset = offset < text.length ? offset + widthAt(text, offset) : -1;
    else if (fromRight) offset = offset < part.length ? -1 : findLast(text, part, offset - part.length);
    else offset = find(text, part, offset + part.length);
  }
  return found;
}

export function split(text: Text, separator: string | undefined, limit: number, fromRight = false): Text[] {
  if (separator === undefined) return splitOnSpaces(text, limit, fromRight);
  if (separator === "") fail("empty separator");
  const cuts = occurrences(plain(text), separator, limit, fromRight);
  if (fromRight) cuts.reverse();
  const parts: Text[] = [];
  let start = 0;
  for (const cut of cuts) {
    parts.push(slice(text, start, cut));
    start = cut + separator.length;
  }
  parts.push(slice(text, start));
  return parts;
}

function splitOnSpaces(text: Text, limit: number, fromRight: boolean): Text[] {
  const words = Array.from(plain(text).matchAll(WORDS), ({ index, 0: word }) => {
    spendOnObjects(2);
    return [index, index + word.length] as const;
  });
  const parts = words.map(([start, end]) => slice(text, start, end));
  if (limit < 0 || limit >= words.length) return parts;
  if (!fromRight) return [...parts.slice(0, limit), slice(text, words[limit]![0])];
  const rest = words.length - limit;
  return [slice(text, 0, words[rest - 1]![1]), ...parts.slice(rest)];
}

export function splitLines(text: Text, keepEnds = false): Text[] {
  const lines: Text[] = [];
  let start = 0;
  for (const { index, 0: lineBreak } of plain(text).matchAll(LINE_BREAKS)) {
    spendOnObjects(1);
    lines.push(slice(text, start, keepEnds ? index + lineBreak.length : index));
    start = index + lineBreak.length;
  }
  if (start < plain(text).length) lines.push(slice(text, start));
  return lines;
}

/** What replaces data counts as data, or a user could make the template write a control token by asking for it. */
export function replace(text: Text, old: string, replacement: Text, limit: number): Text {
  let result: Text = "";
  let start = 0;
  for (const offset of occurrences(plain(text), old, limit)) {
    result = concat(result, slice(text, start, offset));
    start = offset + old.length;
    result = concat(result, blur(replacement, slice(text, offset, start)));
  }
  return concat(result, slice(text, start));
}

/** `align` is that of a format specification, or "center" for `str.center`, which rounds the other way at times. */
export function pad(text: Text, width: number, fill: Text, align: string): Text {
  const missing = width - countCodePoints(plain(text));
  if (missing <= 0) return text;
  const half = (missing >> 1) + (align === "center" ? missing & width & 1 : 0);
  const before = align === "<" ? 0 : align === ">" ? missing : half;
  return join([repeat(fill, before), text, repeat(fill, missing - before)]);
}

export function capitalize(text: string): string {
  if (text === "") return text;
  const first = text.slice(0, widthAt(text, 0));
  const [initial, ...expansion] = first.toUpperCase();
  return initial + expansion.join("").toLowerCase() + text.toLowerCase().slice(first.toLowerCase().length);
}

export function compareStrings(left: string, right: string): number {
  const isPlain = !hasSurrogates(left) && !hasSurrogates(right);
  if (left === right) return 0;
  if (isPlain) return left < right ? -1 : 1;
  let offset = 0;
  while (left[offset] === right[offset]) offset++;
  return (left.codePointAt(offset) ?? -1) - (right.codePointAt(offset) ?? -1);
}
