/** What may follow `is`. */
import { isIterable, isSized } from "../python/collections.ts";
import { equals } from "../python/compare.ts";
import { isNumeric } from "../python/numbers.ts";
import { BINARY_OPERATORS, COMPARISONS, type Comparison } from "../python/operators.ts";
import { toText } from "../python/print.ts";
import { Markup } from "../python/text.ts";
import { type Bare, bare, Dict, Instance, Sequence, typeName, type Value } from "../python/values.ts";
import { type Builtin, define, REQUIRED, table } from "./signature.ts";
import { STRING_METHODS } from "./string-methods.ts";

function kind(test: (value: Bare) => boolean): Builtin {
  const checked = define({}, (self) => test(bare(self)));
  return (self, args, keywords) => (args.length === 0 && !keywords ? test(bare(self)) : checked(self, args, keywords));
}

function comparison(operator: Comparison): Builtin {
  return define({ other: REQUIRED }, COMPARISONS[operator]);
}

function leaves(value: Value, divisor: Value, remainder: number): boolean {
  return equals(BINARY_OPERATORS["%"](value, divisor), remainder);
}

export function onText(method: string): Builtin {
  const apply = STRING_METHODS.get(method)!;
  return (self, args, keywords) => apply(self instanceof Markup ? self : toText(self), args, keywords);
}

export const TESTS = table({
  defined: kind((value) => value !== undefined),
  undefined: kind((value) => value === undefined),
  none: kind((value) => value === null),
  boolean: kind((value) => typeof value === "boolean"),
  true: kind((value) => value === true),
  false: kind((value) => value === false),
  integer: kind((value) => typeName(value) === "int"),
  float: kind((value) => typeName(value) === "float"),
  number: kind(isNumeric),
  string: kind((value) => typeof value === "string"),
  mapping: kind((value) => value instanceof Dict),
  sequence: kind((value) => isSized(value) && !(value instanceof Sequence && value.kind.startsWith("dict"))),
  iterable: kind(isIterable),
  callable: kind((value) => value === undefined || (value instanceof Instance && value.call !== undefined)),
  escaped: define({}, (self) => self instanceof Markup),
  lower: onText("islower"),
  upper: onText("isupper"),
  odd: kind((value) => leaves(value, 2, 1)),
  even: kind((value) => leaves(value, 2, 0)),
  divisibleby: define({ num: REQUIRED }, (self, divisor) => leaves(self, divisor, 0)),
  sameas: define({ other: REQUIRED }, (self, other) => self !== undefined && bare(self) === bare(other)),
  in: define({ seq: REQUIRED }, COMPARISONS.in),
  "==": comparison("=="),
  eq: comparison("=="),
  equalto: comparison("=="),
  "!=": comparison("!="),
  ne: comparison("!="),
  "<": comparison("<"),
  lt: comparison("<"),
  lessthan: comparison("<"),
  "<=": comparison("<="),
  le: comparison("<="),
  ">": comparison(">"),
  gt: comparison(">"),
  greaterthan: comparison(">"),
  ">=": comparison(">="),
  ge: comparison(">="),
});
