// A row of `samples`, which has ids and no messages.
import type { RenderingModel, TokenExample } from "../training-data/example.ts";
import { atToken, type FaultKind, type Finding } from "./fault.ts";
import { generationPromptsOf } from "./generation-prompts.ts";

interface Span {
  start: number;
  end: number;
}

/** More than any generation prompt has, with a forced call's opening. */
const PROMPT_TOKENS = 160;
const SHIFTS = [1, -1, 2, -2, 3, -3];
/** An engine's rounding can put the logprob of a certain token a little above 0. */
const ROUNDING = 1e-3;

export function isLogprob(value: number): boolean {
  return value <= ROUNDING && value > -Infinity;
}

export function spansOf(mask: Uint8Array): Span[] {
  const spans: Span[] = [];
  for (let start = mask.indexOf(1); start >= 0; start = mask.indexOf(1, spans.at(-1)!.end)) {
    const end = mask.indexOf(0, start);
    spans.push({ start, end: end < 0 ? mask.length : end });
  }
  return spans;
}

export async function sampleFindings(model: RenderingModel, sample: TokenExample): Promise<Finding[]> {
  const { tokens, mask, logprobs, advantages, routing, samplingMask } = sample;
  function at(token: number, kind: FaultKind, message: string): Finding {
    return { kind, message, ...atToken(model.renderer.tokenizer, tokens, Math.min(token, tokens.length)) };
  }
  function count(kind: FaultKind, what: string, length = tokens.length): Finding[] {
    return length === tokens.length ? [] : [at(length, kind, `It has ${tokens.length} ids and ${length} ${what}.`)];
  }
  const changed = changedIds(model, sample);
  if (changed) return [at(changed.token!, changed.kind, changed.message)];

  const [rows = tokens.length, layers = 0, experts = 0] = routing?.shape ?? [];
  const misshapen = routing && routing.length !== rows * layers * experts;
  const lengths = [
    ...count("mask", "mask values", mask.length),
    ...count("logprobs", "logprobs", logprobs.length),
    ...count("logprobs", "advantages", advantages?.length),
    ...count("logprobs", "sampling masks", samplingMask?.length),
    ...count("routing", "rows of routed experts", rows),
    ...(misshapen ? [at(0, "routing", `Its routed experts do not fill the shape [${routing.shape}].`)] : []),
  ];
  if (lengths.length > 0) return lengths;
  const misplaced = await maskFinding(model, sample);
  if (misplaced) return [at(misplaced.token!, misplaced.kind, misplaced.message)];

  const stray = logprobs.findIndex((value, token) => !mask[token] && value !== 0 && !Number.isNaN(value));
  if (stray >= 0) return [at(stray, "logprobs", "A token outside the mask has a logprob.")];
  const impossible = logprobs.findIndex((value) => !Number.isNaN(value) && !isLogprob(value));
  if (impossible >= 0) return [at(impossible, "logprobs", `A logprob is ${logprobs[impossible]}.`)];
  const outside = samplingMask?.findIndex((ids, token) => ids && !ids.includes(tokens[token]!)) ?? -1;
  return outside < 0 ? [] : [at(outside, "logprobs", "A sampled id is not in its own sampling mask.")];
}

/** The ids were cut or encoded again, and the arrays beside them were not. */
function changedIds(
  { renderer }: RenderingModel,
  { tokens, mask, logprobs, calls }: TokenExample,
): Finding | undefined {
  const { stopTokens } = renderer;
  const length = mask.length === logprobs.length ? mask.length : tokens.length;
  const spans = length === tokens.length ? calls : spansOf(mask);
  for (const { start, end } of spans) {
    const stop = tokens.findIndex((token, at) => at >= start && stopTokens.includes(token)) + 1;
    if (stop === 0 && end > tokens.length) {
      return { kind: "truncated", message: "The ids end inside a reply, before its stop token.", token: tokens.length };
    }
    if (length !== tokens.length && stop > 0 && stop !== end) {
      const message = `A reply has ${stop - start} ids up to its stop token, but ${end - start} were sampled.`;
      return { kind: "retokenised", message, token: start };
    }
  }
  return undefined;
}

async function maskFinding(model: RenderingModel, { tokens, mask, calls }: TokenExample): Promise<Finding | undefined> {
  const { stopTokens, tokenizer } = model.renderer;
  const { ending } = await generationPromptsOf(model);
  function prompted(start: number): boolean {
    return start > 0 && ending.test(tokenizer.decode(tokens.subarray(Math.max(0, start - PROMPT_TOKENS), start)));
  }
  const spans = spansOf(mask);
  if (spans.length === 0) return { kind: "mask", message: "No token bears loss.", token: 0 };
  for (const { start, end } of spans) {
    if (!prompted(start)) {
      const shift = SHIFTS.find((by) => prompted(start - by));
      if (!shift) return { kind: "generation_prompt", message: "No generation prompt leads to a reply.", token: start };
      const message = `The mask starts ${Math.abs(shift)} ${shift > 0 ? "after" : "before"} a reply's first token.`;
      return { kind: "mask", message, token: Math.min(start, start - shift) };
    }
    const stop = tokens.subarray(start, end - 1).findIndex((token) => stopTokens.includes(token));
    if (stop >= 0) return { kind: "mask", message: "The mask runs on past a stop token.", token: start + stop + 1 };
    // A call can end at a token cap or a stop string, and the bridge then closes its turn outside the mask.
    if (calls.length === 0 && !stopTokens.includes(tokens[end - 1]!) && stopTokens.includes(tokens[end] ?? -1)) {
      return { kind: "mask", message: "The mask leaves out a reply's stop token.", token: end };
    }
  }
  const claimed = new Uint8Array(mask.length);
  for (const { start, end } of calls) claimed.fill(1, start, end);
  const token = calls.length > 0 ? mask.findIndex((value, at) => value !== claimed[at]) : -1;
  return token < 0 ? undefined : { kind: "mask", message: "The mask is not where its calls were sampled.", token };
}
