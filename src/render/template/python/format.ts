/** `%` and `str.format`. The pattern and each field keep their own origin. */
import { fail } from "../errors.ts";
import { checkTextLength, spend, spendOnText } from "../limits.ts";
import { indexedItems } from "./collections.ts";
import { formatNumber } from "./format-number.ts";
import { asInteger, asNumeric, integer, isInteger, isNumeric, toBigInt } from "./numbers.ts";
import { asciiRepr, repr, toEscapedText, toText } from "./print.ts";
import { countCodePoints, pad, sliceCodePoints } from "./strings.ts";
import { asText, blur, concat, isString, join, Markup, plain, slice, type Text } from "./text.ts";
import { bare, Dict, isTuple, type Keywords, typeName, type Value } from "./values.ts";

const PERCENT_FIELD = /%(?:\(([^()]*)\))?([-+ #0]*)(\*|\d+)?(?:\.(\*|\d*))?[hlL]?(.?)/gs;
const BRACE_FIELD = /\{\{|\}\}|\{([^{}!:]*)(?:!(.))?(?::((?:[^{}]|\{[^{}]*\})*))?\}|[{}]/gs;
const SPECIFICATION = /^(?:(.)?([<>=^]))?([-+ ])?(#)?(0)?(\d+)?([,_])?(?:\.(\d+))?([a-zA-Z%])?$/su;
const CONVERSIONS: Record<string, (value: Value) => Text> = { s: toText, r: repr, a: asciiRepr };

function substitute(pattern: Text, fields: RegExp, fill: (match: RegExpExecArray) => Text): Text {
  spendOnText(plain(pattern));
  let result: Text = "";
  let start = 0;
  for (const match of plain(pattern).matchAll(fields)) {
    spend(10);
    const filled = fill(match);
    result = concat(result, slice(pattern, start, match.index));
    start = match.index + match[0].length;
    result = concat(result, blur(filled, slice(pattern, match.index, start)));
  }
  return concat(result, slice(pattern, start));
}

function characterOf(value: Value): Text {
  if (isString(value) && countCodePoints(plain(asText(value))) === 1) return asText(value);
  return blur(String.fromCodePoint(asInteger(value)), value);
}

function escapeIfText(value: Value): Value {
  return isNumeric(bare(value)) ? value : toEscapedText(value);
}

export function formatPercent(pattern: Value, operand: Value): Value {
  const given = bare(operand);
  const values = isTuple(given) ? given.items : [operand];
  let used = 0;
  function next(): Value {
    return used < values.length ? values[used++] : fail("not enough arguments for format string");
  }
  function named(key: string): Value {
    if (!(given instanceof Dict)) fail("format requires a mapping");
    return given.has(key) ? given.get(key) : fail(`the format's key '${key}' is missing`);
  }
  const result = substitute(asText(pattern), PERCENT_FIELD, ([field, key, flags, width, precision, type]) => {
    if (field === "%%") return "%";
    const size = width === "*" ? asInteger(next()) : Number(width ?? 0);
    const places = precision === "*" ? asInteger(next()) : precision === undefined ? undefined : Number(precision);
    const value = key === undefined ? next() : named(key);
    const toLeft = size < 0 || flags!.includes("-");
    const zeroFill = flags!.includes("0") && !toLeft ? size : 0;
    checkTextLength(Math.max(size, places ?? 0));
    const text = percentField(pattern instanceof Markup ? escapeIfText(value) : value, type!, flags!, places, zeroFill);
    return pad(text, Math.abs(size), " ", toLeft ? "<" : ">");
  });
  const isMapping = given === undefined || given instanceof Dict || (indexedItems(given) && !isTuple(given));
  if (used < values.length && !isMapping) fail("not all arguments converted during string formatting");
  return pattern instanceof Markup ? new Markup(result) : result;
}

function percentField(
  value: Value,
  code: string,
  flags: string,
  precision: number | undefined,
  zeroFill: number,
): Text {
  const text = CONVERSIONS[code]?.(value);
  if (text !== undefined) return precision === undefined ? text : sliceCodePoints(text, 0, precision);
  if (code === "c") return characterOf(value);
  if (!/^[diuoxXeEfFgG]$/.test(code)) fail(`unsupported format character '${code}'`);
  const type = "diu".includes(code) ? "d" : code;
  const number = type === "d" ? integer(toBigInt(asNumeric(value))) : asNumeric(value);
  const plus = flags.includes("+") ? "+" : flags.includes(" ") ? " " : "";
  const format = { type, precision, alternate: flags.includes("#"), plus, grouping: "", zeroFill };
  return blur(formatNumber(number, format).join(""), value);
}

/** How `{0.name}` and `{0[key]}` reach into an argument. */
interface Lookups {
  attribute(value: Value, name: string): Value;
  item(value: Value, key: Value): Value;
}

export function formatBraces(pattern: Value, args: Value[], keywords: Keywords, lookups: Lookups): Text {
  let automatic = 0;
  let isManual = false;
  function resolve(field: string): Value {
    const head = /^[^.[]*/.exec(field)![0];
    let value: Value;
    if (/^\d*$/.test(head)) {
      isManual ||= head !== "";
      const index = head === "" ? automatic++ : Number(head);
      if (isManual && automatic > 0) fail("a format cannot mix automatic and manual field numbers");
      value = index < args.length ? args[index] : fail(`the format's argument ${index} is missing`);
    } else value = keywords?.has(head) ? keywords.get(head) : fail(`the format's key '${head}' is missing`);
    for (const [, name, key] of field.slice(head.length).matchAll(/\.([^.[]+)|\[([^\]]+)\]/gy)) {
      spend(10);
      value = name ? lookups.attribute(value, name) : lookups.item(value, /^\d+$/.test(key!) ? Number(key) : key);
    }
    return value;
  }
  function fill({ 0: whole, 1: field, 2: conversion, 3: specification }: RegExpExecArray): Text {
    if (whole === "{{" || whole === "}}") return whole[0]!;
    if (field === undefined) fail(`single '${whole}' in a format string`);
    let value = resolve(field);
    if (conversion) value = CONVERSIONS[conversion]?.(value) ?? fail(`unknown conversion '${conversion}'`);
    if (pattern instanceof Markup) value = escapeIfText(value);
    const expanded = substitute(specification ?? "", BRACE_FIELD, fill);
    return blur(formatValue(value, plain(expanded)), expanded);
  }
  return substitute(asText(pattern), BRACE_FIELD, fill);
}

function formatValue(wrapped: Value, specification: string): Text {
  if (specification === "") return toText(wrapped);
  const value = bare(wrapped);
  const parts = SPECIFICATION.exec(specification) ?? fail(`invalid format specifier '${specification}'`);
  const [, filler, alignment, sign, alternate, zero, size, grouping = "", places, type = ""] = parts;
  const width = Number(size ?? 0);
  const precision = places === undefined ? undefined : Number(places);
  const fill = filler ?? zero ?? " ";
  checkTextLength(width);
  if (typeof value === "string" && /^s?$/.test(type) && !sign && !grouping && alignment !== "=") {
    return pad(sliceCodePoints(asText(wrapped), 0, precision ?? value.length), width, fill, alignment ?? "<");
  }
  if (!isNumeric(value) || (isInteger(value) && places && !/[efg%]/i.test(type))) {
    fail(`format '${specification}' does not apply to '${typeName(value)}'`);
  }
  if (type === "c") return pad(characterOf(wrapped), width, fill, alignment ?? ">");
  const align = alignment ?? (zero ? "=" : ">");
  const zeroFill = align === "=" && fill === "0" ? width : 0;
  const plus = sign === "-" ? "" : (sign ?? "");
  const [prefix, digits] = formatNumber(value, { type, precision, alternate: !!alternate, plus, grouping, zeroFill });
  if (align !== "=") return blur(pad(prefix + digits, width, fill, align), wrapped);
  return blur(join([prefix, pad(digits, width - prefix.length, fill, ">")]), wrapped);
}
