import { fail } from "../errors.ts";
import { MAX_INTEGER_DIGITS, spend, spendOnInteger, spendOnObjects } from "../limits.ts";
import { strip } from "./strings.ts";
import { plain } from "./text.ts";
import { type Bare, bare, typeName, type Value, WholeFloat } from "./values.ts";

type Integer = boolean | number | bigint;
export type Numeric = Integer | WholeFloat;
export type Arithmetic = "+" | "-" | "*" | "/" | "//" | "%" | "**";

const INTEGER_BOUND = 10n ** BigInt(MAX_INTEGER_DIGITS);
const TOO_LONG = `an integer grows past ${MAX_INTEGER_DIGITS} digits`;
const DIGITS = "\\d+(?:_\\d+)*";
const FLOAT = new RegExp(`^[-+]?(?:${DIGITS}(?:\\.(?:${DIGITS})?)?|\\.${DIGITS})(?:e[-+]?${DIGITS})?$`, "i");
const BASE_OF_PREFIX: Record<string, number> = { "0b": 2, "0o": 8, "0x": 16 };

export function isNumeric(value: Bare): value is Numeric {
  const type = typeof value;
  return type === "number" || type === "boolean" || type === "bigint" || value instanceof WholeFloat;
}

/** Booleans are integers in Python. */
export function isInteger(value: Bare): boolean {
  return Number.isSafeInteger(value) || typeof value === "boolean" || typeof value === "bigint";
}

export function float(value: number): number | WholeFloat {
  return Number.isInteger(value) ? new WholeFloat(value) : value;
}

export function integer(value: bigint): number | bigint {
  if (Number.isSafeInteger(Number(value))) return Number(value);
  if (value >= INTEGER_BOUND || -value >= INTEGER_BOUND) fail(TOO_LONG);
  spendOnInteger(value);
  return value;
}

/** The value, which must be an integer, as a count or an index. */
export function asInteger(wrapped: Value): number {
  const value = bare(wrapped);
  return isInteger(value) ? Number(value) : fail(`'${typeName(value)}' object cannot be interpreted as an integer`);
}

export function asNumeric(wrapped: Value): Numeric {
  const value = bare(wrapped);
  return isNumeric(value) ? value : fail(`expected a number, not '${typeName(value)}'`);
}

/** Drops the fraction. */
export function toBigInt(value: Numeric): bigint {
  if (typeof value === "bigint") {
    spendOnInteger(value);
    return value;
  }
  if (!Number.isFinite(Number(value))) fail(`cannot convert float ${floatRepr(Number(value))} to integer`);
  return BigInt(Math.trunc(Number(value)));
}

export function calculate(operator: Arithmetic, left: Numeric, right: Numeric): Numeric {
  const x = Number(left);
  const y = Number(right);
  if (y === 0 && (operator === "/" || operator === "//" || operator === "%")) fail("division by zero");
  const result = calculateFloats(operator, x, y);
  if (!isInteger(left) || !isInteger(right) || operator === "/" || (operator === "**" && y < 0)) return float(result);
  const isExact = Number.isSafeInteger(result) && typeof left !== "bigint" && typeof right !== "bigint";
  // Adding zero turns -0, which no integer is, into 0.
  if (isExact && operator !== "**") return result + 0;
  return integer(calculateIntegers(operator, toBigInt(left), toBigInt(right)));
}

function calculateFloats(operator: Arithmetic, x: number, y: number): number {
  switch (operator) {
    case "+":
      return x + y;
    case "-":
      return x - y;
    case "*":
      return x * y;
    case "/":
      return x / y;
    case "%": {
      const rest = x % y;
      if (rest === 0) return y < 0 ? -0 : 0;
      return rest < 0 === y < 0 ? rest : rest + y;
    }
    case "//": {
      const rest = x % y;
      const quotient = Math.round((x - rest) / y) - (rest !== 0 && rest < 0 !== y < 0 ? 1 : 0);
      return quotient === 0 ? 0 * (x / y) : quotient;
    }
    case "**":
      if (x === 0 && y < 0) fail("zero cannot be raised to a negative power");
      if (x < 0 && !Number.isInteger(y)) fail("complex numbers are not supported");
      return x ** y;
  }
}

