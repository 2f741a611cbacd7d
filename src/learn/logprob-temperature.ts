import type { Call } from "../trace/trace.ts";

/** The temperature that a call's recorded logprobs were taken at. A greedy reply's are those of temperature 1. */
export function logprobTemperature({ logprobKind, settings }: Call): number {
  return logprobKind === "raw" ? 1 : settings.temperature || 1;
}
