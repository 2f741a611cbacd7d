import { countInto } from "./counts.ts";
import { leavesOf } from "./graph.ts";
import { type TimeSplit, type TokenTotals, timeSplit, totalUsage } from "./timing.ts";
import type { ForkCause, Trace } from "./trace.ts";

export interface TraceSummary {
  trace: string;
  calls: number;
  errors: number;
  branches: number;
  forks: Partial<Record<ForkCause, number>>;
  usage: TokenTotals;
  time: TimeSplit;
}

export function summaryOf(trace: Trace): TraceSummary {
  const { info, nodes, calls } = trace;
  const forks: TraceSummary["forks"] = {};
  for (const { fork } of nodes) if (fork) countInto(forks, fork.cause);
  return {
    trace: info.id,
    calls: calls.length,
    errors: calls.filter((call) => call.error).length,
    branches: leavesOf(trace).length,
    forks,
    usage: totalUsage(calls),
    time: timeSplit(trace),
  };
}
