import { UsageError } from "../../trace/errors.ts";
import type { Version } from "../../trace/trace.ts";
import type { Draft, Learner, Query, Scores } from "../learner.ts";
import type { Architecture } from "./architecture.ts";
import { Turns } from "./turns.ts";
import type { WorkerClient } from "./worker-client.ts";

export function embeddedLearner(client: WorkerClient, architecture: Architecture): Learner {
  async function score(
    queries: readonly Query[],
    options: { version?: Version; draft?: number; topK?: number },
  ): Promise<Scores[]> {
    const { version, draft, topK = 0 } = options;
    checkQueries(queries, architecture);
    if (!Number.isInteger(topK) || topK < 0 || topK > architecture.vocabSize) {
      throw new UsageError(`topK must be a whole number up to ${architecture.vocabSize}, not ${topK}.`);
    }
    return client.call("score", { queries, version, draft, topK });
  }

  function draftOf(draft: number): Draft {
    // One call at a time, so that no step falls between a forward pass and its backward pass.
    const turns = new Turns();
    return {
      score: (queries, options) => turns.take(() => score(queries, { draft, topK: options?.topK })),
      accumulate: (queries, lossGradient) =>
        turns.take(async () => {
          checkQueries(queries, architecture);
          const logprobs = await client.call("forward", { draft, queries });
          let gradients: Float32Array[] | undefined;
          try {
            gradients = checkedGradients(lossGradient(logprobs), logprobs);
          } finally {
            await client.call("backward", { draft, gradients });
          }
        }),
      step: (settings) => turns.take(async () => ({ gradNorm: await client.call("step", { draft, settings }) })),
      save: (folder) => turns.take(() => client.call("save", { draft, folder })),
      // If the worker has gone, so has the draft.
      close: () => turns.take(() => client.call("closeDraft", draft).catch(() => {})),
    };
  }

  return {
    maxTopK: architecture.vocabSize,
    score: (queries, options = {}) => score(queries, options),
    open: async (from, options?: { freshOptimiser?: boolean }) =>
      draftOf(await client.call("openDraft", { from, freshOptimiser: options?.freshOptimiser })),
  };
}

function checkQueries(queries: readonly Query[], architecture: Architecture): void {
  for (const [index, query] of queries.entries()) {
    const fault = faultIn(query, architecture);
    if (fault) throw new UsageError(`Sequence ${index + 1} of ${queries.length} ${fault}.`);
  }
}

function faultIn(
  { tokens, positions, targets, temperature = 1 }: Query,
  { vocabSize, contextLength }: Architecture,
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

function checkedGradients(gradients: Float32Array[], logprobs: Float32Array[]): Float32Array[] {
  if (gradients.length !== logprobs.length || gradients.some(({ length }, i) => length !== logprobs[i]!.length)) {
    throw new UsageError("The loss must return one gradient for each logprob that it was given.");
  }
  return gradients;
}
