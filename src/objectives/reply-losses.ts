// Losses of a whole reply, averaged over its tokens so that a long reply counts no more than a short one.
import { crossEntropy, klToBase, sampledReverseKl, type TokenLoss, topKJsd } from "./token-losses.ts";

export interface Loss {
  loss: number;
  /** ∂loss/∂logprob, parallel to the student's logprobs. */
  gradient: Float32Array;
}

/** Constant weights, one for each position; all 1 if absent. */
type Weights = ArrayLike<number> | undefined;

export function meanCrossEntropy(student: ArrayLike<number>): Loss {
  return meanOverTokens(student.length, undefined, (at) => crossEntropy(student[at]!));
}

export function meanReverseKl(student: ArrayLike<number>, advantages: ArrayLike<number>, weights?: Weights): Loss {
  return meanOverTokens(student.length, weights, (at) => sampledReverseKl(student[at]!, advantages[at]!));
}

export function meanKlToBase(student: ArrayLike<number>, base: ArrayLike<number>, weights?: Weights): Loss {
  return meanOverTokens(student.length, weights, (at) => klToBase(student[at]!, base[at]!));
}

/** `student` and `teacher` have a row of `k` logprobs for each position, of the same ids. */
export function meanJsd(
  student: Float32Array | Float64Array,
  teacher: Float32Array | Float64Array,
  { k, alpha }: { k: number; alpha: number },
  weights?: Weights,
): Loss {
  const positions = student.length / k;
  const gradient = new Float32Array(student.length);
  let loss = 0;
  for (let at = 0; at < positions; at++) {
    const weight = (weights?.[at] ?? 1) / positions;
    const row = topKJsd(student.subarray(at * k, (at + 1) * k), teacher.subarray(at * k, (at + 1) * k), alpha);
    loss += weight * row.loss;
    for (const [column, slope] of row.slopes.entries()) gradient[at * k + column] = weight * slope;
  }
  return { loss, gradient };
}

export function scaled({ loss, gradient }: Loss, factor: number): Loss {
  return { loss: loss * factor, gradient: gradient.map((slope) => slope * factor) };
}

function meanOverTokens(length: number, weights: Weights, lossAt: (at: number) => TokenLoss): Loss {
  const gradient = new Float32Array(length);
  let loss = 0;
  for (let at = 0; at < length; at++) {
    const weight = (weights?.[at] ?? 1) / length;
    const token = lossAt(at);
    loss += weight * token.loss;
    gradient[at] = weight * token.slope;
  }
  return { loss, gradient };
}
