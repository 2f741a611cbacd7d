import type { Version } from "../trace/trace.ts";
import { queryOf, sum, type TrainableModel } from "./sequences.ts";

/**
 * A small model heeds a sentence only some of the time. The replies that are likely, and likely because of it, come
 * first. `gain` is how much it adds to a reply's logprob.
 */
export async function rankByHeed(
  model: TrainableModel,
  version: Version | undefined,
  prompts: { told: Uint32Array; untold: Uint32Array },
  replies: readonly Uint32Array[],
): Promise<{ reply: Uint32Array; gain: number }[]> {
  const queries = replies.flatMap((reply) => [queryOf(prompts.told, reply), queryOf(prompts.untold, reply)]);
  const scores = (await model.learner.score(queries, { version })).map(({ logprobs }) => sum(logprobs));
  const rated = replies.map((reply, index) => {
    const told = scores[2 * index]!;
    const gain = told - scores[2 * index + 1]!;
    return { reply, gain, merit: (told + gain) / reply.length };
  });
  return rated.sort((a, b) => b.merit - a.merit);
}
