import { asDict, getAttribute, getItem, isDictAttribute, methodOf } from "../builtins/access.ts";
import { findBuiltin } from "../builtins/filters.ts";
import { fail, TemplateError } from "../errors.ts";
import { STEPS_PER_OBJECT, stepsForText } from "../limits.ts";
import { itemsOf, sliceOf } from "../python/collections.ts";
import { asNumeric, calculate } from "../python/numbers.ts";
import { BINARY_OPERATORS, COMPARISONS } from "../python/operators.ts";
import { repr } from "../python/print.ts";
import { asString, asText } from "../python/text.ts";
import {
  bare,
  Dict,
  Instance,
  isTruthy,
  type Keywords,
  Namespace,
  tuple,
  typeName,
  type Value,
} from "../python/values.ts";
import type { Application, Arguments, Call, Expression } from "../syntax/tree.ts";
import type { Evaluate, Frame } from "./frame.ts";
import type { Scope } from "./scope.ts";

const NO_ARGUMENTS: Value[] = [];

export function compileExpression(node: Expression, scope: Scope): Evaluate {
  scope.weight++;
  switch (node.type) {
    case "constant": {
      const { value } = node;
      return () => value;
    }
    case "name":
      return scope.read(node.name);
    case "list":
      scope.weight += STEPS_PER_OBJECT;
      return compileList(node.items, scope);
    case "tuple": {
      const items = compileList(node.items, scope);
      return (frame) => tuple(items(frame));
    }
    case "dict": {
      const entries = node.entries.map((entry) => compileList(entry, scope));
      return (frame) => Dict.from(entries.map((entry) => entry(frame) as [Value, Value]));
    }
    case "attribute":
      return compileMember(node.object, node.name, getAttribute, scope);
    case "item": {
      const name = node.key.type === "constant" ? node.key.value : undefined;
      if (typeof name === "string") return compileMember(node.object, name, getItem, scope);
      const object = compileDefined(node.object, scope);
      const key = compileExpression(node.key, scope);
      return (frame) => getItem(object(frame), key(frame));
    }
    case "slice": {
      const object = compileDefined(node.object, scope);
      const bounds = compileList([node.start, node.stop, node.step], scope);
      return (frame) => sliceOf(object(frame), ...(bounds(frame) as [Value, Value, Value]));
    }
    case "call":
      return compileCall(node, scope);
    case "apply":
      return compileApplication(node.application, compileExpression(node.operand, scope), scope);
    case "not": {
      const operand = compileExpression(node.operand, scope);
      return (frame) => !isTruthy(operand(frame));
    }
    case "sign": {
      const operand = compileDefined(node.operand, scope);
      return (frame) => calculate("*", asNumeric(operand(frame)), node.factor);
    }
    case "and":
    case "or": {
      const left = compileExpression(node.left, scope);
      const right = compileExpression(node.right, scope);
      const settles = node.type === "or";
      return (frame) => {
        const value = left(frame);
        return isTruthy(value) === settles ? value : right(frame);
      };
    }
    case "binary": {
      const compileOperand = node.operator === "~" || node.operator === "%" ? compileExpression : compileDefined;
      const left = compileOperand(node.left, scope);
      const right = compileOperand(node.right, scope);
      const operate = BINARY_OPERATORS[node.operator];
      return (frame) => operate(left(frame), right(frame));
    }
    case "compare":
      return compileComparison(node, scope);
    case "conditional":
      return scope.conditionally((): Evaluate => {
        const test = compileExpression(node.test, scope);
        const chosen = compileExpression(node.chosen, scope);
        const otherwise = compileExpression(node.otherwise, scope);
        return (frame) => (isTruthy(test(frame)) ? chosen(frame) : otherwise(frame));
      });
  }
}

function compileList(nodes: Expression[], scope: Scope): (frame: Frame) => Value[] {
  const items = nodes.map((node) => compileExpression(node, scope));
  if (items.length === 0) return () => NO_ARGUMENTS;
  return (frame) => items.map((item) => item(frame));
}

/** How an error refers to an expression. */
function describe(node: Expression): string {
  if (node.type === "name") return node.name;
  if (node.type === "constant") return asString(repr(node.value));
  if (node.type === "attribute") return `${describe(node.object)}.${node.name}`;
  if (node.type === "item") return `${describe(node.object)}[${describe(node.key)}]`;
  return node.type === "apply" ? `${describe(node.operand)} | ${node.application.name}` : "(...)";
}

function failAsUndefined(node: Expression): never {
  return fail(`${describe(node)} is undefined`);
}

