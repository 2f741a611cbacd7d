// Tokens, and what they cost. Few providers say that, so a user may give prices.
import { z } from "zod";
import type { Spend } from "../store/runs.ts";
import { totalUsage } from "../trace/timing.ts";
import type { Call } from "../trace/trace.ts";

const price = z.number().min(0);
export const PRICES = z.strictObject({ input: price, cached: price, output: price });

/** US dollars for a million tokens. `input` is for those that were not cached, and `output` takes in reasoning. */
export type Prices = z.output<typeof PRICES>;

export function spendOf(calls: readonly Call[], prices: Prices | undefined): Spend {
  return { ...totalUsage(calls), cost: totalCost(calls.map((call) => costOf(call, prices))) };
}

export function totalSpend(parts: readonly Spend[]): Spend {
  const tokens = totalUsage(parts.map((usage) => ({ usage })));
  return { ...tokens, cost: totalCost(parts.map(({ cost }) => cost)) };
}

function costOf({ usage, error }: Call, prices: Prices | undefined): number | null {
  if (!usage) return error ? 0 : null;
  const { promptTokens, cachedTokens = 0, completionTokens, cost } = usage;
  if (cost !== undefined || !prices) return cost ?? null;
  const input = (promptTokens - cachedTokens) * prices.input + cachedTokens * prices.cached;
  return (input + completionTokens * prices.output) / 1e6;
}

/** The known part of a cost would pass for the whole. */
function totalCost(costs: (number | null)[]): number | null {
  return costs.reduce((sum, cost) => (sum === null || cost === null ? null : sum + cost), 0);
}
