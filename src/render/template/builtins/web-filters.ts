/** The filters for HTML and URLs. */
import { fail } from "../errors.ts";
import { spend } from "../limits.ts";
import { isIterable, itemsOf, unpack } from "../python/collections.ts";
import { toEscapedText, toText } from "../python/print.ts";
import { split } from "../python/strings.ts";
import {
  asText,
  concat,
  escapeHtml,
  join,
  Markup,
  plain,
  replaceEach,
  slice,
  type Text,
  transform,
} from "../python/text.ts";
import { bare, Dict, isTruthy, type Value } from "../python/values.ts";
import { asDict } from "./access.ts";
import { type Builtin, define } from "./signature.ts";

const ENTITIES = new Map(Object.entries({ amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\xa0" }));

function removeBetween(text: Text, open: string, close: string): Text {
  const value = plain(text);
  let kept: Text = "";
  let offset = 0;
  for (;;) {
    const start = value.indexOf(open, offset);
    const end = start < 0 ? -1 : value.indexOf(close, start);
    if (end < 0) return concat(kept, slice(text, offset));
    spend(1);
    kept = concat(kept, slice(text, offset, start));
    offset = end + close.length;
  }
}

function readEntity(_: string, name: string): string {
  if (name.startsWith("#")) return String.fromCodePoint(Number(`0${name.slice(1)}`));
  return ENTITIES.get(name) ?? fail(`striptags does not know the entity &${name};`);
}

function stripTags(self: Value): Text {
  const words = split(removeBetween(removeBetween(toText(self), "<!--", "-->"), "<", ">"), undefined, -1);
  return transform(join(words, " "), (text) => replaceEach(text, /&(#\d+|#x[\da-f]+|[a-z][a-z\d]*);/gi, readEntity));
}

function percentEncode(value: Value, inQuery: boolean): Text {
  return transform(toText(value), (text) => {
    spend(text.length);
    const encoded = replaceEach(
      encodeURIComponent(text),
      /[!'()*]/g,
      (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`,
    );
    return inQuery ? encoded.replaceAll("%20", "+") : encoded.replaceAll("%2F", "/");
  });
}

function urlEncode(self: Value): Text {
  const value = bare(self);
  if (typeof value === "string" || !isIterable(value)) return percentEncode(self, false);
  const pairs = value instanceof Dict ? value.entries() : itemsOf(value).map((pair) => unpack(pair, 2));
  const fields = pairs.map(([key, item]) => join([percentEncode(key, true), percentEncode(item, true)], "="));
  return join(fields, "&");
}

function xmlAttributes(self: Value, leadingSpace: Value): Text {
  const attributes: Text[] = [];
  for (const [key, value] of asDict(self).entries()) {
    if (value === undefined || bare(value) === null) continue;
    if (/[\t-\r />=]/.test(plain(asText(key)))) fail("invalid character in an attribute name");
    attributes.push(join([toEscapedText(key), '="', toEscapedText(value), '"']));
  }
  return concat(isTruthy(leadingSpace) && attributes.length > 0 ? " " : "", join(attributes, " "));
}

const escapeFilter = define({}, (self) => new Markup(toEscapedText(self)));

export const WEB_FILTERS: Record<string, Builtin> = {
  striptags: define({}, stripTags),
  safe: define({}, (self) => new Markup(toText(self))),
  escape: escapeFilter,
  e: escapeFilter,
  forceescape: define({}, (self) => new Markup(escapeHtml(toText(self)))),
  urlencode: define({}, urlEncode),
  xmlattr: define({ autospace: true }, xmlAttributes),
};
