/** Every filter and test by name, and the ones that take such a name as an argument. */
import { fail } from "../errors.ts";
import { spend, spendOnObjects } from "../limits.ts";
import { iterate } from "../python/collections.ts";
import { toPlainString } from "../python/print.ts";
import { asString } from "../python/text.ts";
import { isTruthy, type Keywords, Stream, type Value } from "../python/values.ts";
import { ownAttribute } from "./access.ts";
import { getter, LIST_FILTERS } from "./list-filters.ts";
import { NUMBER_FILTERS } from "./number-filters.ts";
import { type Builtin, define, REQUIRED, table } from "./signature.ts";
import { TESTS } from "./tests.ts";
import { TEXT_FILTERS } from "./text-filters.ts";
import { WEB_FILTERS } from "./web-filters.ts";

type BuiltinKind = "filter" | "test";

export function findBuiltin(kind: BuiltinKind, name: string): Builtin | undefined {
  return (kind === "filter" ? FILTERS : ALL_TESTS).get(name);
}

function applier(kind: BuiltinKind, [given, ...args]: Value[], keywords: Keywords): (item: Value) => Value {
  const name = toPlainString(given);
  const builtin = findBuiltin(kind, name);
  return (item) => (builtin ?? fail(`no ${kind} named '${name}'`))(item, args, keywords);
}

function* map(self: Value, args: Value[], keywords: Keywords): Generator<Value> {
  if (!isTruthy(self)) return;
  const byAttribute = args.length === 0 && keywords?.has("attribute");
  const apply = byAttribute
    ? getter(keywords?.get("attribute"), keywords?.get("default"))
    : applier("filter", args, keywords);
  for (const item of iterate(self)) {
    spendOnObjects(1);
    yield apply(item);
  }
}

function selector(wanted: boolean, byAttribute: boolean): Builtin {
  function* select(self: Value, args: Value[], keywords: Keywords): Generator<Value> {
    if (!isTruthy(self)) return;
    if (byAttribute && args.length === 0) fail("missing the name of the attribute");
    const get = getter(byAttribute ? args[0] : null);
    const testArgs = byAttribute ? args.slice(1) : args;
    const test = testArgs.length > 0 ? applier("test", testArgs, keywords) : isTruthy;
    for (const item of iterate(self)) {
      spend(1);
      if (isTruthy(test(get(item))) === wanted) yield item;
    }
  }
  return (self, args, keywords) => new Stream(select(self, args, keywords));
}

const withDefault = define({ default_value: "", boolean: false }, (self, fallback, ifFalse) =>
  self === undefined || (isTruthy(ifFalse) && !isTruthy(self)) ? fallback : self,
);

const FILTERS = table({
  ...TEXT_FILTERS,
  ...WEB_FILTERS,
  ...LIST_FILTERS,
  ...NUMBER_FILTERS,
  default: withDefault,
  d: withDefault,
  attr: define({ name: REQUIRED }, (self, name) => ownAttribute(self, asString(name))),
  map: (self, args, keywords) => new Stream(map(self, args, keywords)),
  select: selector(true, false),
  reject: selector(false, false),
  selectattr: selector(true, true),
  rejectattr: selector(false, true),
});

const ALL_TESTS: Map<string, Builtin> = table({
  ...Object.fromEntries(TESTS),
  filter: define({}, (self) => FILTERS.has(toPlainString(self))),
  test: define({}, (self) => ALL_TESTS.has(toPlainString(self))),
});
