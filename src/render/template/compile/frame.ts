import { fail } from "../errors.ts";
import { MAX_CALL_DEPTH, spend } from "../limits.ts";
import type { Text } from "../python/text.ts";
import type { Value } from "../python/values.ts";

/** One rendering of a template. */
export interface Run {
  /** The caller's variables and the global functions, parallel to `Program.inputs`. */
  readonly inputs: Value[];
  output: Text;
  /** Of the statement in progress, for errors. */
  line: number;
  callDepth: number;
}

/** The variables of the template's top level, or of one call of a macro or recursive loop. */
export interface Frame {
  readonly run: Run;
  readonly slots: Value[];
  /** The frame in which the macro or loop was defined. */
  readonly outer: Frame | undefined;
}

export type Evaluate = (frame: Frame) => Value;
export type Assign = (frame: Frame, value: Value) => void;
export type Jump = "break" | "continue" | undefined;
export type Execute = (frame: Frame) => Jump;

export function newFrame(run: Run, size: number, outer?: Frame): Frame {
  spend(size);
  return { run, slots: new Array<Value>(size).fill(undefined), outer };
}

/** Runs the body of a macro or recursive loop, and returns what it wrote. */
export function callForOutput(frame: Frame, body: Execute): Text {
  const { run } = frame;
  const { output, line } = run;
  spend(1);
  if (++run.callDepth > MAX_CALL_DEPTH) fail(`calls nest more than ${MAX_CALL_DEPTH} deep`);
  run.output = "";
  body(frame);
  const written = run.output;
  run.output = output;
  run.line = line;
  run.callDepth--;
  return written;
}
