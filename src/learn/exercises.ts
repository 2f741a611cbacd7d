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
  return anchorsAfter(model, version, await Promise.all(texts.map((text) => renderPrompt(model, text))), maxTokens);
}

/** As `anchorsOn`, for prompts that are rendered already. Without top-k scores, only the reply's own tokens are held. */
export async function anchorsAfter(
  model: TrainableModel,
  version: Version | undefined,
  prompts: Uint32Array[],
  maxTokens: number,
): Promise<Exercise[]> {
  if (prompts.length === 0) return [];
  const queries = await Promise.all(
    prompts.map(async (prompt) => queryOf(prompt, await complete(model, { prompt, version, maxTokens }))),
  );
  const k = Math.min(ANCHOR_TOP_K, model.learner.maxTopK);
  const scores = await model.learner.score(queries, { version, topK: k || undefined });
  return scores.map(({ logprobs, top }, index) => ({
    query: { ...queries[index]!, targets: top?.ids },
    loss: (student) => meanJsd(student, top?.logprobs ?? logprobs, { k: k || 1, alpha: 0 }),
  }));
}
