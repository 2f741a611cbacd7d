/** `str` and `repr`. */
import { spend, spendOnInteger, spendOnText } from "../limits.ts";
import { floatRepr, isInteger, isNumeric } from "./numbers.ts";
import { asString, asText, blur, escapeHtml, join, Markup, plain, replaceEach, type Text, transform } from "./text.ts";
import { bare, Dict, Namespace, Sequence, Sourced, typeName, type Value } from "./values.ts";

const NEEDS_ESCAPE = /[\\']|(?! )[\p{C}\p{Z}]/gu;
const SHORT_ESCAPES: Record<string, string> = { "\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t" };

export function toText(value: Value): Text {
  if (typeof value === "string") return value;
  if (value === undefined) return "";
  return typeof bare(value) === "string" ? asText(value) : repr(value);
}

export function toPlainString(value: Value): string {
  return asString(toText(value));
}

/** The value as it appears inside markup. */
export function toEscapedText(value: Value): Text {
  return value instanceof Markup ? value.text : escapeHtml(toText(value));
}

export function repr(wrapped: Value): Text {
  spend(1);
  if (wrapped instanceof Sourced) return blur(repr(wrapped.value), wrapped);
  if (wrapped instanceof Markup) return join(["Markup(", quote(wrapped.text), ")"]);
  const value = bare(wrapped);
  if (typeof value === "string") return quote(asText(wrapped));
  if (value === undefined) return "Undefined";
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value === "bigint") spendOnInteger(value);
  if (isNumeric(value)) return isInteger(value) ? String(value) : floatRepr(Number(value));
  if (Array.isArray(value)) return enclose("[", value.map(repr), "]");
  if (value instanceof Sequence) return reprSequence(value);
  if (value instanceof Namespace) return join(["<Namespace ", repr(value.attributes), ">"]);
  if (!(value instanceof Dict)) return `<${typeName(value)} object>`;
  const entries = value.entries().map((entry) => join(entry.map(repr), ": "));
  return enclose("{", entries, "}");
}

function reprSequence({ kind, items, spelling }: Sequence): Text {
  if (spelling) return spelling;
  if (kind === "tuple") return enclose("(", items.map(repr), items.length === 1 ? ",)" : ")");
  return enclose(`${kind}([`, items.map(repr), "])");
}

function enclose(open: string, items: Text[], close: string): Text {
  return join([open, join(items, ", "), close]);
}

function quote(text: Text): Text {
  spendOnText(plain(text));
  const mark = plain(text).includes("'") && !plain(text).includes('"') ? '"' : "'";
  function escapeCharacter(character: string): string {
    if (character === "'" && mark === '"') return character;
    return SHORT_ESCAPES[character] ?? hexEscape(character);
  }
  return join([mark, transform(text, (piece) => replaceEach(piece, NEEDS_ESCAPE, escapeCharacter)), mark]);
}

export function hexEscape(character: string): string {
  const hex = character.codePointAt(0)!.toString(16);
  if (hex.length <= 2) return `\\x${hex.padStart(2, "0")}`;
  return hex.length <= 4 ? `\\u${hex.padStart(4, "0")}` : `\\U${hex.padStart(8, "0")}`;
}

/** Python's `ascii`. */
export function asciiRepr(value: Value): Text {
  return transform(repr(value), (piece) => replaceEach(piece, /\P{ASCII}/gu, hexEscape));
}
