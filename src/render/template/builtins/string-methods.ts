import { fail } from "../errors.ts";
import { checkTextLength, spend } from "../limits.ts";
import { itemsOf, likeString, sliceBound } from "../python/collections.ts";
import { asInteger } from "../python/numbers.ts";
import { toEscapedText } from "../python/print.ts";
import { find, findLast } from "../python/search.ts";
import {
  capitalize,
  countCodePoints,
  occurrences,
  pad,
  replace,
  SPACES,
  sliceCodePoints,
  split,
  splitLines,
  strip,
} from "../python/strings.ts";
import {
  asString,
  asText,
  concat,
  join,
  Markup,
  plain,
  replaceEach,
  slice,
  type Text,
  transform,
} from "../python/text.ts";
import { bare, isTruthy, isTuple, tuple, type Value } from "../python/values.ts";
import { type Builtin, define, optional, REQUIRED, table } from "./signature.ts";

function changeCase(change: (text: string) => string): Builtin {
  return define({}, (self) => likeString(self, transform(asText(self), change)));
}

function matches(pattern: RegExp): Builtin {
  return define({}, (self) => pattern.test(asString(self)));
}

function hasOnlyCase(wanted: RegExp, unwanted: RegExp): Builtin {
  return define({}, (self) => wanted.test(asString(self)) && !unwanted.test(asString(self)));
}

function title(text: string): string {
  return replaceEach(text, /\p{Cased}+/gu, capitalize);
}

function swapCase(letter: string): string {
  return letter === letter.toLowerCase() ? letter.toUpperCase() : letter.toLowerCase();
}

/** Text that is put into markup gets escaped. */
function inserted(self: Value, value: Value): Text {
  return self instanceof Markup ? toEscapedText(value) : asText(value);
}

function likeStrings(self: Value, parts: Text[]): Value[] {
  return self instanceof Markup ? parts.map((part) => new Markup(part)) : parts;
}

function stripper(sides: "left" | "right" | "both"): Builtin {
  return define({ chars: null }, (self, chars) =>
    likeString(self, strip(asText(self), sides, optional(chars, asString))),
  );
}

function splitter(fromRight: boolean): Builtin {
  return define({ sep: null, maxsplit: -1 }, (self, separator, limit) =>
    likeStrings(self, split(asText(self), optional(separator, asString), asInteger(limit), fromRight)),
  );
}

function partitioner(fromRight: boolean): Builtin {
  return define({ sep: REQUIRED }, (self, separator) => {
    const text = asText(self);
    const [head, tail] = split(text, asString(separator), 1, fromRight) as [Text, Text?];
    if (tail === undefined) return tuple(likeStrings(self, fromRight ? ["", "", head] : [head, "", ""]));
    const middle = slice(text, plain(head).length, plain(text).length - plain(tail).length);
    return tuple(likeStrings(self, [head, middle, tail]));
  });
}

function padder(align: string): Builtin {
  return define({ width: REQUIRED, fillchar: " " }, (self, width, fill) => {
    if (countCodePoints(asString(fill)) !== 1) fail("the fill character must be exactly one character long");
    return likeString(self, pad(asText(self), asInteger(width), asText(fill), align));
  });
}

/** A method that looks in `self[start:end]`. The window is absent when it would start past its own end. */
function searcher(search: (window: string | undefined, wanted: Value, offset: number) => Value): Builtin {
  return define({ sub: REQUIRED, start: null, end: null }, (self, wanted, start, end) => {
    const text = asString(self);
    if (start === null && end === null) return search(text, wanted, 0);
    const length = countCodePoints(text);
    const from = sliceBound(start, length, 0);
    const to = sliceBound(end, length, length);
    const isVoid = from > to || (optional(start, asInteger) ?? 0) > length;
    return search(isVoid ? undefined : plain(sliceCodePoints(text, from, to)), wanted, from);
  });
}

function finder(search: typeof find, mustFind: boolean): Builtin {
  return searcher((window, wanted, offset) => {
    const found = window === undefined ? -1 : search(window, asString(wanted));
    if (found >= 0) return offset + countCodePoints(window!.slice(0, found));
    return mustFind ? fail("substring not found") : -1;
  });
}

