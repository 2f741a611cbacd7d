// Distillation on the student's own tokens can make a wrong word less likely, but cannot spell out a right one that the
// student never sampled. So the student also imitates a reply that the teacher writes.
import { joinTokens } from "../../trace/graph.ts";
import type { Version } from "../../trace/trace.ts";
import { rankByHeed } from "../heed.ts";
import { complete, type TrainableModel, textOfCompletion } from "../sequences.ts";
import { mentionsHindsight } from "../teacher-prompt.ts";
import { startOfEcho } from "./echo.ts";
import type { Told } from "./item.ts";

const CANDIDATES = 4;
const MOST_TOKENS = 32;
/** In nats. A reply that the feedback makes no likelier than this has nothing to teach. */
const LEAST_GAIN = 5;

/** Leaves out those for which the teacher writes nothing that the feedback accounts for. */
export async function teacherReplies(
  model: TrainableModel,
  version: Version | undefined,
  all: readonly Told[],
): Promise<Map<Told, Uint32Array>> {
  const found = new Map<Told, Uint32Array>();
  // A new first word spills over to unrelated prompts, so the student's own is tried first.
  for (const kept of [1, 0]) {
    const left = all.filter((prompts) => !found.has(prompts) && prompts.completion.length > kept);
    const open = kept === 0 && version ? await unheeded(model, left) : left;
    const choices = open.map(async (prompts) => ({
      told: prompts.teacher,
      untold: prompts.blank,
      replies: await candidatesFor(model, version, prompts, kept),
    }));
    for (const [index, ranked] of (await rankByHeed(model, version, await Promise.all(choices))).entries()) {
      const best = ranked.find(({ gain }) => gain >= LEAST_GAIN);
      if (best) found.set(open[index]!, best.reply);
    }
  }
  return found;
}

/**
 * Those whose reply does not show the remark already. Weights that have learnt a lesson gain nothing from being told it,
 * so the base model is asked. Pushed further, they would end by opening every reply with the lesson.
 */
async function unheeded(model: TrainableModel, all: Told[]): Promise<Told[]> {
  const choices = all.map(({ teacher, blank, completion }) => ({
    told: teacher,
    untold: blank,
    replies: [completion],
  }));
  const ranked = await rankByHeed(model, undefined, choices);
  return all.filter((_, index) => ranked[index]![0]!.gain < LEAST_GAIN);
}

async function candidatesFor(
  model: TrainableModel,
  version: Version | undefined,
  { teacher, completion, remark }: Told,
  kept: number,
): Promise<Uint32Array[]> {
  const start = completion.subarray(0, kept);
  const prompt = joinTokens([teacher, start]);
  const maxTokens = Math.min(MOST_TOKENS, model.sampler.contextLength - prompt.length);
  const candidates = Array.from({ length: CANDIDATES }, async (_, seed) => {
    const sampling = { maxTokens, temperature: seed === 0 ? 0 : 0.7, minP: 0.1, seed };
    return joinTokens([start, await complete(model, { prompt, version, ...sampling })]);
  });
  return (await Promise.all(candidates))
    .flatMap((reply) => withoutEcho(model, reply, remark) ?? [])
    .filter((reply) => !mentionsHindsight(textOfCompletion(model, reply)));
}

/** Ends a reply where it starts to repeat an order. Undefined if that leaves nothing. */
function withoutEcho({ renderer }: TrainableModel, reply: Uint32Array, remark: string): Uint32Array | undefined {
  const text = renderer.tokenizer.decode(reply);
  const start = startOfEcho(text, remark);
  if (start === undefined) return reply;
  const { length } = text.slice(0, start).trimEnd();
  const spell = renderer.tokenizer.decodeStream();
  let spelt = 0;
  const end = reply.findIndex((token) => {
    spelt += spell(token).length;
    return spelt > length;
  });
  return end > 0 ? joinTokens([reply.subarray(0, end), Uint32Array.of(renderer.stopTokens[0]!)]) : undefined;
}
