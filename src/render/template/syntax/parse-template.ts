import { Cursor } from "./cursor.ts";
import { tokenize } from "./lexer.ts";
import { constant, LITERALS, parseExpression, parseFilter, parseOr, parseTuple } from "./parse-expression.ts";
import type { Application, Expression, MacroDefinition, Statement, StatementBody, Target } from "./tree.ts";

export function parseTemplate(source: string): Statement[] {
  return parseStatements(new Cursor(tokenize(source)), []);
}

/** Stops at the name of one of the closing tags, or with none given at the end of the template. */
function parseStatements(cursor: Cursor, closers: string[]): Statement[] {
  const statements: Statement[] = [];
  while (cursor.current.kind !== "end") {
    const { kind, text, line } = cursor.next();
    if (kind === "data") statements.push({ type: "output", value: constant(text), line });
    else if (text === "{{") {
      statements.push({ type: "output", value: parseTuple(cursor), line });
      cursor.expect("}}");
    } else if (closers.some((closer) => cursor.sees(closer))) return statements;
    else {
      statements.push({ ...parseTag(cursor), line });
      cursor.expect("%}");
    }
  }
  return closers.length === 0 ? statements : cursor.unexpected(`'${closers.at(-1)}'`);
}

/** From the end of the opening tag up to one of the closing tags. */
function parseBody(cursor: Cursor, ...closers: string[]): Statement[] {
  cursor.accept(":");
  cursor.expect("%}");
  return parseStatements(cursor, closers);
}

function parseBodyThrough(cursor: Cursor, closer: string): Statement[] {
  const body = parseBody(cursor, closer);
  cursor.next();
  return body;
}

function parseTag(cursor: Cursor): StatementBody {
  const tag = cursor.name();
  switch (tag) {
    case "if":
      return parseIf(cursor);
    case "for":
      return parseFor(cursor);
    case "set": {
      const target = parseTarget(cursor, true);
      if (cursor.accept("=")) return { type: "set", target, value: parseTuple(cursor) };
      return { type: "capture", target, filters: parseFilters(cursor), body: parseBodyThrough(cursor, "endset") };
    }
    case "filter": {
      const filters = [parseFilter(cursor), ...parseFilters(cursor)];
      return { type: "capture", filters, body: parseBodyThrough(cursor, "endfilter") };
    }
    case "with":
      return parseWith(cursor);
    case "generation":
      // It marks the assistant's text for transformers' mask. What remains of it here is a scope.
      return { type: "with", bindings: [], body: parseBodyThrough(cursor, "endgeneration") };
    case "macro": {
      const name = cursor.name();
      const parameters = parseParameters(cursor);
      return { type: "macro", macro: { name, parameters, body: parseBodyThrough(cursor, "endmacro") } };
    }
    case "call": {
      const parameters = cursor.sees("(") ? parseParameters(cursor) : [];
      const call = parseExpression(cursor);
      if (call.type !== "call") cursor.fail("expected a call");
      return { type: "call", call, caller: { name: "caller", parameters, body: parseBodyThrough(cursor, "endcall") } };
    }
    case "print":
      return { type: "output", value: parseExpression(cursor) };
    case "break":
    case "continue":
      return { type: tag };
    default:
      return cursor.fail(`unexpected tag '${tag}'`);
  }
}

function parseIf(cursor: Cursor): StatementBody {
  const test = parseTuple(cursor, parseOr);
  const body = parseBody(cursor, "elif", "else", "endif");
  const { text: closer, line } = cursor.next();
  if (closer === "elif") return { type: "if", test, body, otherwise: [{ ...parseIf(cursor), line }] };
  return { type: "if", test, body, otherwise: closer === "else" ? parseBodyThrough(cursor, "endif") : [] };
}

function parseFor(cursor: Cursor): StatementBody {
  const { line } = cursor.current;
  const target = parseTarget(cursor, false);
  cursor.expect("in");
  const iterable = parseTuple(cursor, parseOr);
  const condition = cursor.accept("if") && parseExpression(cursor);
  const recursive = cursor.accept("recursive") !== undefined;
  const body = parseBody(cursor, "else", "endfor");
  const otherwise = cursor.next().text === "else" ? parseBodyThrough(cursor, "endfor") : [];
  return { type: "for", line, target, iterable, condition, recursive, body, otherwise };
}

function parseWith(cursor: Cursor): StatementBody {
  const bindings: [Target, Expression][] = [];
  while (!cursor.sees("%}")) {
    if (bindings.length > 0) cursor.expect(",");
    const target = parseTarget(cursor, false);
    cursor.expect("=");
    bindings.push([target, parseExpression(cursor)]);
  }
  return { type: "with", bindings, body: parseBodyThrough(cursor, "endwith") };
}

function parseFilters(cursor: Cursor): Application[] {
  const filters: Application[] = [];
  while (cursor.accept("|")) filters.push(parseFilter(cursor));
  return filters;
}

function parseParameters(cursor: Cursor): MacroDefinition["parameters"] {
  let hasDefaults = false;
  cursor.expect("(");
  return cursor.list(")", () => {
    const name = cursor.name();
    const fallback = cursor.accept("=") && parseExpression(cursor);
    if (hasDefaults && !fallback) cursor.fail("a parameter without a default follows one with a default");
    hasDefaults = fallback !== undefined;
    return { name, fallback };
  });
}

function parseTarget(cursor: Cursor, allowsFields: boolean): Target {
  const first = parseSingleTarget(cursor, allowsFields);
  if (!cursor.sees(",")) return first;
  const targets = [first];
  while (cursor.accept(",") && !cursor.sees(")")) targets.push(parseSingleTarget(cursor, allowsFields));
  return { type: "unpack", targets };
}

function parseSingleTarget(cursor: Cursor, allowsFields: boolean): Target {
  if (cursor.accept("(")) {
    const target = parseTarget(cursor, false);
    cursor.expect(")");
    return target;
  }
  const name = cursor.name();
  if (LITERALS.has(name)) cursor.fail(`cannot assign to '${name}'`);
  if (allowsFields && cursor.accept(".")) return { type: "field", namespace: name, name: cursor.name() };
  return { type: "name", name };
}
