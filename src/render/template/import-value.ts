/** Copies the caller's data into Python's values, so that a template never holds a JavaScript object. */
import { TemplateError } from "./errors.ts";
import { MAX_NESTING } from "./limits.ts";
import { orderedKeys } from "./parse-json.ts";
import { type Bare, bare, Dict, type Source, Sourced, type Value, WholeFloat } from "./python/values.ts";

/** From here on `JSON.stringify` writes an exponent, which Python reads as a float. */
const LARGEST_PLAIN_INTEGER = 1e21;

/** With a source, every part of the value is marked as coming from it. */
export function importValue(input: unknown, source?: Source, depth = 0): Value {
  const value = typeof input === "string" ? input : convert(input, source, depth);
  return source === undefined ? value : new Sourced(value, source);
}

/** Marks all of a message but its role, which templates build control tokens from. */
export function importMessage(input: unknown, index: number): Value {
  const message = importValue(input, index, 1);
  const fields = bare(message);
  if (!(fields instanceof Dict)) return message;
  const role = bare(fields.get("role"));
  if (typeof role === "string") fields.set("role", role);
  return message;
}

function convert(input: unknown, source: Source | undefined, depth: number): Bare {
  if (input === null || input === undefined) return null;
  if (typeof input === "boolean" || input instanceof WholeFloat) return input;
  if (typeof input === "bigint") return Number.isSafeInteger(Number(input)) ? Number(input) : input;
  if (typeof input === "number") {
    if (Number.isSafeInteger(input)) return input + 0;
    return Number.isInteger(input) && Math.abs(input) < LARGEST_PLAIN_INTEGER ? BigInt(input) : input;
  }
  if (typeof input !== "object") throw new TemplateError(`A chat template's input cannot hold a ${typeof input}.`);
  // Data that `parseJson` accepts still fits as the arguments of a call in a message.
  if (depth > MAX_NESTING + 10) {
    throw new TemplateError(`A chat template's input nests more than ${MAX_NESTING} deep, or contains itself.`);
  }
  if (Array.isArray(input)) return Array.from(input, (item) => importValue(item, source, depth + 1));
  const dict = new Dict(source);
  if (input instanceof Map) {
    for (const [key, item] of input)
      dict.set(importValue(key, undefined, depth + 1), importValue(item, source, depth + 1));
    return dict;
  }
  if ("toJSON" in input && typeof input.toJSON === "function")
    return bare(importValue(input.toJSON(), source, depth + 1));
  for (const key of orderedKeys(input)) {
    const item = (input as Record<string, unknown>)[key];
    if (item !== undefined) dict.byHash.set(key, importValue(item, source, depth + 1));
  }
  return dict;
}
