import { fail } from "../errors.ts";
import { spend, spendOnText } from "../limits.ts";
import { itemsOf, iterate } from "./collections.ts";
import { isNumeric, type Numeric } from "./numbers.ts";
import { find } from "./search.ts";
import { compareStrings } from "./strings.ts";
import { asString } from "./text.ts";
import { bare, Dict, hashOf, isTuple, Sequence, typeName, type Value } from "./values.ts";

export function equals(wrappedLeft: Value, wrappedRight: Value): boolean {
  const left = bare(wrappedLeft);
  const right = bare(wrappedRight);
  if (typeof left === "string") {
    if (typeof right === "string" && right.length > 64) spendOnText(right);
    return left === right;
  }
  if (left === right) return true;
  if (isNumeric(left)) return isNumeric(right) && compareNumbers(left, right) === 0;
  if (Array.isArray(left)) return Array.isArray(right) && equalItems(left, right);
  if (left instanceof Dict) return right instanceof Dict && equalDicts(left, right);
  if (!(left instanceof Sequence && right instanceof Sequence) || left.kind !== right.kind) return false;
  if (left.kind === "tuple" || left.kind === "range") return equalItems(left.items, right.items);
  if (left.kind === "dict_values" || left.items.length !== right.items.length) return false;
  return left.items.every((item) => contains(right, item));
}

function equalItems(left: Value[], right: Value[]): boolean {
  if (left.length !== right.length) return false;
  spend(left.length);
  return left.every((item, index) => equals(item, right[index]));
}

function equalDicts({ byHash: left }: Dict, { byHash: right }: Dict): boolean {
  if (left.size !== right.size) return false;
  for (const [hash, value] of left) {
    spendOnText(typeof hash === "string" ? hash : "");
    if (!equals(value, right.get(hash)) || !right.has(hash)) return false;
  }
  return true;
}

function compareNumbers(left: Numeric, right: Numeric): number {
  const x = typeof left === "bigint" ? left : Number(left);
  const y = typeof right === "bigint" ? right : Number(right);
  if (x < y) return -1;
  if (x > y) return 1;
  return x >= y ? 0 : Number.NaN;
}

/** Negative, zero or positive; NaN when a NaN is compared. */
export function compare(wrappedLeft: Value, wrappedRight: Value): number {
  const left = bare(wrappedLeft);
  const right = bare(wrappedRight);
  if (isNumeric(left) && isNumeric(right)) return compareNumbers(left, right);
  if (typeof left === "string" && typeof right === "string") return compareStrings(left, right);
  if (Array.isArray(left) && Array.isArray(right)) return compareItems(left, right);
  if (isTuple(left) && isTuple(right)) return compareItems(left.items, right.items);
  return fail(`'${typeName(left)}' and '${typeName(right)}' cannot be ordered`);
}

function compareItems(left: Value[], right: Value[]): number {
  for (let index = 0; index < left.length && index < right.length; index++) {
    spend(1);
    if (!equals(left[index], right[index])) return compare(left[index], right[index]);
  }
  return left.length - right.length;
}

export function contains(wrapped: Value, item: Value): boolean {
  const container = bare(wrapped);
  if (container instanceof Dict) return container.has(item);
  if (typeof container === "string") {
    spendOnText(container);
    return find(container, asString(item)) >= 0;
  }
  if (container instanceof Sequence && container.kind === "dict_keys") {
    return itemsOf(container).map(hashOf).includes(hashOf(item));
  }
  for (const candidate of iterate(container)) if (equals(candidate, item)) return true;
  return false;
}

export function sortBy<Item>(items: Item[], keyOf: (item: Item) => Value, reverse = false): Item[] {
  spend(items.length * Math.ceil(Math.log2(items.length + 1)));
  const keyed = items.map((item) => ({ item, key: keyOf(item) }));
  keyed.sort((a, b) => (reverse ? compare(b.key, a.key) : compare(a.key, b.key)));
  return keyed.map(({ item }) => item);
}
