/** Python's `json.dumps`. */
import { fail } from "../errors.ts";
import { spend, spendOnInteger, spendOnText } from "../limits.ts";
import { sortBy } from "./compare.ts";
import { floatRepr, isInteger, isNumeric } from "./numbers.ts";
import { asText, blur, concat, isString, join, plain, replaceEach, type Text, transform } from "./text.ts";
import { type Bare, bare, Dict, isTuple, Sourced, typeName, type Value } from "./values.ts";

interface JsonStyle {
  asciiOnly: boolean;
  sortKeys: boolean;
  /** Absent for a single line. */
  indent: Text | undefined;
  comma: Text;
  colon: Text;
}

const MAY_NEED_ESCAPE = /[^ !#-[\]-\ud7ff\ue000-\uffff]/;

export function dumpJson(value: Value, style: JsonStyle): Text {
  return dump(value, style, style.indent === undefined ? "" : "\n", true);
}

/** Inside a value that has one source, `tracing` is off: the whole of its JSON is marked at once. */
function dump(wrapped: Value, style: JsonStyle, newline: Text, tracing: boolean): Text {
  if (tracing && wrapped instanceof Sourced) return blur(dump(wrapped.value, style, newline, false), wrapped);
  const value = bare(wrapped);
  if (typeof value === "string") return dumpString(tracing ? asText(wrapped) : value, style);
  spend(1);
  const inner = style.indent === undefined ? newline : concat(newline, style.indent);
  let body: Text | undefined;
  if (value instanceof Dict) {
    const entries = value.entries();
    for (const [key, item] of style.sortKeys ? sortBy(entries, ([key]) => key) : entries) {
      const name = isString(key) ? key : blur(dumpScalar(bare(key)), key);
      const label = concat(dump(name, style, inner, tracing), style.colon);
      body = append(body, concat(label, dump(item, style, inner, tracing)), style, inner);
    }
    return body === undefined ? "{}" : concat(concat("{", body), concat(newline, "}"));
  }
  const items = isTuple(value) ? value.items : value;
  if (!Array.isArray(items)) return dumpScalar(value);
  for (const item of items) body = append(body, dump(item, style, inner, tracing), style, inner);
  return body === undefined ? "[]" : concat(concat("[", body), concat(newline, "]"));
}

function append(body: Text | undefined, member: Text, { comma }: JsonStyle, newline: Text): Text {
  return concat(body === undefined ? newline : concat(body, concat(comma, newline)), member);
}

function dumpScalar(value: Bare): string {
  if (typeof value === "bigint") spendOnInteger(value);
  if (value === null || isInteger(value)) return String(value);
  if (!isNumeric(value)) fail(`Object of type ${typeName(value)} is not JSON serializable`);
  return Number.isFinite(Number(value)) ? floatRepr(Number(value)) : String(value);
}

function dumpString(text: Text, { asciiOnly }: JsonStyle): Text {
  spendOnText(plain(text));
  if (typeof text === "string" && !MAY_NEED_ESCAPE.test(text) && !asciiOnly) return `"${text}"`;
  const escaped = transform(text, (piece) => {
    const inside = quote(piece).slice(1, -1);
    return asciiOnly ? replaceEach(inside, /[^ -~]/g, unicodeEscape) : inside;
  });
  return join(['"', escaped, '"']);
}

/** As `JSON.stringify`, except that Python leaves a lone surrogate as it is. */
function quote(text: string): string {
  if (text.isWellFormed()) return JSON.stringify(text);
  return `"${replaceEach(text, /[^\ud800-\udfff]+/g, (run) => JSON.stringify(run).slice(1, -1))}"`;
}

function unicodeEscape(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
}
