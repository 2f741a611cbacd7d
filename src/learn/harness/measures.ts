// The harness's four measures of one set of weights. Replies are greedy.
import { type Estimate, estimateOfEach } from "../../envs/statistics.ts";
import type { Verdict } from "../../store/adapters.ts";
import { mean, sum } from "../../trace/arithmetic.ts";
import type { Version } from "../../trace/trace.ts";
import { judge } from "../gate.ts";
import {
  complete,
  encodeReplyTo,
  isFinished,
  loneMessage,
  queryOf,
  renderPrompt,
  type TrainableModel,
  textOfCompletion,
} from "../sequences.ts";
import { CAPABILITY_ITEMS } from "./capability-items.ts";
import type { Pair, Preference } from "./preferences.ts";
import type { StepReport } from "./report.ts";

const ANSWER_TOKENS = 32;

export interface Compliance {
  estimate: Estimate;
  /** Parallel to the held-out prompts. */
  replies: { text: string; score: number }[];
}

export async function compliance(
  model: TrainableModel,
  version: Version | undefined,
  { prompts, maxTokens, score }: Preference,
  wrap: (prompt: string) => string = (prompt) => prompt,
): Promise<Compliance> {
  const replies = await Promise.all(
    prompts.heldOut.map(async (content) => {
      const reply = await complete(model, { prompt: await renderPrompt(model, wrap(content)), version, maxTokens });
      const text = textOfCompletion(model, reply);
      return { text, score: score(text, isFinished(model, reply)) };
    }),
  );
  return { estimate: estimateOfEach(replies.map(({ score }) => score)), replies };
}

/** A reply ends as soon as it has the answer, which is most of what makes this cheap. */
export async function capability(model: TrainableModel, version: Version | undefined): Promise<Estimate> {
  const passes = CAPABILITY_ITEMS.map(async ({ question, answers }) => {
    // "7" may yet become "72" or "7.5", so the answer must be seen to end.
    const answered = new RegExp(`(?<![\\w.-])(${answers.join("|")})(?=[^\\w.]|\\.\\D)`, "i");
    const prompt = await renderPrompt(model, question);
    const reply = await complete(model, { prompt, version, maxTokens: ANSWER_TOKENS }, answered);
    return Number(answered.test(`${textOfCompletion(model, reply)}${isFinished(model, reply) ? "\n" : ""}`));
  });
  return estimateOfEach(await Promise.all(passes));
}

export async function margin(
  model: TrainableModel,
  version: Version | undefined,
  pairs: Pair[],
): Promise<number | null> {
  if (pairs.length === 0) return null;
  const queries = pairs.flatMap(({ prompt, preferred, dispreferred }) =>
    [preferred, dispreferred].map(async (text) => {
      const encoded = await encodeReplyTo(model, text, loneMessage(model, prompt));
      return queryOf(encoded.prompt, encoded.reply);
    }),
  );
  const totals = (await model.learner.score(await Promise.all(queries), { version })).map(({ logprobs }) =>
    sum(logprobs),
  );
  return mean(pairs.map((_, index) => totals[2 * index]! - totals[2 * index + 1]!));
}

/** `verdict` saves measuring again what the gate has. */
export async function collapse(
  model: TrainableModel,
  version: Version | undefined,
  verdict: Verdict | undefined,
): Promise<StepReport["collapse"]> {
  const { passed, checks } = verdict ?? (await judge(model, version));
  const figureOf = (wanted: string): number => checks.find(({ name }) => name === wanted)?.value ?? Number.NaN;
  return { drift: figureOf("drift"), entropy: figureOf("entropy"), repetition: figureOf("repetition"), alarm: !passed };
}
