// The loss of self-distillation on one reply, for feedback and for training alike.
import type { Learner, Query, Scores } from "../engines/learner.ts";
import { type Loss, meanJsd, meanKlToBase, meanReverseKl, scaled } from "../objectives/reply-losses.ts";
import { clippedRatio } from "../objectives/token-losses.ts";
import { mean } from "../trace/arithmetic.ts";
import type { Behaviour } from "./behaviour.ts";
import type { SdpoSettings } from "./sdpo-settings.ts";
import { queryOf } from "./sequences.ts";
import type { Prompts } from "./teacher-prompt.ts";

type Choice = Pick<SdpoSettings, "loss" | "teacher_top_k">;

/** How many of the teacher's likeliest tokens the loss covers. Undefined for the loss on the sampled token alone. */
export function topKFor({ maxTopK }: Learner, { loss, teacher_top_k }: Choice): number | undefined {
  return loss === "jsd" && maxTopK > 1 ? Math.min(teacher_top_k, maxTopK) : undefined;
}

/** For the user, where the learner cannot give the loss that was asked for. */
export function noteOnLoss(learner: Learner, choice: Choice): string | undefined {
  if (choice.loss !== "jsd" || topKFor(learner, choice) !== undefined) return undefined;
  return "This engine has no top-k scores, so SDPO uses the sampled-token loss (reverse KL) in place of top-k JSD.";
}

/** A reply, and all that stays constant while it is trained on. */
export interface ScoredReply {
  prompts: Pick<Prompts, "student" | "completion">;
  behaviour: Behaviour;
  /** With `top` the loss is top-k JSD, and without it reverse KL on the sampled tokens. */
  teacher: Scores;
  /** The base model's logprobs, for a KL to it. */
  base?: Float32Array;
}

export interface Distilled {
  /** This and `gradients` are weighted. The rest are means over the reply's tokens. */
  loss: number;
  gradients: Float32Array[];
  klToBase: number;
  meanRatio: number;
  clipped: number;
}

export interface Distillation {
  /** The first asks for the sampled tokens at the temperature of `behaviour`. */
  queries: Query[];
  loss(logprobs: Float32Array[]): Distilled;
}

/** `weight` times the mean over the reply's tokens. */
export function distillationOf(
  { prompts, behaviour, teacher, base }: ScoredReply,
  settings: Pick<SdpoSettings, "alpha" | "is_clip" | "kl_reg_weight">,
  weight: number,
): Distillation {
  const { top } = teacher;
  const plain = queryOf(prompts.student, prompts.completion);
  // A ratio compares like with like: the current weights at the temperature of the recorded logprobs.
  const forRatios = behaviour.temperature === 1 ? plain : { ...plain, temperature: behaviour.temperature };
  const distilled = top ? { ...plain, targets: top.ids } : plain;
  const queries = [...new Set([forRatios, distilled, ...(base ? [plain] : [])])];

  function divergence(student: Float32Array, ratios: Float32Array): Loss {
    if (!top) return meanReverseKl(student, advantagesOf(teacher.logprobs, student), ratios);
    return meanJsd(student, top.logprobs, { k: top.ids.length / ratios.length, alpha: settings.alpha }, ratios);
  }

  return {
    queries,
    loss(logprobs): Distilled {
      const ratios = logprobs[0]!.map((logprob, at) =>
        clippedRatio(logprob, behaviour.logprobs[at]!, settings.is_clip),
      );
      const gradients = logprobs.map(({ length }) => new Float32Array(length));
      const scoresOf = (query: Query): Float32Array => logprobs[queries.indexOf(query)]!;
      function added(query: Query, part: Loss, factor: number): number {
        const { loss, gradient } = scaled(part, factor);
        const total = gradients[queries.indexOf(query)]!;
        for (const [at, slope] of gradient.entries()) total[at]! += slope;
        return loss;
      }
      const drift = base && meanKlToBase(scoresOf(plain), base, ratios);
      const penalty = drift ? added(plain, drift, weight * settings.kl_reg_weight) : 0;
      return {
        loss: added(distilled, divergence(scoresOf(distilled), ratios), weight) + penalty,
        gradients,
        klToBase: drift?.loss ?? 0,
        meanRatio: mean(ratios),
        clipped: mean(ratios.map((ratio) => Number(ratio >= Math.fround(settings.is_clip)))),
      };
    },
  };
}

export function advantagesOf(teacher: Float32Array, student: Float32Array): Float32Array {
  return teacher.map((logprob, at) => logprob - student[at]!);
}
