// What every learner refuses, in the same words.
import { UsageError } from "../trace/errors.ts";
import type { Query } from "./learner.ts";

export interface ModelLimits {
  vocabSize: number;
  contextLength: number;
}

export function checkQueries(queries: readonly Query[], limits: ModelLimits): void {
  for (const [index, query] of queries.entries()) {
    const fault = faultIn(query, limits);
    if (fault) throw new UsageError(`Sequence ${index + 1} of ${queries.length} ${fault}.`);
  }
}

function faultIn(
  { tokens, positions, targets, temperature = 1 }: Query,
  { vocabSize, contextLength }: ModelLimits,
): string | undefined {
  const last = positions.at(-1) ?? 0;
  // With targets, the position just past the tokens has all that it needs.
  const highest = targets ? tokens.length : tokens.length - 1;
  if (positions.some((position, i) => position <= (positions[i - 1] ?? 0) || position > highest)) {
    return `needs ascending positions from 1 to ${highest}`;
  }
  if (last > contextLength) return `has ${last} tokens, and the model's context is ${contextLength}`;
  const unknown = tokens.find((id) => id >= vocabSize) ?? targets?.find((id) => id >= vocabSize);
  if (unknown !== undefined) return `has the id ${unknown}, and the model's vocabulary ends at ${vocabSize - 1}`;
  if (targets && targets.length !== positions.length) {
    const width = targets.length / positions.length;
    if (!Number.isInteger(width) || width < 1) return `has ${targets.length} targets for ${positions.length} positions`;
  }
  return temperature > 0 ? undefined : `needs a temperature above 0, not ${temperature}`;
}

export function checkedGradients(gradients: Float32Array[], logprobs: Float32Array[]): Float32Array[] {
  if (gradients.length !== logprobs.length || gradients.some(({ length }, i) => length !== logprobs[i]!.length)) {
    throw new UsageError("The loss must return one gradient for each logprob that it was given.");
  }
  return gradients;
}
