/** Iteration, length, indexing and slicing. Undefined is an empty collection. */
import { fail } from "../errors.ts";
import { spend } from "../limits.ts";
import { asInteger } from "./numbers.ts";
import { charactersOf, countCodePoints, sliceCodePoints } from "./strings.ts";
import { asText, join, Markup, type Text } from "./text.ts";
import { type Bare, bare, Dict, Instance, Sequence, Stream, tuple, typeName, type Value } from "./values.ts";

export function isSized(value: Bare): boolean {
  return value === undefined || typeof value === "string" || value instanceof Dict || listedItems(value) !== undefined;
}

export function isIterable(value: Bare): boolean {
  return isSized(value) || value instanceof Stream;
}

function listedItems(value: Bare): Value[] | undefined {
  if (Array.isArray(value)) return value;
  return value instanceof Sequence ? value.items : undefined;
}

/** The items of a list, tuple or range: the collections, other than strings, that take an index. */
export function indexedItems(value: Bare): Value[] | undefined {
  return value instanceof Sequence && value.kind.startsWith("dict") ? undefined : listedItems(value);
}

/** May be the collection's own array, so do not change it. */
export function itemsOf(wrapped: Value): Value[] {
  const value = bare(wrapped);
  if (value === undefined) return [];
  if (typeof value === "string") return charactersOf(asText(wrapped));
  if (value instanceof Stream) return [...value];
  const items = value instanceof Dict ? value.keys() : listedItems(value);
  if (!items) fail(`'${typeName(value)}' object is not iterable`);
  spend(items.length);
  return items;
}

/** As `itemsOf`, but reads a generator no further than the caller does. */
export function iterate(value: Value): Iterable<Value> {
  return value instanceof Stream ? value : itemsOf(value);
}

export function lengthOf(wrapped: Value): number {
  const value = bare(wrapped);
  if (value === undefined) return 0;
  if (typeof value === "string") return countCodePoints(value);
  if (value instanceof Dict) return value.byHash.size;
  if (value instanceof Instance && value.size) return value.size();
  return listedItems(value)?.length ?? fail(`object of type '${typeName(value)}' has no len()`);
}

export function unpack(value: Value, count: number): Value[] {
  const items = itemsOf(value);
  return items.length === count ? items : fail(`expected ${count} values to unpack, got ${items.length}`);
}

export function pairsOf(dict: Dict): Sequence[] {
  return dict.entries().map(tuple);
}

/** Text made from a string is markup if that string was. */
export function likeString(original: Value, text: Text): Value {
  return original instanceof Markup ? new Markup(text) : text;
}

/** Undefined when out of range, or when the value takes no index. */
export function itemAt(wrapped: Value, index: number): Value {
  const value = bare(wrapped);
  if (typeof value !== "string") return indexedItems(value)?.at(index);
  const length = countCodePoints(value);
  const position = index < 0 ? index + length : index;
  if (position < 0 || position >= length) return undefined;
  return likeString(wrapped, sliceCodePoints(asText(wrapped), position, position + 1));
}

/** One end of a slice, clamped to the collection. None stands for `fallback`. */
export function sliceBound(bound: Value, length: number, fallback: number, step = 1): number {
  if (bare(bound) === null) return fallback;
  const index = asInteger(bound);
  const shift = step < 0 ? -1 : 0;
  return index < 0 ? Math.max(index + length, shift) : Math.min(index, length + shift);
}

export function sliceOf(wrapped: Value, start: Value, stop: Value, stride: Value): Value {
  const value = bare(wrapped);
  const items = indexedItems(value);
  if (!items && typeof value !== "string") fail(`'${typeName(value)}' object cannot be sliced`);
  const step = bare(stride) === null ? 1 : asInteger(stride);
  if (step === 0) fail("slice step cannot be zero");
  const length = lengthOf(value);
  const from = sliceBound(start, length, step > 0 ? 0 : length - 1, step);
  const to = sliceBound(stop, length, step > 0 ? length : -1, step);
  function pick<Item>(all: Item[]): Item[] {
    const picked: Item[] = [];
    for (let index = from; step > 0 ? index < to : index > to; index += step) picked.push(all[index]!);
    spend(picked.length);
    return picked;
  }
  if (items) return value instanceof Sequence ? new Sequence(value.kind, pick(items)) : pick(items);
  const text = asText(wrapped);
  return likeString(wrapped, step === 1 ? sliceCodePoints(text, from, to) : join(pick(charactersOf(text))));
}
