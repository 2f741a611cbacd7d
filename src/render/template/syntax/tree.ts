import type { BinaryOperator, Comparison } from "../python/operators.ts";
import type { Bare } from "../python/values.ts";

export interface Arguments {
  positional: Expression[];
  named: [string, Expression][];
  /** `*items` */
  spread?: Expression;
  /** `**mapping` */
  spreadNamed?: Expression;
}

/** A filter or a test, without the value that it is applied to. */
export interface Application {
  kind: "filter" | "test";
  name: string;
  args: Arguments;
  line: number;
}

export interface Call {
  type: "call";
  callee: Expression;
  args: Arguments;
}

export type Expression =
  | { type: "constant"; value: Bare }
  | { type: "name"; name: string }
  | { type: "list" | "tuple"; items: Expression[] }
  | { type: "dict"; entries: [Expression, Expression][] }
  | { type: "attribute"; object: Expression; name: string }
  | { type: "item"; object: Expression; key: Expression }
  | { type: "slice"; object: Expression; start: Expression; stop: Expression; step: Expression }
  | { type: "apply"; operand: Expression; application: Application }
  | { type: "not"; operand: Expression }
  | { type: "sign"; factor: 1 | -1; operand: Expression }
  | { type: "and" | "or"; left: Expression; right: Expression }
  | { type: "binary"; operator: BinaryOperator; left: Expression; right: Expression }
  | { type: "compare"; first: Expression; links: [Comparison, Expression][] }
  | { type: "conditional"; test: Expression; chosen: Expression; otherwise: Expression }
  | Call;

export type Target =
  | { type: "name"; name: string }
  | { type: "field"; namespace: string; name: string }
  | { type: "unpack"; targets: Target[] };

export interface MacroDefinition {
  name: string;
  parameters: { name: string; fallback?: Expression }[];
  body: Statement[];
}

export interface ForLoop {
  type: "for";
  line: number;
  target: Target;
  iterable: Expression;
  condition: Expression | undefined;
  recursive: boolean;
  body: Statement[];
  otherwise: Statement[];
}

export type StatementBody =
  | { type: "output"; value: Expression }
  | { type: "if"; test: Expression; body: Statement[]; otherwise: Statement[] }
  | { type: "set"; target: Target; value: Expression }
  /** A set block, or without a target a filter block. */
  | { type: "capture"; target?: Target; filters: Application[]; body: Statement[] }
  | { type: "with"; bindings: [Target, Expression][]; body: Statement[] }
  | { type: "macro"; macro: MacroDefinition }
  | { type: "call"; call: Call; caller: MacroDefinition }
  | { type: "break" | "continue" }
  | ForLoop;

export type Statement = StatementBody & { line: number };
