// Losses on a pair of completions to one prompt. Each is the pair's share of the batch's loss, so the shares add up
// to the same loss however the batch is cut.
import { mean, sum } from "../trace/arithmetic.ts";
import { sftLoss } from "./sft.ts";

/** A mean logprob is held below this, where the odds of a completion would be infinite. */
const MAX_MEAN_LOGPROB = -1e-7;

export interface Sides<Value> {
  chosen: Value;
  rejected: Value;
}

/** The logprobs of each completion's tokens. The prompt's have no part in these losses. */
type Logprobs = Sides<ArrayLike<number>>;

export interface PairLoss {
  loss: number;
  /** ∂loss/∂logprob, parallel to the student's logprobs. */
  gradient: Sides<Float32Array>;
  /** What the loss takes the sigmoid of. It is above 0 where the pair is ranked rightly. */
  margin: number;
}

/** The whole batch that a pair belongs to. */
export interface PairBatch {
  pairs: number;
  chosenTokens: number;
}

/** Direct preference optimisation: −log σ(β · how much more the chosen side has gained on the reference). */
export function dpoLoss(student: Logprobs, reference: Logprobs, beta: number, { pairs }: PairBatch): PairLoss {
  const margin = beta * (logRatio(student) - logRatio(reference));
  const slope = (beta * sigmoid(-margin)) / pairs;
  return {
    loss: softplus(-margin) / pairs,
    gradient: { chosen: filled(student.chosen, -slope), rejected: filled(student.rejected, slope) },
    margin,
  };
}

/** Odds ratio preference optimisation: cross-entropy on the chosen side, plus β · −log σ(log odds ratio). */
export function orpoLoss(student: Logprobs, beta: number, { pairs, chosenTokens }: PairBatch): PairLoss {
  const [chosen, rejected] = [logOdds(student.chosen), logOdds(student.rejected)];
  const margin = chosen.value - rejected.value;
  const slope = (beta * sigmoid(-margin)) / pairs;
  const imitation = sftLoss(student.chosen, chosenTokens);
  return {
    loss: imitation.loss + (beta * softplus(-margin)) / pairs,
    gradient: {
      chosen: imitation.gradient.map((own) => own - slope * chosen.slope),
      rejected: filled(student.rejected, slope * rejected.slope),
    },
    margin,
  };
}

/** log(p / (1 − p)), where p is the geometric mean of the tokens' probabilities, and its slope for any one token. */
function logOdds(logprobs: ArrayLike<number>): { value: number; slope: number } {
  const held = Math.min(mean(logprobs), MAX_MEAN_LOGPROB);
  const complement = -Math.expm1(held);
  return { value: held - Math.log(complement), slope: 1 / (complement * logprobs.length) };
}

function logRatio({ chosen, rejected }: Logprobs): number {
  return sum(chosen) - sum(rejected);
}

function filled(like: ArrayLike<number>, value: number): Float32Array {
  return new Float32Array(like.length).fill(value);
}

function sigmoid(x: number): number {
  return 1 / (1 + Math.exp(-x));
}

function softplus(x: number): number {
  return Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
}