/** An expression whose value is of no use if it is undefined. */
function compileDefined(node: Expression, scope: Scope): Evaluate {
  const evaluate = compileExpression(node, scope);
  if (node.type === "binary" || (node.type === "constant" && node.value !== undefined)) return evaluate;
  return (frame) => {
    const value = evaluate(frame);
    return value === undefined ? failAsUndefined(node) : value;
  };
}

/** `a.b` and `a["b"]`, which are most of what a template does. */
function compileMember(owner: Expression, name: string, get: typeof getAttribute, scope: Scope): Evaluate {
  const object = compileExpression(owner, scope);
  const isPlainKey = !isDictAttribute(name);
  const isPublic = !name.startsWith("_");
  return (frame) => {
    const wrapped = object(frame);
    if (isPlainKey && wrapped instanceof Dict) return wrapped.byHash.get(name);
    if (isPublic && wrapped instanceof Namespace) return wrapped.attributes.byHash.get(name);
    const value = bare(wrapped);
    if (isPlainKey && value instanceof Dict) return value.byHash.get(name);
    return value === undefined ? failAsUndefined(owner) : get(wrapped, name);
  };
}

function compileComparison(node: Extract<Expression, { type: "compare" }>, scope: Scope): Evaluate {
  const first = compileExpression(node.first, scope);
  const links = node.links.map(([operator, operand]) => ({
    holds: COMPARISONS[operator],
    operand: compileExpression(operand, scope),
  }));
  if (links.length === 1) {
    const { holds, operand } = links[0]!;
    const [operator, right] = node.links[0]!;
    if ((operator === "==" || operator === "!=") && right.type === "constant" && typeof right.value === "string") {
      const { value } = right;
      const wanted = operator === "==";
      scope.weight += stepsForText(value);
      return (frame) => (bare(first(frame)) === value) === wanted;
    }
    return (frame) => holds(first(frame), operand(frame));
  }
  return (frame) => {
    let left = first(frame);
    for (const { holds, operand } of links) {
      const right = operand(frame);
      if (!holds(left, right)) return false;
      left = right;
    }
    return true;
  };
}

function compilePositional({ positional, spread }: Arguments, scope: Scope): (frame: Frame) => Value[] {
  const listed = compileList(positional, scope);
  const rest = spread && compileExpression(spread, scope);
  return rest ? (frame) => listed(frame).concat(itemsOf(rest(frame))) : listed;
}

function compileKeywords(
  { named, spreadNamed }: Arguments,
  scope: Scope,
  caller?: Evaluate,
): (frame: Frame) => Keywords {
  const listed = named.map(([name, node]) => ({ name, value: compileExpression(node, scope) }));
  if (caller) listed.push({ name: "caller", value: caller });
  const rest = spreadNamed && compileExpression(spreadNamed, scope);
  if (listed.length === 0 && !rest) return () => undefined;
  return (frame) => {
    const keywords = new Dict();
    for (const { name, value } of listed) keywords.set(name, value(frame));
    for (const [key, value] of rest ? asDict(rest(frame)).entries() : []) {
      if (keywords.has(asText(key))) fail(`got two values for the argument '${asString(key)}'`);
      keywords.set(key, value);
    }
    return isTruthy(keywords) ? keywords : undefined;
  };
}

/** `caller` makes the macro that a call block passes along. */
export function compileCall({ callee, args }: Call, scope: Scope, caller?: Evaluate): Evaluate {
  const isMethod = callee.type === "attribute";
  const subject = compileDefined(isMethod ? callee.object : callee, scope);
  const positional = compilePositional(args, scope);
  const keywords = compileKeywords(args, scope, caller);
  return (frame) => {
    const self = subject(frame);
    const method = isMethod && methodOf(bare(self), callee.name);
    if (method) return method(self, positional(frame), keywords(frame));
    const target = isMethod ? getAttribute(self, callee.name) : self;
    if (target instanceof Instance && target.call) return target.call(positional(frame), keywords(frame));
    if (isMethod && target === undefined) fail(`'${typeName(self)}' has no method '${callee.name}' in the sandbox`);
    return fail(`${describe(callee)} is a '${typeName(target)}', which cannot be called`);
  };
}

export function compileApplication(node: Application, operand: Evaluate, scope: Scope): Evaluate {
  const builtin = findBuiltin(node.kind, node.name);
  const positional = compilePositional(node.args, scope);
  const keywords = compileKeywords(node.args, scope);
  if (builtin) return (frame) => builtin(operand(frame), positional(frame), keywords(frame));
  // Jinja lets a branch that is never taken name a filter that does not exist.
  const problem = `no ${node.kind} named '${node.name}'`;
  if (!scope.isConditional) throw new TemplateError(problem, node.line);
  return () => fail(problem);
}
