import type { Loss } from "./reply-losses.ts";

/**
 * One sequence's share of the batch's cross-entropy, which is a mean over all `batchTokens` trained tokens.
 * The shares add up to the same loss however the batch is cut.
 */
export function sftLoss(student: ArrayLike<number>, batchTokens: number): Loss {
  let loss = 0;
  for (let at = 0; at < student.length; at++) loss -= student[at]! / batchTokens;
  return { loss, gradient: new Float32Array(student.length).fill(-1 / batchTokens) };
}
