/** Jinja's expressions. Unlike Python's, `**` groups to the left and binds looser than a sign. */
import type { BinaryOperator, Comparison } from "../python/operators.ts";
import type { Bare } from "../python/values.ts";
import type { Cursor } from "./cursor.ts";
import type { Application, Arguments, Expression } from "./tree.ts";

/** From the loosest to the tightest. */
const BINARY_LEVELS: BinaryOperator[][] = [["+", "-"], ["~"], ["*", "/", "//", "%"], ["**"]];
const NONE = constant(null);

export const LITERALS = new Map(
  Object.entries({ true: true, True: true, false: false, False: false, none: null, None: null }),
);

export function constant(value: Bare): Expression {
  return { type: "constant", value };
}

export function parseExpression(cursor: Cursor): Expression {
  let chosen = parseOr(cursor);
  while (cursor.accept("if")) {
    const test = parseOr(cursor);
    const otherwise = cursor.accept("else") ? parseExpression(cursor) : constant(undefined);
    chosen = { type: "conditional", test, chosen, otherwise };
  }
  return chosen;
}

/** One expression, or several that commas make into a tuple. */
export function parseTuple(cursor: Cursor, parseItem: (cursor: Cursor) => Expression = parseExpression): Expression {
  const first = parseItem(cursor);
  if (!cursor.sees(",")) return first;
  const items = [first];
  while (cursor.accept(",") && !["}}", "%}", ")"].some((end) => cursor.sees(end))) items.push(parseItem(cursor));
  return { type: "tuple", items };
}

/** An expression that leaves a following `if` to its statement. */
export function parseOr(cursor: Cursor): Expression {
  let left = parseAnd(cursor);
  while (cursor.accept("or")) left = { type: "or", left, right: parseAnd(cursor) };
  return left;
}

function parseAnd(cursor: Cursor): Expression {
  let left = parseNot(cursor);
  while (cursor.accept("and")) left = { type: "and", left, right: parseNot(cursor) };
  return left;
}

function parseNot(cursor: Cursor): Expression {
  if (cursor.accept("not")) return { type: "not", operand: parseNot(cursor) };
  const first = parseBinary(cursor, 0);
  const links: [Comparison, Expression][] = [];
  for (let operator = acceptComparison(cursor); operator; operator = acceptComparison(cursor)) {
    links.push([operator, parseBinary(cursor, 0)]);
  }
  return links.length === 0 ? first : { type: "compare", first, links };
}

function acceptComparison(cursor: Cursor): Comparison | undefined {
  if (cursor.sees("in", 1) && cursor.accept("not") && cursor.accept("in")) return "not in";
  return cursor.accept("==", "!=", "<", "<=", ">", ">=", "in");
}

function parseBinary(cursor: Cursor, level: number): Expression {
  const operators = BINARY_LEVELS[level];
  if (!operators) return parseApplications(cursor, parseSigned(cursor));
  let left = parseBinary(cursor, level + 1);
  for (let operator = cursor.accept(...operators); operator; operator = cursor.accept(...operators)) {
    left = { type: "binary", operator, left, right: parseBinary(cursor, level + 1) };
  }
  return left;
}

function parseSigned(cursor: Cursor): Expression {
  const sign = cursor.accept("-", "+");
  if (sign) return { type: "sign", factor: sign === "-" ? -1 : 1, operand: parseSigned(cursor) };
  return parsePostfix(cursor, parsePrimary(cursor));
}

function parsePrimary(cursor: Cursor): Expression {
  const { kind } = cursor.current;
  if (kind === "number") return constant(cursor.next().value);
  if (kind === "name") {
    const name = cursor.name();
    return LITERALS.has(name) ? constant(LITERALS.get(name)) : { type: "name", name };
  }
  if (kind === "string") {
    let text = "";
    while (cursor.current.kind === "string") text += cursor.next().value;
    return constant(text);
  }
  if (cursor.accept("[")) return { type: "list", items: cursor.list("]", () => parseExpression(cursor)) };
  if (cursor.accept("{")) return { type: "dict", entries: cursor.list("}", () => parseEntry(cursor)) };
  if (!cursor.accept("(")) cursor.unexpected("an expression");
  const inner: Expression = cursor.sees(")") ? { type: "tuple", items: [] } : parseTuple(cursor);
  cursor.expect(")");
  return inner;
}

