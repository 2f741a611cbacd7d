// What a trace's calls add up to.
import type { Usage } from "./exchange.ts";
import type { Trace } from "./trace.ts";

export interface TimeSplit {
  /** Milliseconds during which at least one call was running. */
  modelMs: number;
  /** The rest of the trace's time: tools and the agent's own code. */
  harnessMs: number;
}

export function timeSplit({ info, calls }: Trace): TimeSplit {
  let modelMs = 0;
  let coveredUntil = info.startedAt;
  for (const call of calls.toSorted((a, b) => a.startedAt - b.startedAt)) {
    modelMs += Math.max(0, call.endedAt - Math.max(call.startedAt, coveredUntil));
    coveredUntil = Math.max(coveredUntil, call.endedAt);
  }
  return { modelMs, harnessMs: Math.max(info.endedAt ?? 0, coveredUntil) - info.startedAt - modelMs };
}

export type TokenTotals = Required<Omit<Usage, "cost">>;

export function totalUsage(calls: readonly { usage?: Omit<Usage, "cost"> }[]): TokenTotals {
  const total = { promptTokens: 0, completionTokens: 0, cachedTokens: 0, reasoningTokens: 0 };
  for (const { usage } of calls) {
    if (!usage) continue;
    total.promptTokens += usage.promptTokens;
    total.completionTokens += usage.completionTokens;
    total.cachedTokens += usage.cachedTokens ?? 0;
    total.reasoningTokens += usage.reasoningTokens ?? 0;
  }
  return total;
}
