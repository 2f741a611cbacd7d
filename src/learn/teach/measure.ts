// What a lesson changed, on prompts that it was not taught on. Only this file sees the expected pattern.
import { type Estimate, estimateOfEach } from "../../envs/statistics.ts";
import type { Version } from "../../trace/trace.ts";
import { complete, renderPrompt, type TrainableModel, textOfCompletion } from "../sequences.ts";
import { withLesson } from "./demonstrations.ts";
import type { LessonPrompts } from "./prompts.ts";

export interface Change {
  prompt: string;
  before: string;
  after: string;
}

/** Shares are from 0 to 1, and null without a pattern to match. */
export interface Measurement {
  before: number | null;
  /** With the sentence before the prompt, and the old weights. */
  inContext: number | null;
  after: number | null;
  /** The 95% interval of `after`. */
  interval: [number, number] | null;
  samples: (Change & { inContext: string })[];
  /** Null for a lesson that applies to every reply. */
  unrelated: { before: number | null; after: number | null; samples: Change[] } | null;
}

export interface Test {
  sentence: string;
  prompts: LessonPrompts;
  expect: RegExp | undefined;
  maxTokens: number;
}

export async function measure(
  model: TrainableModel,
  versions: { before: Version | undefined; after: Version },
  { sentence, prompts, expect, maxTokens }: Test,
): Promise<Measurement> {
  function repliesTo(texts: string[], version: Version | undefined): Promise<string[]> {
    const replies = texts.map(async (text) =>
      complete(model, { prompt: await renderPrompt(model, text), version, maxTokens }),
    );
    return Promise.all(replies.map(async (reply) => textOfCompletion(model, await reply)));
  }

  const { heldOut } = prompts.lesson;
  const texts = [...heldOut, ...prompts.unrelated.heldOut];
  const old = await repliesTo([...texts, ...heldOut.map((text) => withLesson(sentence, text))], versions.before);
  const taught = await repliesTo(texts, versions.after);
  const changes = texts.map((prompt, index) => ({ prompt, before: old[index]!, after: taught[index]! }));
  const samples = changes
    .slice(0, heldOut.length)
    .map((change, index) => ({ ...change, inContext: old[texts.length + index]! }));
  const others = changes.slice(heldOut.length);

  function share<When extends string>(rows: Record<When, string>[], when: When): Estimate | undefined {
    return expect && estimateOfEach(rows.map((row) => Number(expect.test(row[when]))));
  }
  const shareOf = <When extends string>(rows: Record<When, string>[], when: When): number | null =>
    share(rows, when)?.mean ?? null;
  return {
    before: shareOf(samples, "before"),
    inContext: shareOf(samples, "inContext"),
    after: shareOf(samples, "after"),
    interval: share(samples, "after")?.interval ?? null,
    samples,
    unrelated:
      others.length === 0
        ? null
        : { before: shareOf(others, "before"), after: shareOf(others, "after"), samples: others },
  };
}