function parseEntry(cursor: Cursor): [Expression, Expression] {
  const key = parseExpression(cursor);
  cursor.expect(":");
  return [key, parseExpression(cursor)];
}

function parsePostfix(cursor: Cursor, primary: Expression): Expression {
  let object = primary;
  for (;;) {
    if (cursor.sees("(")) object = { type: "call", callee: object, args: parseArguments(cursor) };
    else if (cursor.accept("[")) object = parseSubscript(cursor, object);
    else if (!cursor.accept(".")) return object;
    else if (cursor.current.kind === "number") object = { type: "item", object, key: constant(cursor.next().value) };
    else object = { type: "attribute", object, name: cursor.name() };
  }
}

function parseSubscript(cursor: Cursor, object: Expression): Expression {
  function bound(): Expression {
    return cursor.sees(":") || cursor.sees("]") ? NONE : parseTuple(cursor);
  }
  const start = bound();
  if (cursor.accept("]")) return { type: "item", object, key: start };
  cursor.expect(":");
  const stop = bound();
  const step = cursor.accept(":") ? bound() : NONE;
  cursor.expect("]");
  return { type: "slice", object, start, stop, step };
}

/** None at all, unless a parenthesis comes next. */
function parseArguments(cursor: Cursor): Arguments {
  const args: Arguments = { positional: [], named: [] };
  if (!cursor.accept("(")) return args;
  cursor.list(")", () => {
    if (args.spreadNamed) cursor.fail("nothing may follow a ** argument");
    if (cursor.accept("**")) args.spreadNamed = parseExpression(cursor);
    else if (!args.spread && cursor.accept("*")) args.spread = parseExpression(cursor);
    else if (cursor.sees("=", 1)) {
      const name = cursor.name();
      cursor.next();
      args.named.push([name, parseExpression(cursor)]);
    } else if (args.spread || args.named.length > 0) cursor.fail("a positional argument follows a keyword argument");
    else args.positional.push(parseExpression(cursor));
  });
  return args;
}

function parseApplications(cursor: Cursor, first: Expression): Expression {
  let operand = first;
  for (;;) {
    if (cursor.accept("|")) operand = { type: "apply", operand, application: parseFilter(cursor) };
    else if (cursor.sees("(")) operand = { type: "call", callee: operand, args: parseArguments(cursor) };
    else if (!cursor.accept("is")) return operand;
    else {
      const isNegated = cursor.accept("not");
      operand = { type: "apply", operand, application: parseTest(cursor) };
      if (isNegated) operand = { type: "not", operand };
    }
  }
}

export function parseFilter(cursor: Cursor): Application {
  const { line } = cursor.current;
  let name = cursor.name();
  while (cursor.accept(".")) name += `.${cursor.name()}`;
  return { kind: "filter", name, args: parseArguments(cursor), line };
}

/** A test's only argument needs no parentheses: `n is divisibleby 3`. */
function parseTest(cursor: Cursor): Application {
  const hasParentheses = cursor.sees("(", 1);
  const test: Application = { ...parseFilter(cursor), kind: "test" };
  const startsValue =
    ["name", "string", "number"].includes(cursor.current.kind) || cursor.sees("[") || cursor.sees("{");
  if (hasParentheses || !startsValue || ["else", "or", "and"].some((word) => cursor.sees(word))) return test;
  if (cursor.sees("is")) cursor.fail("tests cannot be chained with 'is'");
  test.args.positional.push(parsePostfix(cursor, parsePrimary(cursor)));
  return test;
}
