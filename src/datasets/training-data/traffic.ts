// Recorded traces as examples, one in memory at a time.
import { type Selection, tracesByEpisode } from "../../store/selection.ts";
import type { Store } from "../../store/store.ts";
import { loadHead, loadTrace } from "../../store/traces.ts";
import { rewardOf } from "../../trace/graph.ts";
import type { TraceInfo } from "../../trace/trace.ts";
import { whyUntrained } from "../samples.ts";
import type { TraceExample } from "./example.ts";
import { type Redact, redactTrace } from "./redaction.ts";

/** A trace must match all that are given. */
export interface Traffic extends Selection {
  /** When it began, in milliseconds since the epoch: at or after `since`, and before `until`. */
  since?: number;
  until?: number;
  /** A trace with no reward is then left out too. */
  minReward?: number;
  redact?: Redact;
}

/** Why a trace of the chosen run and tag is left out, if it is. */
export function whyLeftOut(
  info: TraceInfo,
  { since = -Infinity, until = Infinity, minReward }: Traffic,
): string | undefined {
  if (info.startedAt < since || info.startedAt >= until) return "outside_dates";
  const untrained = whyUntrained(info);
  if (untrained) return untrained;
  const reward = rewardOf(info);
  // An episode that failed, or is still running, says nothing about the policy.
  if (reward === null) return info.run === undefined && minReward === undefined ? undefined : "not_scored";
  return reward < (minReward ?? -Infinity) ? "low_reward" : undefined;
}

/** Oldest first. `skip` is told why each trace that gives no example was left out. */
export async function* recordedExamples(
  store: Store,
  traffic: Traffic,
  skip: (reason: string) => void,
): AsyncGenerator<TraceExample> {
  // Read ahead, since the caller may write to the store between examples.
  for (const id of [...tracesByEpisode(store, traffic)].flat()) {
    const head = loadHead(store, id);
    const reason = head && whyLeftOut(head.info, traffic);
    const trace = reason ? undefined : loadTrace(store, id);
    if (!trace?.nodes.some(({ message }) => message.role === "assistant")) skip(reason ?? "no_reply");
    else
      yield {
        kind: "trace",
        place: `trace ${id}`,
        trace: traffic.redact ? await redactTrace(trace, traffic.redact) : trace,
      };
  }
}