function affixTest(method: "startsWith" | "endsWith"): Builtin {
  return searcher((window, wanted) =>
    (isTuple(bare(wanted)) ? itemsOf(wanted) : [wanted]).some((affix) => window?.[method](asString(affix))),
  );
}

function expandTabs(text: string, size: number): string {
  spend(2 * text.length);
  let expanded = "";
  let column = 0;
  for (const character of text) {
    const width = character !== "\t" ? 1 : size > 0 ? size - (column % size) : 0;
    checkTextLength(expanded.length + width);
    expanded += character === "\t" ? " ".repeat(width) : character;
    column = character === "\n" || character === "\r" ? 0 : column + width;
  }
  return expanded;
}

export const STRING_METHODS = table({
  lower: changeCase((text) => text.toLowerCase()),
  upper: changeCase((text) => text.toUpperCase()),
  casefold: changeCase((text) => text.toUpperCase().toLowerCase().replaceAll("ς", "σ")),
  capitalize: changeCase(capitalize),
  title: changeCase(title),
  swapcase: changeCase((text) => replaceEach(text, /\p{Cased}/gu, swapCase)),
  strip: stripper("both"),
  lstrip: stripper("left"),
  rstrip: stripper("right"),
  split: splitter(false),
  rsplit: splitter(true),
  splitlines: define({ keepends: false }, (self, keep) => likeStrings(self, splitLines(asText(self), isTruthy(keep)))),
  partition: partitioner(false),
  rpartition: partitioner(true),
  ljust: padder("<"),
  rjust: padder(">"),
  center: padder("center"),
  zfill: define({ width: REQUIRED }, (self, width) => {
    const text = asText(self);
    const sign = /^[-+]/.test(plain(text)) ? 1 : 0;
    return likeString(self, concat(slice(text, 0, sign), pad(slice(text, sign), asInteger(width) - sign, "0", ">")));
  }),
  expandtabs: define({ tabsize: 8 }, (self, size) =>
    likeString(
      self,
      transform(asText(self), (text) => expandTabs(text, asInteger(size))),
    ),
  ),
  find: finder(find, false),
  rfind: finder(findLast, false),
  index: finder(find, true),
  rindex: finder(findLast, true),
  count: searcher((window, wanted) => (window === undefined ? 0 : occurrences(window, asString(wanted), -1).length)),
  startswith: affixTest("startsWith"),
  endswith: affixTest("endsWith"),
  removeprefix: define({ prefix: REQUIRED }, (self, prefix) =>
    asString(self).startsWith(asString(prefix)) ? likeString(self, slice(asText(self), asString(prefix).length)) : self,
  ),
  removesuffix: define({ suffix: REQUIRED }, (self, suffix) => {
    const kept = asString(self).length - asString(suffix).length;
    return asString(self).endsWith(asString(suffix)) ? likeString(self, slice(asText(self), 0, kept)) : self;
  }),
  replace: define({ old: REQUIRED, new: REQUIRED, count: -1 }, (self, old, replacement, limit) =>
    likeString(self, replace(asText(self), asString(old), inserted(self, replacement), asInteger(limit))),
  ),
  join: define({ iterable: REQUIRED }, (self, items) => {
    const parts = itemsOf(items).map((item) => inserted(self, item));
    return likeString(self, join(parts, asText(self)));
  }),
  isalnum: matches(/^[\p{L}\p{N}]+$/u),
  isalpha: matches(/^\p{L}+$/u),
  isascii: matches(/^\p{ASCII}*$/u),
  isdecimal: matches(/^\p{Nd}+$/u),
  isdigit: matches(/^[\p{Nd}²³¹⁰⁴-⁹₀-₉①-⑨]+$/u),
  isnumeric: matches(/^[\p{N}零一二三四五六七八九十百千万億]+$/u),
  isidentifier: matches(/^[\p{XID_Start}_]\p{XID_Continue}*$/u),
  isprintable: matches(/^(?: |[^\p{C}\p{Z}])*$/u),
  isspace: matches(new RegExp(`^[${SPACES}]+$`)),
  islower: hasOnlyCase(/\p{Lowercase}/u, /[\p{Uppercase}\p{Lt}]/u),
  isupper: hasOnlyCase(/\p{Uppercase}/u, /[\p{Lowercase}\p{Lt}]/u),
  istitle: define({}, (self) => /\p{Cased}/u.test(asString(self)) && title(asString(self)) === asString(self)),
});
