/** Python's `pprint.pformat`: `repr` with sorted keys, broken over lines where it would pass 80 columns. */
import { spend } from "../limits.ts";
import { sortBy } from "./compare.ts";
import { repr } from "./print.ts";
import { countCodePoints, SPACES, splitLines } from "./strings.ts";
import { asText, concat, join, plain, slice, type Text } from "./text.ts";
import { bare, Dict, isTuple, tuple, type Value } from "./values.ts";

const WIDTH = 80;
const WORD_AND_GAP = new RegExp(`[^${SPACES}]+[${SPACES}]*|[${SPACES}]+`, "g");

export function prettyPrint(value: Value): Text {
  return layOut(withSortedKeys(value), 0, 0);
}

function withSortedKeys(wrapped: Value): Value {
  spend(1);
  const value = bare(wrapped);
  if (Array.isArray(value)) return value.map(withSortedKeys);
  if (isTuple(value)) return tuple(value.items.map(withSortedKeys));
  if (!(value instanceof Dict)) return wrapped;
  return Dict.from(sortBy(value.entries(), ([key]) => key).map(([key, item]) => [key, withSortedKeys(item)]));
}

function widthOf(text: Text): number {
  return countCodePoints(plain(text));
}

function joinLines(lines: Text[], ending: string, column: number): Text {
  return join(lines, `${ending}\n${" ".repeat(column)}`);
}

/** `trailing` is the number of characters that will follow the value on its last line. */
function layOut(wrapped: Value, column: number, trailing: number): Text {
  const whole = repr(wrapped);
  if (widthOf(whole) <= WIDTH - column - trailing) return whole;
  const value = bare(wrapped);
  if (typeof value === "string") return layOutString(asText(wrapped), column, trailing);
  let members: [label: Text, item: Value][];
  let brackets = "[]";
  if (value instanceof Dict) {
    members = value.entries().map(([key, item]) => [concat(repr(key), ": "), item]);
    brackets = "{}";
  } else if (isTuple(value)) {
    members = value.items.map((item) => ["", item]);
    brackets = members.length === 1 ? "(,)" : "()";
  } else if (Array.isArray(value)) members = value.map((item) => ["", item]);
  else return whole;
  const close = brackets.slice(1);
  const lines = members.map(([label, item], index) => {
    const after = index === members.length - 1 ? trailing + close.length : 1;
    return concat(label, layOut(item, column + 1 + widthOf(label), after));
  });
  return join([brackets[0]!, joinLines(lines, ",", column + 1), close]);
}

/** Adjacent literals, cut at line ends and then between words. On its own it needs parentheses. */
function layOutString(text: Text, column: number, trailing: number): Text {
  const margin = column === 0 ? 1 : 0;
  const literals: Text[] = [];
  const lines = splitLines(text, true);
  for (const [number, line] of lines.entries()) {
    let start = 0;
    for (const { index, 0: word } of plain(line).matchAll(WORD_AND_GAP)) {
      const end = index + word.length;
      const isLast = number === lines.length - 1 && end === plain(line).length;
      const room = WIDTH - column - margin - (isLast ? trailing + margin : 0);
      if (index === start || widthOf(repr(slice(line, start, end))) <= room) continue;
      literals.push(repr(slice(line, start, index)));
      start = index;
    }
    literals.push(repr(slice(line, start)));
  }
  if (literals.length <= 1) return repr(text);
  return join(["(".repeat(margin), joinLines(literals, "", column + margin), ")".repeat(margin)]);
}