function calculateIntegers(operator: Exclude<Arithmetic, "/">, x: bigint, y: bigint): bigint {
  if (operator === "+") return x + y;
  if (operator === "-") return x - y;
  if (operator === "*") return x * y;
  if (operator === "**") {
    if (Math.log10(Math.abs(Number(x))) * Number(y) > MAX_INTEGER_DIGITS && y > 1n) fail(TOO_LONG);
    return x ** y;
  }
  const rest = ((x % y) + y) % y;
  return operator === "%" ? rest : (x - rest) / y;
}

export function isNegative(value: number): boolean {
  return value < 0 || Object.is(value, -0);
}

export function floatRepr(value: number): string {
  if (Number.isNaN(value)) return "nan";
  if (isNegative(value)) return `-${floatRepr(-value)}`;
  if (value === Number.POSITIVE_INFINITY) return "inf";
  if (value >= 1e16 || (value < 1e-4 && value > 0)) return value.toExponential().replace(/(?<=e.)\d$/, "0$&");
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

/** `value` times 10 to the `places`, rounded exactly, with ties to even. `toFixed` rounds ties up. */
export function scaleAndRound(value: number | bigint, places: number): bigint {
  if (typeof value === "number" && !Number.isFinite(value)) fail(`cannot round ${floatRepr(value)} to an integer`);
  if (value < 0) return -scaleAndRound(-value, places);
  if (Math.abs(places) > MAX_INTEGER_DIGITS) fail(TOO_LONG);
  let whole = value;
  let doublings = 0;
  for (; typeof whole === "number" && !Number.isInteger(whole); whole *= 2) doublings++;
  const denominator = (10n ** BigInt(Math.max(0, -places))) << BigInt(doublings);
  spend(100 + Math.abs(places));
  const numerator = BigInt(whole) * 10n ** BigInt(Math.max(0, places));
  const quotient = numerator / denominator;
  const twiceRest = (numerator % denominator) * 2n;
  return twiceRest > denominator || (twiceRest === denominator && quotient % 2n === 1n) ? quotient + 1n : quotient;
}

export function round(value: Numeric, places: number): Numeric {
  if (isInteger(value)) {
    const whole = toBigInt(value);
    return integer(places >= 0 ? whole : scaleAndRound(whole, places) * 10n ** BigInt(-places));
  }
  const x = Number(value);
  if (!Number.isFinite(x)) return x;
  return float(Number(`${isNegative(x) ? "-" : ""}${scaleAndRound(Math.abs(x), places)}e${-places}`));
}

/** `float(text)`, or undefined where Python refuses. */
export function readFloat(text: string): number | undefined {
  const trimmed = plain(strip(text, "both"));
  if (FLOAT.test(trimmed)) return Number(trimmed.replaceAll("_", ""));
  if (/^[-+]?inf(inity)?$/i.test(trimmed)) return (trimmed.startsWith("-") ? -1 : 1) * Number.POSITIVE_INFINITY;
  return /^[-+]?nan$/i.test(trimmed) ? Number.NaN : undefined;
}

/** `int(text, base)`, or undefined where Python refuses. */
export function readInteger(text: string, base: number): number | bigint | undefined {
  const trimmed = plain(strip(text, "both")).toLowerCase();
  let digits = trimmed.replace(/^[-+]/, "");
  const prefixed = BASE_OF_PREFIX[digits.slice(0, 2)];
  const radix = base === 0 ? (prefixed ?? 10) : base;
  if (prefixed === radix) digits = digits.replace(/^.._?/, "");
  if (digits.length > MAX_INTEGER_DIGITS || !/^[\da-z]+(_[\da-z]+)*$/.test(digits)) return undefined;
  spendOnObjects(digits.length);
  let value = 0n;
  for (const character of digits.replaceAll("_", "")) {
    const digit = Number.parseInt(character, radix);
    if (Number.isNaN(digit)) return undefined;
    value = value * BigInt(radix) + BigInt(digit);
  }
  return integer(trimmed.startsWith("-") ? -value : value);
}
