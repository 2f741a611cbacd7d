import { fail } from "../errors.ts";
import { spendOnObjects } from "../limits.ts";
import { lengthOf, likeString, unpack } from "../python/collections.ts";
import { dumpJson } from "../python/dump-json.ts";
import { formatPercent } from "../python/format.ts";
import { asInteger } from "../python/numbers.ts";
import { prettyPrint } from "../python/pretty-print.ts";
import { toPlainString, toText } from "../python/print.ts";
import { pad, replace, SPACES, sliceCodePoints, split, splitLines } from "../python/strings.ts";
import { asText, concat, isString, join, plain, repeat, replaceEach, type Text, transform } from "../python/text.ts";
import { isTruthy, tuple, type Value } from "../python/values.ts";
import { type Builtin, define, optional, REQUIRED } from "./signature.ts";
import { onText } from "./tests.ts";
import { wrapLine } from "./word-wrap.ts";

const TITLE_WORD = new RegExp(`([^-${SPACES}({[<])([^-${SPACES}({[<]*)`, "gu");

function toStringValue(value: Value): Value {
  return likeString(value, toText(value));
}

function indentation(width: Value): Text {
  return isString(width) ? asText(width) : repeat(" ", asInteger(width));
}

/** The filter of transformers, which replaces Jinja's: it escapes no HTML and keeps the order of keys. */
function toJson(self: Value, asciiOnly: Value, width: Value, separators: Value, sortKeys: Value): Text {
  const indent = optional(width, indentation);
  const given = optional(separators, (pair) => unpack(pair, 2).map(asText));
  const comma = given?.[0] ?? (indent === undefined ? ", " : ",");
  const colon = given?.[1] ?? ": ";
  return dumpJson(self, { asciiOnly: isTruthy(asciiOnly), sortKeys: isTruthy(sortKeys), indent, comma, colon });
}

function indent(self: Value, width: Value, first: Value, blank: Value): Value {
  const margin = indentation(width);
  const lines = splitLines(concat(asText(self), "\n")).map((line, index) => {
    const isIndented = index === 0 ? isTruthy(first) : isTruthy(blank) || plain(line) !== "";
    return isIndented ? concat(margin, line) : line;
  });
  return likeString(self, join(lines, "\n"));
}

function truncate(self: Value, length: Value, killWords: Value, end: Value, leeway: Value): Value {
  const kept = asInteger(length) - lengthOf(end);
  if (kept < 0) fail(`expected a length of at least ${lengthOf(end)}`);
  if (lengthOf(self) <= asInteger(length) + (optional(leeway, asInteger) ?? 5)) return self;
  const head = sliceCodePoints(asText(self), 0, kept);
  return likeString(self, concat(isTruthy(killWords) ? head : split(head, " ", 1, true)[0]!, asText(end)));
}

function wordWrap(self: Value, width: Value, breakLongWords: Value, newline: Value, breakOnHyphens: Value): Text {
  const separator = optional(newline, asText) ?? "\n";
  const paragraphs = splitLines(asText(self)).map((line) =>
    join(wrapLine(line, asInteger(width), isTruthy(breakLongWords), isTruthy(breakOnHyphens)), separator),
  );
  return join(paragraphs, separator);
}

function countWords(self: Value): number {
  let count = 0;
  for (const _ of toPlainString(self).matchAll(/[\p{L}\p{N}_]+/gu)) {
    spendOnObjects(1);
    count++;
  }
  return count;
}

export const TEXT_FILTERS: Record<string, Builtin> = {
  string: define({}, toStringValue),
  tojson: define({ ensure_ascii: false, indent: null, separators: null, sort_keys: false }, toJson),
  trim: onText("strip"),
  lower: onText("lower"),
  upper: onText("upper"),
  capitalize: onText("capitalize"),
  title: define({}, (self) =>
    transform(toText(self), (text) =>
      replaceEach(text, TITLE_WORD, (_, first: string, rest: string) => first.toUpperCase() + rest.toLowerCase()),
    ),
  ),
  center: define({ width: 80 }, (self, width) => likeString(self, pad(toText(self), asInteger(width), " ", "center"))),
  replace: define({ old: REQUIRED, new: REQUIRED, count: null }, (self, old, replacement, limit) =>
    replace(toText(self), toPlainString(old), toText(replacement), optional(limit, asInteger) ?? -1),
  ),
  format: (self, args, keywords) => {
    if (keywords && args.length > 0) fail("format cannot take positional and keyword arguments at the same time");
    return formatPercent(toStringValue(self), keywords ?? tuple(args));
  },
  indent: define({ width: 4, first: false, blank: false }, indent),
  truncate: define({ length: 255, killwords: false, end: "...", leeway: null }, truncate),
  wordwrap: define({ width: 79, break_long_words: true, wrapstring: null, break_on_hyphens: true }, wordWrap),
  wordcount: define({}, countWords),
  pprint: define({}, prettyPrint),
};
