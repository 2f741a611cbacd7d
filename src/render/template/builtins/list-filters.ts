import { fail } from "../errors.ts";
import { spend, spendOnObjects } from "../limits.ts";
import { itemAt, itemsOf, iterate, lengthOf, pairsOf, sliceOf } from "../python/collections.ts";
import { compare, equals, sortBy } from "../python/compare.ts";
import { asInteger } from "../python/numbers.ts";
import { BINARY_OPERATORS } from "../python/operators.ts";
import { toText } from "../python/print.ts";
import { split } from "../python/strings.ts";
import { asString, asText, isString, join, plain } from "../python/text.ts";
import { bare, hashOf, isTruthy, Stream, typeName, type Value } from "../python/values.ts";
import { asDict, Group, getItem } from "./access.ts";
import { type Builtin, define, REQUIRED } from "./signature.ts";

type Getter = (item: Value) => Value;

function partsOf(text: Value, separator: string): string[] {
  return split(asString(text), separator, -1).map(plain);
}

/** Follows a path such as `function.name` or `calls.0`. None is the item itself. */
export function getter(attribute: Value, fallback: Value = null): Getter {
  if (bare(attribute) === null) return (item) => item;
  const parts = isString(attribute) ? partsOf(attribute, ".") : undefined;
  const path = parts?.map((part) => (/^\d+$/.test(part) ? Number(part) : part)) ?? [attribute];
  return (item) => {
    spend(path.length);
    let value = item;
    for (const key of path) {
      value = getItem(value, key);
      if (value === undefined && bare(fallback) !== null) value = fallback;
    }
    return value;
  };
}

function keyGetter(attribute: Value, caseSensitive: Value, fallback: Value = null): Getter {
  const get = getter(attribute, fallback);
  if (isTruthy(caseSensitive)) return get;
  return (item) => {
    const key = get(item);
    return isString(key) ? asString(key).toLowerCase() : key;
  };
}

/** A filter whose work waits until its result is read. */
function lazy(generate: (self: Value, ...args: Value[]) => Iterator<Value>): (self: Value, ...args: Value[]) => Value {
  return (self, ...args) => new Stream(generate(self, ...args));
}

function sort(self: Value, reverse: Value, caseSensitive: Value, attribute: Value): Value {
  const attributes = isString(attribute) ? partsOf(attribute, ",") : [attribute];
  spendOnObjects(3 * attributes.length);
  const getters = attributes.map((path) => keyGetter(path, caseSensitive));
  return sortBy(itemsOf(self), (item) => getters.map((get) => get(item)), isTruthy(reverse));
}

function dictSort(self: Value, caseSensitive: Value, by: Value, reverse: Value): Value {
  const position = ["key", "value"].indexOf(asString(by));
  if (position < 0) fail('You can only sort by either "key" or "value"');
  return sortBy(pairsOf(asDict(self)), keyGetter(position, caseSensitive), isTruthy(reverse));
}

function groupBy(self: Value, attribute: Value, fallback: Value, caseSensitive: Value): Value {
  const keyOf = keyGetter(attribute, caseSensitive, fallback);
  const groups: Value[][] = [];
  for (const item of sortBy(itemsOf(self), keyOf)) {
    const last = groups.at(-1);
    if (last && equals(keyOf(last[0]), keyOf(item))) last.push(item);
    else groups.push([item]);
  }
  return groups.map((items) => new Group("tuple", [getter(attribute, fallback)(items[0]), items]));
}

function extreme(sign: number): Builtin {
  return define({ case_sensitive: false, attribute: null }, (self, caseSensitive, attribute) => {
    const keyOf = keyGetter(attribute, caseSensitive);
    const items = itemsOf(self);
    if (items.length === 0) return undefined;
    return items.reduce((best, item) => (sign * compare(keyOf(item), keyOf(best)) > 0 ? item : best));
  });
}

function sum(self: Value, attribute: Value, start: Value): Value {
  if (isString(start)) fail("sum cannot add strings; use join");
  return itemsOf(self).map(getter(attribute)).reduce<Value>(BINARY_OPERATORS["+"], start);
}

function first(self: Value): Value {
  if (isString(self)) return itemAt(asText(self), 0);
  if (Array.isArray(bare(self))) return itemAt(self, 0);
  return iterate(self)[Symbol.iterator]().next().value;
}

function last(self: Value): Value {
  if (self instanceof Stream) fail(`'${typeName(self)}' object is not reversible`);
  return isString(self) || Array.isArray(bare(self)) ? itemAt(self, -1) : itemsOf(self).at(-1);
}

function reverse(self: Value): Value {
  if (isString(self)) return sliceOf(self, null, null, -1);
  const items = itemsOf(self).toReversed();
  return self instanceof Stream ? items : new Stream(items.values());
}

function* items(self: Value): Generator<Value> {
  if (self !== undefined) yield* pairsOf(asDict(self));
}

function* unique(self: Value, caseSensitive: Value, attribute: Value): Generator<Value> {
  const keyOf = keyGetter(attribute, caseSensitive);
  const seen = new Set<unknown>();
  for (const item of iterate(self)) {
    spendOnObjects(1);
    const hash = hashOf(keyOf(item));
    if (seen.has(hash)) continue;
    seen.add(hash);
    yield item;
  }
}

function* batch(self: Value, count: Value, filler: Value): Generator<Value> {
  const size = asInteger(count);
  let row: Value[] = [];
  for (const item of iterate(self)) {
    if (row.length === size) {
      spendOnObjects(3);
      yield row;
      row = [];
    }
    row.push(item);
  }
  if (row.length === 0) return;
  for (; bare(filler) !== null && row.length < size; spendOnObjects(1)) row.push(filler);
  yield row;
}

function* columns(self: Value, slices: Value, filler: Value): Generator<Value> {
  const all = itemsOf(self);
  const count = asInteger(slices) || fail("division by zero");
  const longer = all.length % count;
  let start = 0;
  for (let index = 0; index < count; index++) {
    spendOnObjects(1);
    const column = all.slice(start, start + Math.floor(all.length / count) + (index < longer ? 1 : 0));
    start += column.length;
    yield bare(filler) !== null && index >= longer ? [...column, filler] : column;
  }
}

const length = define({}, lengthOf);

export const LIST_FILTERS: Record<string, Builtin> = {
  length,
  count: length,
  list: define({}, itemsOf),
  first: define({}, first),
  last: define({}, last),
  reverse: define({}, reverse),
  items: define({}, lazy(items)),
  join: define({ d: "", attribute: null }, (self, separator, attribute) =>
    join(itemsOf(self).map(getter(attribute)).map(toText), toText(separator)),
  ),
  sort: define({ reverse: false, case_sensitive: false, attribute: null }, sort),
  dictsort: define({ case_sensitive: false, by: "key", reverse: false }, dictSort),
  groupby: define({ attribute: REQUIRED, default: null, case_sensitive: false }, groupBy),
  unique: define({ case_sensitive: false, attribute: null }, lazy(unique)),
  min: extreme(-1),
  max: extreme(1),
  sum: define({ attribute: null, start: 0 }, sum),
  batch: define({ linecount: REQUIRED, fill_with: null }, lazy(batch)),
  slice: define({ slices: REQUIRED, fill_with: null }, lazy(columns)),
  random: define({}, (self) => itemsOf(self)[Math.floor(Math.random() * lengthOf(self))]),
};
