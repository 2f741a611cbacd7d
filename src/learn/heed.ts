import { sum } from "../trace/arithmetic.ts";
import type { Version } from "../trace/trace.ts";
import { queryOf, type TrainableModel } from "./sequences.ts";

/** Replies, and a prompt with and without a sentence. */
interface Choice {
  told: Uint32Array;
  untold: Uint32Array;
  replies: readonly Uint32Array[];
}

/**
 * A small model heeds a sentence only some of the time. In each choice, the replies that are likely, and likely because
 * of it, come first. `gain` is how much it adds to a reply's logprob.
 */
export async function rankByHeed(
  model: TrainableModel,
  version: Version | undefined,
  choices: readonly Choice[],
): Promise<{ reply: Uint32Array; gain: number }[][]> {
  const queries = choices.flatMap(({ told, untold, replies }) =>
    replies.flatMap((reply) => [queryOf(told, reply), queryOf(untold, reply)]),
  );
  const scores = queries.length === 0 ? [] : await model.learner.score(queries, { version });
  return choices.map(({ replies }) => {
    const rated = replies.map((reply) => {
      const [told, untold] = scores.splice(0, 2).map(({ logprobs }) => sum(logprobs)) as [number, number];
      const gain = told - untold;
      return { reply, gain, merit: (told + gain) / reply.length };
    });
    return rated.sort((a, b) => b.merit - a.merit);
  });
}
