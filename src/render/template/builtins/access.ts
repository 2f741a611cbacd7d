/** `a.b` and `a[b]` under Jinja's immutable sandbox. Only the tables here are reachable, never a JavaScript property. */
import { fail } from "../errors.ts";
import { spendOnText } from "../limits.ts";
import { itemAt, itemsOf, likeString, pairsOf } from "../python/collections.ts";
import { equals } from "../python/compare.ts";
import { formatBraces } from "../python/format.ts";
import { isInteger } from "../python/numbers.ts";
import {
  type Bare,
  bare,
  Callable,
  Dict,
  Instance,
  isHashable,
  isTuple,
  Sequence,
  typeName,
  type Value,
} from "../python/values.ts";
import { type Builtin, define, REQUIRED, table } from "./signature.ts";
import { STRING_METHODS } from "./string-methods.ts";

const LOOKUPS = { attribute: getAttribute, item: getItem };

const TEXT_METHODS = table({
  ...Object.fromEntries(STRING_METHODS),
  format: (self, args, keywords) => likeString(self, formatBraces(self, args, keywords, LOOKUPS)),
  format_map: define({ mapping: REQUIRED }, (self, mapping) =>
    likeString(self, formatBraces(self, [], asDict(mapping), LOOKUPS)),
  ),
});

const DICT_METHODS = table({
  get: define({ key: REQUIRED, default: null }, (self, key, fallback) =>
    asDict(self).has(key) ? asDict(self).get(key) : fallback,
  ),
  keys: define({}, (self) => new Sequence("dict_keys", itemsOf(self))),
  values: define({}, (self) => new Sequence("dict_values", itemsOf([...asDict(self).byHash.values()]))),
  items: define({}, (self) => new Sequence("dict_items", pairsOf(asDict(self)))),
  copy: define({}, (self) => self),
});

const TUPLE_METHODS = table({
  count: define({ value: REQUIRED }, (self, wanted) => itemsOf(self).filter((item) => equals(item, wanted)).length),
  index: define({ value: REQUIRED, start: 0 }, (self, wanted, start) => {
    const index = itemsOf(self).findIndex((item, at) => at >= Number(bare(start)) && equals(item, wanted));
    return index < 0 ? fail("the value is not in the list") : index;
  }),
});

const LIST_METHODS = table({ ...Object.fromEntries(TUPLE_METHODS), copy: define({}, (self) => self) });

/** The sandbox hides these methods, and they in turn hide keys of the same name from `a.b`. */
const DICT_MUTATORS = new Set(["clear", "pop", "popitem", "setdefault", "update"]);

/** An item of `groupby`: a pair whose halves also have names. */
export class Group extends Sequence {}

export function asDict(wrapped: Value): Dict {
  const value = bare(wrapped);
  return value instanceof Dict ? value : fail(`expected a mapping, not '${typeName(value)}'`);
}

export function methodOf(value: Bare, name: string): Builtin | undefined {
  if (typeof value === "string") return TEXT_METHODS.get(name);
  if (value instanceof Dict) return DICT_METHODS.get(name);
  if (Array.isArray(value)) return LIST_METHODS.get(name);
  return isTuple(value) ? TUPLE_METHODS.get(name) : undefined;
}

/** Whether `dict.name` means something other than `dict["name"]`. */
export function isDictAttribute(name: string): boolean {
  return DICT_METHODS.has(name) || DICT_MUTATORS.has(name);
}

/** An attribute proper, with no fallback to an item. */
export function ownAttribute(wrapped: Value, name: string): Value {
  const value = bare(wrapped);
  if (value === undefined) fail(`cannot read '${name}' of an undefined value`);
  spendOnText(name);
  if (value instanceof Instance) return value.attribute(name);
  if (value instanceof Group && (name === "grouper" || name === "list")) return value.items[name === "list" ? 1 : 0];
  const method = methodOf(value, name);
  return method && new Callable((args, keywords) => method(wrapped, args, keywords));
}

export function getAttribute(wrapped: Value, name: string): Value {
  const value = bare(wrapped);
  return value instanceof Dict && !isDictAttribute(name) ? value.byHash.get(name) : ownAttribute(wrapped, name);
}

export function getItem(wrapped: Value, wrappedKey: Value): Value {
  if (Array.isArray(wrapped) && Number.isSafeInteger(wrappedKey)) return wrapped.at(wrappedKey as number);
  const value = bare(wrapped);
  const key = bare(wrappedKey);
  if (value === undefined) fail("cannot index an undefined value");
  if (value instanceof Dict) {
    const item = isHashable(key) ? value.get(key) : undefined;
    if (item !== undefined) return item;
  } else if (isInteger(key)) return itemAt(wrapped, Number(key));
  return typeof key === "string" ? ownAttribute(wrapped, key) : undefined;
}
