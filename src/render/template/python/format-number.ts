/** The digits that `%` and `str.format` share. */
import { fail } from "../errors.ts";
import { spend } from "../limits.ts";
import { floatRepr, isInteger, isNegative, type Numeric, scaleAndRound, toBigInt } from "./numbers.ts";

interface NumberFormat {
  /** The presentation type, such as `d` or `f`; empty for the default. */
  type: string;
  precision: number | undefined;
  /** The `#` flag. */
  alternate: boolean;
  /** What goes before a number that is not negative. */
  plus: string;
  grouping: string;
  /** The width to reach with leading zeros. */
  zeroFill: number;
}

const RADIX: Record<string, number> = { "": 10, d: 10, n: 10, b: 2, o: 8, x: 16, X: 16 };

/** The sign and base prefix, and then the digits: padding may go between them. */
export function formatNumber(value: Numeric, format: NumberFormat): [prefix: string, digits: string] {
  const { type, grouping } = format;
  const radix = isInteger(value) ? RADIX[type] : undefined;
  let prefix = isNegative(Number(value)) ? "-" : format.plus;
  let digits: string;
  if (radix) {
    const magnitude = toBigInt(value).toString(radix).replace("-", "");
    digits = magnitude.padStart(format.precision ?? 0, "0");
    if (format.alternate && radix !== 10) prefix += `0${type}`;
  } else digits = formatFloat(Math.abs(Number(value)), format);

  let whole = radix ? digits : /^\d*/.exec(digits)![0];
  const rest = digits.slice(whole.length);
  const width = format.zeroFill - prefix.length - rest.length;
  const groupSize = radix && radix !== 10 ? 4 : 3;
  whole = whole.padStart(grouping ? width - Math.floor((width - 1) / (groupSize + 1)) : width, "0");
  digits = (grouping ? group(whole, groupSize, grouping) : whole) + rest;
  return [prefix, /[A-Z]/.test(type) ? digits.toUpperCase() : digits];
}

function group(digits: string, size: number, separator: string): string {
  spend(digits.length);
  const groups: string[] = [];
  for (let end = digits.length; end > 0; end -= size) groups.push(digits.slice(Math.max(0, end - size), end));
  return groups.reverse().join(separator);
}

function formatFloat(value: number, format: NumberFormat): string {
  const { type, precision, alternate } = format;
  if (!/^[efgEFGn%]?$/.test(type)) fail(`unknown format code '${type}' for a number`);
  if (type === "%") return `${formatFloat(value * 100, { ...format, type: "f" })}%`;
  if (!Number.isFinite(value) || (type === "" && precision === undefined)) return floatRepr(value);
  if (type === "f" || type === "F") return fixed(value, precision ?? 6, alternate);
  if (type === "e" || type === "E") return scientific(value, precision ?? 6, alternate);

  const significant = Math.max(1, precision ?? 6);
  const exponential = scientific(value, significant - 1, alternate);
  const exponent = Number(exponential.split("e")[1]);
  const isFixed = exponent >= -4 && exponent < significant - (type === "" ? 1 : 0);
  const full = isFixed ? fixed(value, significant - 1 - exponent, alternate) : exponential;
  const trimmed = alternate || !full.includes(".") ? full : full.replace(/\.?0*(?=e|$)/, "");
  return type === "" && /^\d+$/.test(trimmed) ? `${trimmed}.0` : trimmed;
}

function withPoint(scaled: bigint, places: number, keepPoint: boolean): string {
  const digits = String(scaled).padStart(places + 1, "0");
  const point = digits.length - places;
  return places > 0 || keepPoint ? `${digits.slice(0, point)}.${digits.slice(point)}` : digits;
}

function fixed(value: number, places: number, keepPoint: boolean): string {
  return withPoint(scaleAndRound(value, places), places, keepPoint);
}

function scientific(value: number, places: number, keepPoint: boolean): string {
  let exponent = Number(value.toExponential(100).split("e")[1]);
  if (String(scaleAndRound(value, places - exponent)).length > places + 1) exponent++;
  const mantissa = withPoint(scaleAndRound(value, places - exponent), places, keepPoint);
  return `${mantissa}e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}`;
}
