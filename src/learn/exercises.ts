// What a small model needs besides distillation on its own replies: replies to imitate, and others to keep.
import type { Query } from "../engines/learner.ts";
import { type Loss, meanCrossEntropy, meanJsd, scaled } from "../objectives/reply-losses.ts";
import type { Version } from "../trace/trace.ts";
import { complete, queryOf, renderPrompt, type TrainableModel } from "./sequences.ts";

const ANCHOR_TOP_K = 16;

/** One term of a loss. */
export interface Exercise {
  query: Query;
  loss(student: Float32Array): Loss;
}

export interface Exchange {
  prompt: Uint32Array;
  reply: Uint32Array;
}

export function imitation({ prompt, reply }: Exchange): Exercise {
  return { query: queryOf(prompt, reply), loss: meanCrossEntropy };
}

/** Together they count `weight` times their mean. */
export function weighted(exercises: readonly Exercise[], weight: number): Exercise[] {
  return exercises.map(({ query, loss }) => ({
    query,
    loss: (student) => scaled(loss(student), weight / exercises.length),
  }));
}

/**
 * Each holds the student to the distribution that `version` has along the start of its own reply. A few tokens are
 * enough, since a lesson that spills over shows in a reply's first words.
 */
export async function anchorsOn(
  model: TrainableModel,
  version: Version | undefined,
  texts: string[],
  maxTokens: number,
): Promise<Exercise[]> {
  const queries = await Promise.all(
    texts.map(async (text) => {
      const prompt = await renderPrompt(model, text);
      return queryOf(prompt, await complete(model, { prompt, version, maxTokens }));
    }),
  );
  const k = Math.min(ANCHOR_TOP_K, model.learner.maxTopK);
  const scores = await model.learner.score(queries, { version, topK: k });
  return scores.map(({ top }, index) => ({
    query: { ...queries[index]!, targets: top!.ids },
    loss: (student) => meanJsd(student, top!.logprobs, { k, alpha: 0 }),
  }));
}
