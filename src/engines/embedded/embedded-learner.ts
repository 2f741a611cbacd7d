import { UsageError } from "../../trace/errors.ts";
import type { Draft, Learner, Query, ScoreOptions, Scores } from "../learner.ts";
import { checkedGradients, checkQueries } from "../query-checks.ts";
import type { Architecture } from "./architecture.ts";
import { Turns } from "./turns.ts";
import type { EngineWorker, WorkerClient } from "./worker-client.ts";

export function embeddedLearner(client: WorkerClient, architecture: Architecture): Learner {
  async function score(
    worker: EngineWorker,
    queries: readonly Query[],
    options: ScoreOptions & { draft?: number },
  ): Promise<Scores[]> {
    const { version, fromCache, draft, topK = 0 } = options;
    checkQueries(queries, architecture);
    if (!Number.isInteger(topK) || topK < 0 || topK > architecture.vocabSize) {
      throw new UsageError(`topK must be a whole number up to ${architecture.vocabSize}, not ${topK}.`);
    }
    return worker.call("score", { queries, version, fromCache, draft, topK });
  }

  /** A worker that replaces a crashed one numbers its drafts afresh, so a draft stays with the one that opened it. */
  function draftOf(worker: EngineWorker, draft: number): Draft {
    // One call at a time, so that no step falls between a forward pass and its backward pass.
    const turns = new Turns();
    return {
      score: (queries, options) => turns.take(() => score(worker, queries, { draft, topK: options?.topK })),
      accumulate: (queries, lossGradient) =>
        turns.take(async () => {
          checkQueries(queries, architecture);
          const logprobs = await worker.call("forward", { draft, queries });
          let gradients: Float32Array[] | undefined;
          try {
            gradients = checkedGradients(lossGradient(logprobs), logprobs);
          } finally {
            await worker.call("backward", { draft, gradients });
          }
        }),
      step: (settings) => turns.take(async () => ({ gradNorm: await worker.call("step", { draft, settings }) })),
      save: (folder) => turns.take(() => worker.call("save", { draft, folder })),
      // If the worker has gone, so has the draft.
      close: () => turns.take(() => worker.call("closeDraft", draft).catch(() => {})),
    };
  }

  return {
    maxTopK: architecture.vocabSize,
    width: architecture.hiddenSize,
    score: (queries, options = {}) => score(client.current(), queries, options),
    async open(from, options) {
      const worker = client.current();
      return draftOf(worker, await worker.call("openDraft", { from, freshOptimiser: options?.freshOptimiser }));
    },
  };
}
