// Losses at one position. Each takes the student's logprobs first, and its gradient is with respect to those.

/** A loss on the logprob of one token. */
export interface TokenLoss {
  loss: number;
  slope: number;
}

/** Log-ratios are cut here before they are exponentiated. */
export const MAX_LOG_RATIO = 20;
/** Rounding can make the top k sum to more than 1, and their float32 sum says nothing of a tail below this. */
const MIN_TAIL = 1e-6;

export function crossEntropy(student: number): TokenLoss {
  return { loss: -student, slope: -1 };
}

/** With `advantage = teacher − student` held constant, its gradient on sampled tokens estimates that of KL(student‖teacher). */
export function sampledReverseKl(student: number, advantage: number): TokenLoss {
  return { loss: -advantage * student, slope: -advantage };
}

/** The k3 estimate of KL(student‖base) from a token that the student sampled. */
export function klToBase(student: number, base: number): TokenLoss {
  const logRatio = Math.min(base - student, MAX_LOG_RATIO);
  return { loss: Math.expm1(logRatio) - logRatio, slope: logRatio < MAX_LOG_RATIO ? -Math.expm1(logRatio) : 0 };
}

/** A constant weight that corrects for a token sampled by older weights. Both logprobs need the same temperature. */
export function clippedRatio(current: number, sampled: number, clip: number): number {
  return Math.min(Math.exp(current - sampled), clip);
}

/**
 * The generalised Jensen-Shannon divergence over k tokens and one bucket for all the others:
 * α·KL(teacher‖m) + (1−α)·KL(student‖m), where m = α·teacher + (1−α)·student. That vanishes at α = 0 and α = 1,
 * so those stand for its limits after scaling: KL(teacher‖student) and KL(student‖teacher).
 */
export function topKJsd(
  student: ArrayLike<number>,
  teacher: ArrayLike<number>,
  alpha: number,
): { loss: number; slopes: Float64Array } {
  const studentTail = tailOf(student);
  const tail = bucketLoss(Math.log(studentTail), Math.log(tailOf(teacher)), alpha);
  const tailSlope = studentTail > MIN_TAIL ? tail.slope / studentTail : 0;
  const slopes = new Float64Array(student.length);
  let loss = tail.loss;
  for (let i = 0; i < student.length; i++) {
    const bucket = bucketLoss(student[i]!, teacher[i]!, alpha);
    loss += bucket.loss;
    // What a token gains, the tail loses.
    slopes[i] = bucket.slope - Math.exp(student[i]!) * tailSlope;
  }
  return { loss, slopes };
}

function tailOf(logprobs: ArrayLike<number>): number {
  let tail = 1;
  for (let i = 0; i < logprobs.length; i++) tail -= Math.exp(logprobs[i]!);
  return Math.max(tail, MIN_TAIL);
}

/**
 * One bucket's share of the divergence. The two KLs carry a further ±(s − q), which sums to 0 over the buckets but
 * keeps each share and slope at 0 where the two agree, so that nothing large has to cancel through a tiny tail.
 */
function bucketLoss(student: number, teacher: number, alpha: number): TokenLoss {
  const s = Math.exp(student);
  const q = Math.exp(teacher);
  if (alpha === 0) return { loss: q * (teacher - student) + s - q, slope: s - q };
  if (alpha === 1) return { loss: s * (student - teacher) - s + q, slope: s * (student - teacher) };
  const larger = Math.max(student, teacher);
  const mixture = larger + Math.log(alpha * Math.exp(teacher - larger) + (1 - alpha) * Math.exp(student - larger));
  const slope = (1 - alpha) * s * (student - mixture);
  return { loss: alpha * q * (teacher - mixture) + slope, slope };
}
