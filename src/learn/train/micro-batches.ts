// Runs a step's terms through the model in pieces of bounded size.
import type { Draft, Query } from "../../engines/learner.ts";
import type { TrainingStep } from "../../store/trainings.ts";
import type { Term } from "./method.ts";

/**
 * Cuts `parts`, in order, into batches of at most `mostTokens`. A prefix that a batch's queries share counts once, as
 * it runs once. A part that is too large by itself has a batch of its own.
 */
export function microBatches<Part extends { queries: readonly Query[] }>(
  parts: readonly Part[],
  mostTokens: number,
): { parts: Part[]; tokens: number }[] {
  const batches: { parts: Part[]; tokens: number }[] = [];
  for (const part of parts) {
    const last = batches.at(-1);
    const added = newTokens(part.queries, last?.parts.flatMap(({ queries }) => queries) ?? []);
    if (last && (added === 0 || last.tokens + added <= mostTokens)) {
      last.parts.push(part);
      last.tokens += added;
    } else batches.push({ parts: [part], tokens: newTokens(part.queries, []) });
  }
  return batches;
}

function newTokens(queries: readonly Query[], earlier: Query[]): number {
  let count = 0;
  for (const query of queries) {
    count += lengthOf(query) - earlier.reduce((longest, other) => Math.max(longest, sharedLength(query, other)), 0);
    earlier.push(query);
  }
  return count;
}

/** Nothing from the last position on has to run. */
function lengthOf({ positions }: Query): number {
  return positions.at(-1) ?? 0;
}

function sharedLength(a: Query, b: Query): number {
  const most = Math.min(lengthOf(a), lengthOf(b));
  let length = 0;
  while (length < most && a.tokens[length] === b.tokens[length]) length++;
  return length;
}

export type Measured = Pick<TrainingStep, "loss" | "kl" | "logprobGap" | "tokens" | "lossTokens" | "metrics">;

/** Adds the gradient of the terms' sum to the draft's. */
export async function accumulateTerms(
  draft: Draft,
  terms: readonly Term[],
  mostTokens: number,
  signal?: AbortSignal,
): Promise<Measured> {
  const measured: Measured = { tokens: 0, lossTokens: 0, metrics: {} };
  const gap = { sum: 0, count: 0 };

  function gradientsOf(term: Term, logprobs: Float32Array[]): Float32Array[] {
    const { loss, gradients, metrics = {} } = term.loss(logprobs);
    measured.loss = (measured.loss ?? 0) + loss;
    for (const { positions } of term.queries) measured.lossTokens += positions.length;
    for (const [name, value] of Object.entries(metrics)) measured.metrics[name] = (measured.metrics[name] ?? 0) + value;
    for (const [index, sampled] of (term.sampled ?? []).entries()) {
      for (const [at, logprob] of sampled.entries()) gap.sum += Math.abs(logprob - logprobs[index]![at]!);
      gap.count += sampled.length;
    }
    return gradients;
  }

  for (const { parts, tokens } of microBatches(terms, mostTokens)) {
    signal?.throwIfAborted();
    measured.tokens += tokens;
    await draft.accumulate(
      parts.flatMap(({ queries }) => queries),
      (logprobs) => {
        const left = [...logprobs];
        return parts.flatMap((term) => gradientsOf(term, left.splice(0, term.queries.length)));
      },
    );
  }
  const { kl, ...metrics } = measured.metrics;
  return { ...measured, metrics, kl, logprobGap: gap.count > 0 ? gap.sum / gap.count : undefined };
}

/** Asks for the logprob of each token under the mask. */
export function maskedQuery({ tokens, mask }: { tokens: Uint32Array; mask: Uint8Array }): Query {
  return { tokens, positions: Uint32Array.from(mask.keys()).filter((at) => at > 0 && mask[at] === 1) };
}
