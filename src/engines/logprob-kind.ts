import type { LogprobKind } from "../trace/trace.ts";

/** From the logprob that a server gives the likeliest token when truncation leaves no other, at two temperatures. */
export function kindOfLogprobs(atTemperature1: number, atTemperature2: number): LogprobKind {
  if (atTemperature2 > -1e-4) return "truncated";
  return atTemperature1 - atTemperature2 > 0.2 ? "tempered" : "raw";
}
