import { fail } from "../errors.ts";
import { spendOnObjects } from "../limits.ts";
import { itemsOf, likeString } from "./collections.ts";
import { compare, contains, equals } from "./compare.ts";
import { formatPercent } from "./format.ts";
import { type Arithmetic, calculate, isInteger, isNumeric } from "./numbers.ts";
import { toEscapedText, toText } from "./print.ts";
import { asText, concat, isString, Markup, repeat } from "./text.ts";
import { bare, isTuple, tuple, typeName, type Value } from "./values.ts";

function arithmetic(operator: Arithmetic, left: Value, right: Value): Value {
  const x = bare(left);
  const y = bare(right);
  if (isNumeric(x) && isNumeric(y)) return calculate(operator, x, y);
  return fail(`unsupported operand type(s) for ${operator}: '${typeName(x)}' and '${typeName(y)}'`);
}

function add(left: Value, right: Value): Value {
  const x = bare(left);
  const y = bare(right);
  if (typeof x === "string" && typeof y === "string") {
    const isMarkup = left instanceof Markup || right instanceof Markup;
    return isMarkup
      ? new Markup(concat(toEscapedText(left), toEscapedText(right)))
      : concat(asText(left), asText(right));
  }
  if (Array.isArray(x) && Array.isArray(y)) return itemsOf(x).concat(itemsOf(y));
  if (isTuple(x) && isTuple(y)) return tuple(itemsOf(x).concat(itemsOf(y)));
  return arithmetic("+", x, y);
}

function multiply(left: Value, right: Value): Value {
  const [repeated, times] = isInteger(bare(left)) ? [right, bare(left)] : [left, bare(right)];
  const value = bare(repeated);
  if (!isInteger(times) || typeof times === "bigint") return arithmetic("*", left, right);
  if (typeof value === "string") return likeString(repeated, repeat(asText(repeated), Number(times)));
  if (!Array.isArray(value) && !isTuple(value)) return arithmetic("*", left, right);
  const once = itemsOf(value);
  const length = Math.max(0, once.length * Number(times));
  spendOnObjects(length);
  const items = Array.from({ length }, (_, index) => once[index % once.length]);
  return Array.isArray(value) ? items : tuple(items);
}

export const BINARY_OPERATORS = {
  "+": add,
  "-": (left, right) => arithmetic("-", left, right),
  "*": multiply,
  "/": (left, right) => arithmetic("/", left, right),
  "//": (left, right) => arithmetic("//", left, right),
  "%": (left, right) => (isString(left) ? formatPercent(left, right) : arithmetic("%", left, right)),
  "**": (left, right) => arithmetic("**", left, right),
  "~": (left, right) => concat(toText(left), toText(right)),
} satisfies Record<string, (left: Value, right: Value) => Value>;

export const COMPARISONS = {
  "==": equals,
  "!=": (left, right) => !equals(left, right),
  "<": (left, right) => compare(left, right) < 0,
  "<=": (left, right) => compare(left, right) <= 0,
  ">": (left, right) => compare(left, right) > 0,
  ">=": (left, right) => compare(left, right) >= 0,
  in: (left, right) => contains(right, left),
  "not in": (left, right) => !contains(right, left),
} satisfies Record<string, (left: Value, right: Value) => boolean>;

export type BinaryOperator = keyof typeof BINARY_OPERATORS;
export type Comparison = keyof typeof COMPARISONS;
