import type { TokenSegment } from "../../server/dashboard/tokens.ts";

export type Colouring = "mask" | "logprob" | "advantage";

/** Tokens to draw. `logprobs` is parallel to the end of `ids`, and its length says how many were sampled. */
export type Strand = Pick<TokenSegment, "ids" | "pieces" | "logprobs" | "advantages"> & Partial<TokenSegment>;

export interface Palette {
  colouring: Colouring;
  special: ReadonlySet<number>;
  /** The size of advantage that gets the strongest colour. */
  scale: number;
}

export interface Reading {
  sampled: boolean;
  logprob?: number | null;
  advantage?: number;
}

export function readingAt({ ids, logprobs, advantages }: Strand, index: number): Reading {
  const at = index - (ids.length - logprobs.length);
  return { sampled: at >= 0, logprob: logprobs[at], advantage: advantages?.[at] };
}

export function paletteOf(strands: readonly Strand[], colouring: Colouring, special: readonly number[]): Palette {
  const advantages = strands.flatMap(({ advantages = [] }) => advantages);
  return {
    colouring,
    special: new Set(special),
    scale: advantages.reduce((most, value) => Math.max(most, Math.abs(value)), 0),
  };
}

/** A class for the hue, and how strong it is from 0 to 1. */
export function tintOf({ sampled, logprob, advantage }: Reading, { colouring, scale }: Palette): [string, number] {
  if (!sampled) return ["given", 0];
  if (colouring === "mask") return ["sampled", 0.55];
  if (colouring === "logprob") return ["unlikely", 1 - Math.exp(logprob ?? 0)];
  // A root, or one large advantage would leave all the others blank.
  return advantage ? [advantage > 0 ? "raised" : "lowered", Math.sqrt(Math.abs(advantage) / scale)] : ["raised", 0];
}
