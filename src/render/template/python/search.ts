/** Finds one string in another in linear time. JavaScript's own search can take the product of their lengths. */
import { spend } from "../limits.ts";

const LONGEST_NATIVE_PART = 24;

export function find(text: string, part: string, from = 0): number {
  return part.length <= LONGEST_NATIVE_PART ? text.indexOf(part, from) : scan(text, part, from, 1);
}

/** The last occurrence that starts at or before `from`. */
export function findLast(text: string, part: string, from = text.length): number {
  if (part.length <= LONGEST_NATIVE_PART) return text.lastIndexOf(part, from);
  return scan(text, part, Math.min(from + part.length, text.length) - 1, -1);
}

/** Knuth, Morris and Pratt's search, in either direction. */
function scan(text: string, part: string, from: number, step: 1 | -1): number {
  if (part.length > text.length) return -1;
  spend(part.length);
  const first = step > 0 ? 0 : part.length - 1;
  const borders = new Int32Array(part.length);
  function advance(matched: number, unit: number): number {
    let length = matched;
    while (length > 0 && part.charCodeAt(first + step * length) !== unit) length = borders[length - 1]!;
    return part.charCodeAt(first + step * length) === unit ? length + 1 : 0;
  }
  for (let at = 1; at < part.length; at++) borders[at] = advance(borders[at - 1]!, part.charCodeAt(first + step * at));
  for (let at = from, matched = 0; at >= 0 && at < text.length; at += step) {
    matched = advance(matched, text.charCodeAt(at));
    if (matched === part.length) return step > 0 ? at + 1 - matched : at;
  }
  return -1;
}
