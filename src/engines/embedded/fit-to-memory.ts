// The system ends a process that outgrows its memory without a word. So a batch that is too large runs in parts, and a
// sequence that is too long by itself is refused.
import { UsageError } from "../../trace/errors.ts";
import type { Draft, Learner, Query, Scores } from "../learner.ts";
import { checkedGradients, checkQueries } from "../query-checks.ts";
import type { Architecture } from "./architecture.ts";
import { buildPrefixTree } from "./training/prefix-tree.ts";
import { Turns } from "./turns.ts";

/** What a pass of any length takes: the kernels' buffers, a slice of logits, the adapter and its optimiser. */
const FIXED_BYTES = 400e6;
/** One layer's activations and gradients, and what awaits the collector, in layers' worth of activations. */
const LAYERS_AT_WORK = 5;

/** The memory that a pass of so many distinct tokens needs, if it saves no activations. */
export function trainingBytes(architecture: Architecture, tokens: number): number {
  const { layers, hiddenSize, mlpSize, heads, keyHeads, headSize } = architecture;
  const kept = layers * (hiddenSize + heads * headSize);
  const activations = 2 * mlpSize + 3 * hiddenSize + 3 * (heads + keyHeads) * headSize;
  return FIXED_BYTES + tokens * (kept + LAYERS_AT_WORK * activations) * Float32Array.BYTES_PER_ELEMENT;
}

/** The same learner, with no pass that needs more than `bytes`. */
export function fitToMemory(learner: Learner, architecture: Architecture, bytes: number): Learner {
  const needs = (queries: readonly Query[]): number => trainingBytes(architecture, distinctTokens(queries));

  /** In order. Neighbours stay together, as they tend to share a prefix. */
  function partsOf(queries: readonly Query[]): (readonly Query[])[] {
    if (queries.length < 2 || needs(queries) <= bytes) return [queries];
    const half = Math.ceil(queries.length / 2);
    return [queries.slice(0, half), queries.slice(half)].flatMap(partsOf);
  }

  async function scoreInParts(
    queries: readonly Query[],
    score: (part: readonly Query[]) => Promise<Scores[]>,
  ): Promise<Scores[]> {
    checkQueries(queries, architecture);
    const scores: Scores[][] = [];
    for (const part of partsOf(queries)) scores.push(await score(part));
    return scores.flat();
  }

  function refuseUnlessFits(what: string, needed: number, remedy: string): void {
    if (needed <= bytes) return;
    throw new UsageError(
      `${what} needs ${Math.ceil(needed / 1e6)} MB of memory, and ${Math.floor(bytes / 1e6)} MB is left beside the ` +
        `model and its caches. ${remedy}, or start Turnloom with more memory free.`,
    );
  }

  function fitted(draft: Draft): Draft {
    // No step may fall between the parts of a batch.
    const turns = new Turns();
    return {
      score: (queries, options) => turns.take(() => scoreInParts(queries, (part) => draft.score!(part, options))),
      accumulate: (queries, lossGradient) =>
        turns.take(async () => {
          checkQueries(queries, architecture);
          const parts = partsOf(queries);
          for (const part of parts.filter(({ length }) => length === 1)) {
            const what = `Training on a sequence of ${distinctTokens(part)} tokens`;
            refuseUnlessFits(what, needs(part), "Use shorter sequences or a smaller model");
          }
          if (parts.length === 1) return draft.accumulate(queries, lossGradient);
          // A loss may tie any queries together, so all are scored before the first gradient is known.
          const logprobs = (await scoreInParts(queries, (part) => draft.score!(part))).map((one) => one.logprobs);
          const gradients = [...checkedGradients(lossGradient(logprobs), logprobs)];
          for (const part of parts) await draft.accumulate(part, () => gradients.splice(0, part.length));
        }),
      step: (settings) => turns.take(() => draft.step(settings)),
      save: (folder) => turns.take(() => draft.save(folder)),
      close: () => turns.take(() => draft.close()),
    };
  }

  return {
    ...learner,
    score: (queries, options) => scoreInParts(queries, (part) => learner.score(part, options)),
    async open(from, options) {
      refuseUnlessFits("Training", trainingBytes(architecture, 1), "Choose a smaller model");
      return fitted(await learner.open(from, options));
    },
  };
}

function distinctTokens(queries: readonly Query[]): number {
  return buildPrefixTree(queries).tokens.length;
}
