/** Python's `textwrap.wrap`, as the `wordwrap` filter calls it. */
import { fail } from "../errors.ts";
import { spendOnObjects } from "../limits.ts";
import { countCodePoints, sliceCodePoints, strip } from "../python/strings.ts";
import { join, plain, slice, type Text } from "../python/text.ts";

const BLANK = "[\\t-\\r ]";
const WORD = "[\\p{L}\\p{N}_]";
const LETTER = "[\\p{L}_]";
const BEFORE_DASH = `[\\p{L}\\p{N}_!"'&.,?]`;
const DASH = `(?<=${BEFORE_DASH})-{2,}(?=${WORD})`;
const JOINING_HYPHEN = `(?<=${LETTER}{2}|${LETTER}-${LETTER})-(?=${LETTER}-?${LETTER})`;
const HYPHENATED_CHUNKS = new RegExp(
  `${BLANK}+|${DASH}|[^\\t-\\r ]+?(?:${JOINING_HYPHEN}|(?=${BLANK}|$|${DASH}))`,
  "gu",
);
const PLAIN_CHUNKS = new RegExp(`${BLANK}+|[^\\t-\\r ]+`, "g");

function isBlank(chunk: Text | undefined): boolean {
  return chunk !== undefined && plain(strip(chunk, "both")) === "";
}

function sizeOf(chunk: Text): number {
  return countCodePoints(plain(chunk));
}

export function wrapLine(text: Text, width: number, breakLongWords: boolean, breakOnHyphens: boolean): Text[] {
  if (width <= 0) fail(`invalid width ${width}`);
  spendOnObjects(plain(text).length);
  const found = plain(text).matchAll(breakOnHyphens ? HYPHENATED_CHUNKS : PLAIN_CHUNKS);
  const pending = Array.from(found, ({ index, 0: chunk }) => slice(text, index, index + chunk.length)).reverse();
  const lines: Text[] = [];
  while (pending.length > 0) {
    if (lines.length > 0 && isBlank(pending.at(-1))) pending.pop();
    const line: Text[] = [];
    let room = width;
    while (pending.length > 0 && sizeOf(pending.at(-1)!) <= room) {
      room -= sizeOf(pending.at(-1)!);
      line.push(pending.pop()!);
    }
    const isTooLong = pending.length > 0 && sizeOf(pending.at(-1)!) > width;
    if (isTooLong && breakLongWords) line.push(breakWord(pending, room, breakOnHyphens));
    else if (isTooLong && line.length === 0) line.push(pending.pop()!);
    if (isBlank(line.at(-1))) line.pop();
    if (line.length > 0) lines.push(join(line));
  }
  return lines;
}

/** Takes as much of the next chunk as fits, or less if that ends it on a hyphen. */
function breakWord(pending: Text[], room: number, breakOnHyphens: boolean): Text {
  const word = pending.pop()!;
  const fitting = plain(sliceCodePoints(word, 0, room));
  const hyphen = breakOnHyphens ? fitting.lastIndexOf("-") : -1;
  const cut = hyphen > 0 && /[^-]/.test(fitting.slice(0, hyphen)) ? hyphen + 1 : fitting.length;
  pending.push(slice(word, cut));
  return slice(word, 0, cut);
}
