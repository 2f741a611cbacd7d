// Group relative policy optimisation. Weights are fixed for the whole batch before any of it runs, so the losses of
// its sequences simply add up, whichever micro-batch or branch a token falls in.
import { mean, sum } from "../trace/arithmetic.ts";
import type { Loss } from "./reply-losses.ts";
import { klToBase, MAX_LOG_RATIO } from "./token-losses.ts";

/** Keeps a group whose rewards barely differ from getting advantages as large as any other's. */
const DEVIATION_FLOOR = 1e-4;

/**
 * Each reward less the group's mean, and with `scale` in sample standard deviations.
 * Undefined for a flat group, which has no signal.
 */
export function groupAdvantages(rewards: readonly number[], scale = true): number[] | undefined {
  if (rewards.every((reward) => reward === rewards[0])) return undefined;
  const usual = mean(rewards);
  const variance = sum(rewards.map((reward) => (reward - usual) ** 2)) / (rewards.length - 1);
  const unit = scale ? Math.sqrt(variance) + DEVIATION_FLOOR : 1;
  return rewards.map((reward) => (reward - usual) / unit);
}

/** What counts equally in a batch: every sampled token, or every rollout whatever its length. */
export type Averaging = "token" | "rollout";

/**
 * The weight of each token of each rollout. A count takes in all of a rollout's branches and agents, and each sampled
 * token once, so a rollout weighs the same whether or not it forked.
 */
export function tokenWeights(tokensByRollout: readonly number[], averaging: Averaging): number[] {
  const total = sum(tokensByRollout);
  return tokensByRollout.map(
    (tokens) => 1 / Math.max(averaging === "token" ? total : tokens * tokensByRollout.length, 1),
  );
}

export interface GrpoSettings {
  /** A token stops being pushed once its ratio has moved this far from 1. */
  clip: number;
  /** The weight of KL(student‖reference). */
  kl: number;
}

/** The sampled tokens of one branch. The arrays are parallel to the student's logprobs, and at its temperature. */
export interface GrpoSequence {
  /** Under the weights that sampled them. */
  sampled: ArrayLike<number>;
  /** Without these there is no KL term. */
  reference?: ArrayLike<number>;
  advantage: number;
  /** From `tokenWeights`. */
  weight: number;
}

export interface GrpoLoss extends Loss {
  /** How many tokens the clip took the gradient from. */
  clipped: number;
  /** The estimate of KL(student‖reference), summed over the tokens. */
  kl: number;
}

export function grpoLoss(student: ArrayLike<number>, sequence: GrpoSequence, settings: GrpoSettings): GrpoLoss {
  const { sampled, reference, advantage, weight } = sequence;
  const result = { loss: 0, gradient: new Float32Array(student.length), clipped: 0, kl: 0 };
  for (let at = 0; at < student.length; at++) {
    const ratio = Math.exp(Math.min(student[at]! - sampled[at]!, MAX_LOG_RATIO));
    const bounded = Math.min(Math.max(ratio, 1 - settings.clip), 1 + settings.clip);
    const clipped = bounded * advantage < ratio * advantage;
    const divergence = reference ? klToBase(student[at]!, reference[at]!) : { loss: 0, slope: 0 };
    // The ratio belongs in the KL term too: without its slope, the gradient would be that of KL(reference‖student).
    const penalty = settings.kl * ratio;
    result.loss += weight * (penalty * divergence.loss - (clipped ? bounded : ratio) * advantage);
    result.gradient[at] = weight * (penalty * (divergence.loss + divergence.slope) - (clipped ? 0 : ratio * advantage));
    result.clipped += Number(clipped);
    result.kl += divergence.loss;
  }
  return result;
}
