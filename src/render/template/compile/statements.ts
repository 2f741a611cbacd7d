/** Turns a template's tree into closures, once, so that rendering does no dispatch on node types. */
import { TemplateError } from "../errors.ts";
import { spend } from "../limits.ts";
import { toText } from "../python/print.ts";
import { asText, concat } from "../python/text.ts";
import { isTruthy, type Value } from "../python/values.ts";
import type { Statement } from "../syntax/tree.ts";
import { compileApplication, compileCall, compileExpression } from "./expressions.ts";
import { type Assign, type Evaluate, type Execute, type Frame, newFrame, type Run } from "./frame.ts";
import { compileFor } from "./loops.ts";
import { compileMacro } from "./macros.ts";
import { Scope } from "./scope.ts";
import { compileTarget } from "./targets.ts";

export interface Program {
  /** The names that it may look up, the global functions among them, each with its place in `Run.inputs`. */
  inputs: ReadonlyMap<string, number>;
  execute(run: Run): void;
}

type StatementOf<Type> = Extract<Statement, { type: Type }>;

export function compileProgram(statements: Statement[]): Program {
  const scope = new Scope();
  const body = scope.close(compileBlock(statements, scope));
  return { inputs: scope.inputs, execute: (run) => body(newFrame(run, scope.layout.size)) };
}

function compileBlock(statements: Statement[], scope: Scope): Execute {
  const outerWeight = scope.weight;
  scope.weight = 1;
  const compiled = statements.map((statement) => compileStatement(statement, scope));
  const lines = statements.map(({ line }) => line);
  const { weight } = scope;
  scope.weight = outerWeight;
  return (frame) => {
    spend(weight);
    for (let index = 0; index < compiled.length; index++) {
      frame.run.line = lines[index]!;
      const jump = compiled[index]!(frame);
      if (jump !== undefined) return jump;
    }
    return undefined;
  };
}

function compileStatement(node: Statement, scope: Scope): Execute {
  switch (node.type) {
    case "output": {
      const evaluate = compileExpression(node.value, scope);
      return (frame) => write(frame, evaluate(frame));
    }
    case "set":
      if (scope.inLoop && node.target.type === "name" && node.target.name === "loop") {
        throw new TemplateError("cannot assign to 'loop' inside a loop", node.line);
      }
      return assignment(compileExpression(node.value, scope), compileTarget(node.target, scope, "write"));
    case "macro": {
      const assign = compileTarget({ type: "name", name: node.macro.name }, scope, "write");
      return assignment(compileMacro(node.macro, scope, compileBlock), assign);
    }
    case "call":
      return assignment(compileCall(node.call, scope, compileMacro(node.caller, scope, compileBlock)), write);
    case "if":
      return scope.conditionally(() => compileIf(node, scope));
    case "for":
      return compileFor(node, scope, compileBlock);
    case "capture":
      return compileCapture(node, scope);
    case "with":
      return compileWith(node, scope);
    case "break":
    case "continue": {
      const jump = node.type;
      if (!scope.inLoop) throw new TemplateError(`'${jump}' is outside a loop`, node.line);
      return () => jump;
    }
  }
}

function write({ run }: Frame, value: Value): undefined {
  run.output = concat(run.output, toText(value));
}

function assignment(evaluate: Evaluate, assign: Assign): Execute {
  return (frame) => {
    assign(frame, evaluate(frame));
    return undefined;
  };
}

function compileIf(node: StatementOf<"if">, scope: Scope): Execute {
  const test = compileExpression(node.test, scope);
  const body = compileBlock(node.body, scope);
  const otherwise = node.otherwise.length > 0 ? compileBlock(node.otherwise, scope) : undefined;
  return (frame) => {
    return isTruthy(test(frame)) ? body(frame) : otherwise?.(frame);
  };
}

function compileWith(node: StatementOf<"with">, outer: Scope): Execute {
  const values = node.bindings.map(([, value]) => compileExpression(value, outer));
  const scope = new Scope(outer);
  const assignments = node.bindings.map(([target]) => compileTarget(target, scope, "declare"));
  const body = outer.postpone(() => scope.close(compileBlock(node.body, scope)));
  return (frame) => {
    for (const [index, assign] of assignments.entries()) assign(frame, values[index]!(frame));
    return body.compiled(frame);
  };
}

function compileCapture(node: StatementOf<"capture">, outer: Scope): Execute {
  const scope = new Scope(outer);
  const assign: Assign = node.target
    ? compileTarget(node.target, outer, "write")
    : (frame, value) => write(frame, asText(value));
  const block = outer.postpone(() => {
    const body = compileBlock(node.body, scope);
    const filtered = node.filters.reduce<Evaluate>(
      (operand, filter) => compileApplication(filter, operand, scope),
      (frame) => frame.run.output,
    );
    return { body: scope.close(body), filtered };
  });
  return (frame) => {
    const { run } = frame;
    const before = run.output;
    run.output = "";
    const jump = block.compiled.body(frame);
    run.line = node.line;
    spend(scope.weight);
    const value = jump ? undefined : block.compiled.filtered(frame);
    run.output = before;
    if (!jump) assign(frame, value);
    return jump;
  };
}
