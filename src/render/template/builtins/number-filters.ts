import { fail } from "../errors.ts";
import { formatPercent } from "../python/format.ts";
import {
  asInteger,
  asNumeric,
  calculate,
  float,
  integer,
  isInteger,
  isNumeric,
  readFloat,
  readInteger,
  round,
  scaleAndRound,
  toBigInt,
} from "../python/numbers.ts";
import { asString } from "../python/text.ts";
import { bare, isTruthy, tuple, type Value } from "../python/values.ts";
import { type Builtin, define } from "./signature.ts";

function toFloat(self: Value): number | undefined {
  const value = bare(self);
  if (value === undefined) fail("an undefined value is not a number");
  if (typeof value === "string") return readFloat(value);
  return isNumeric(value) ? Number(value) : undefined;
}

function toInteger(self: Value, fallback: Value, base: Value): Value {
  const value = bare(self);
  if (isInteger(value)) return integer(toBigInt(asNumeric(value)));
  const exact = typeof value === "string" ? readInteger(value, asInteger(base)) : undefined;
  if (exact !== undefined) return exact;
  const number = toFloat(value);
  return number !== undefined && Number.isFinite(number) ? integer(toBigInt(number)) : fallback;
}

function roundFilter(self: Value, precision: Value, method: Value): Value {
  const value = asNumeric(self);
  const how = asString(method);
  if (how === "common" && bare(precision) === null) return integer(scaleAndRound(Number(value), 0));
  if (how === "common") return round(value, asInteger(precision));
  if (how !== "ceil" && how !== "floor") fail("method must be common, ceil or floor");
  const scale = calculate("**", 10, asInteger(precision));
  return calculate("/", Math[how](Number(calculate("*", value, scale))) + 0, scale);
}

function fileSize(self: Value, binary: Value): Value {
  const bytes = toFloat(self) ?? fail("the size is not a number");
  const base = isTruthy(binary) ? 1024 : 1000;
  if (bytes < base) return bytes === 1 ? "1 Byte" : `${Math.trunc(bytes)} Bytes`;
  let power = 1;
  while (power < 8 && bytes >= base ** (power + 1)) power++;
  const unit = isTruthy(binary) ? `${" KMGTPEZY"[power]}iB` : `${" kMGTPEZY"[power]}B`;
  return formatPercent("%.1f %s", tuple([(base * bytes) / base ** (power + 1), unit]));
}

export const NUMBER_FILTERS: Record<string, Builtin> = {
  abs: define({}, (self) => {
    const value = asNumeric(self);
    return isInteger(value) ? calculate("*", value, Math.sign(Number(value))) : float(Math.abs(Number(value)));
  }),
  int: define({ default: 0, base: 10 }, toInteger),
  float: define({ default: float(0) }, (self, fallback) => {
    const number = toFloat(self);
    return number === undefined ? fallback : float(number);
  }),
  round: define({ precision: 0, method: "common" }, roundFilter),
  filesizeformat: define({ binary: false }, fileSize),
};
