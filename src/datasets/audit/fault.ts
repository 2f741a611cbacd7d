import type { TextCodec } from "../../render/renderer.ts";

export type FaultKind =
  | "generation_prompt"
  | "system_prompt"
  /** Other tokens than the template, or a rollout, gives, for no more exact reason. */
  | "prompt"
  | "tools"
  | "variables"
  | "tool_definition"
  | "tool_not_rendered"
  | "tool_call"
  | "double_encoded"
  | "retokenised"
  | "mask"
  | "logprobs"
  | "routing"
  | "teacher_prompt"
  | "double_bos"
  | "truncated"
  /** The template refuses the row. */
  | "unrenderable";

/** A token and the text around it. `expected` and `found` run on from the token; either is empty at the end. */
export interface TokenContext {
  before: string;
  found: string;
  foundId: number | null;
  expected?: string;
  expectedId?: number | null;
}

export interface Finding {
  kind: FaultKind;
  message: string;
  /** The position of the first token at fault, from 0. */
  token?: number;
  context?: TokenContext;
  /** Set where no task opens as any row does, so that the row was compared with a task that may not be its own. */
  againstNearest?: true;
}

export interface Fault extends Finding {
  place: string;
}

const TOKENS_BEFORE = 16;
const TOKENS_AFTER = 8;

type Location = Pick<Finding, "token" | "context">;

export function atToken(codec: TextCodec, found: Uint32Array, token: number, expected?: Uint32Array): Location {
  const after = (tokens: Uint32Array): string => codec.decode(tokens.subarray(token, token + TOKENS_AFTER));
  const before = codec.decode(found.subarray(Math.max(0, token - TOKENS_BEFORE), token));
  const wanted = expected && { expected: after(expected), expectedId: expected[token] ?? null };
  return { token, context: { before, found: after(found), foundId: found[token] ?? null, ...wanted } };
}

/** Undefined where the two are equal. */
export function atDifference(codec: TextCodec, found: Uint32Array, expected: Uint32Array): Location | undefined {
  let token = 0;
  while (token < found.length && found[token] === expected[token]) token++;
  return token === found.length && token === expected.length ? undefined : atToken(codec, found, token, expected);
}

export function describeFault({ place, kind, message, token, context }: Fault): string {
  const lines = [`${place}: ${kind}: ${message}`];
  function spelled(text: string, id: number | null | undefined): string {
    return id == null ? "the end" : `${JSON.stringify(text)} (id ${id})`;
  }
  if (context) {
    lines.push(`  token ${token}, after ${JSON.stringify(context.before)}`);
    if (context.expected !== undefined) lines.push(`    expected ${spelled(context.expected, context.expectedId)}`);
    lines.push(`    found    ${spelled(context.found, context.foundId)}`);
  }
  return lines.join("\n");
}

/** The token in which `text` first begins at or after `from`, or else `from`. */
export function tokenAtText(codec: TextCodec, tokens: Uint32Array, text: string, from: number): number {
  const offset = codec.decode(tokens.subarray(from)).indexOf(text);
  let [low, high] = [from, tokens.length - 1];
  while (offset >= 0 && low < high) {
    const middle = (low + high) >>> 1;
    if (codec.decode(tokens.subarray(from, middle + 1)).length > offset) high = middle;
    else low = middle + 1;
  }
  return low;
}
