// Distillation on the student's own tokens can make a wrong word less likely, but cannot spell out a right one that the
// student never sampled. So the student also imitates a reply that the teacher writes.
import { joinTokens } from "../trace/graph.ts";
import type { Version } from "../trace/trace.ts";
import { rankByHeed } from "./heed.ts";
import { complete, type TrainableModel, textOfCompletion } from "./sequences.ts";
import { mentionsHindsight, type Prompts } from "./teacher-prompt.ts";

const CANDIDATES = 4;
const MOST_TOKENS = 32;
/** In nats. A reply that the feedback makes no likelier than this has nothing to teach. */
const LEAST_GAIN = 5;

/** Undefined if the teacher writes nothing that the feedback accounts for. */
export async function teacherReply(
  model: TrainableModel,
  version: Version | undefined,
  { teacher, completion, blank }: Prompts,
): Promise<Uint32Array | undefined> {
  // A new first word spills over to unrelated prompts, so the student's own is tried first.
  for (const kept of completion.length > 1 ? [1, 0] : [0]) {
    const start = completion.subarray(0, kept);
    const prompt = joinTokens([teacher, start]);
    const candidates = Array.from({ length: CANDIDATES }, async (_, seed) => {
      const sampling = { maxTokens: MOST_TOKENS, temperature: seed === 0 ? 0 : 0.7, minP: 0.1, seed };
      return joinTokens([start, await complete(model, { prompt, version, ...sampling })]);
    });
    const usable = (await Promise.all(candidates)).filter(
      (reply) => !mentionsHindsight(textOfCompletion(model, reply)),
    );
    const ranked = await rankByHeed(model, version, { told: teacher, untold: blank }, usable);
    const best = ranked.find(({ gain }) => gain >= LEAST_GAIN);
    if (best) return best.reply;
  }
  return undefined;
}
