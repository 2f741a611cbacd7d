// Whether an episode failed, and whose fault that was.
import type { EpisodeRecord, PhaseTimes } from "../store/runs.ts";
import type { Failure, Trace } from "../trace/trace.ts";
import { describeError } from "./describe-error.ts";
import { isCleanStop } from "./live-agent.ts";
import type { Ending } from "./live-episode.ts";

export function failureOf(
  ending: Ending,
  traces: Trace[],
  thrown: { error: unknown } | undefined,
  ms: PhaseTimes,
  timeoutMs: number,
): EpisodeRecord["error"] {
  if (ending.kind === "failed") return { blame: ending.blame, message: ending.message };
  // Even where the agent swallowed the error, what it returned says nothing about the model.
  const failure = traces.map(lastingFailure).find(Boolean);
  if (failure) return { blame: "provider", message: failure.message, status: failure.status };
  if (ending.kind === "timed_out") {
    const message = `Timed out after ${timeoutMs / 1000} s`;
    if (ending.inTool) return { blame: "tool", message: `${message}, in ${ending.inTool}.` };
    if (ms.model + ms.harness === 0) return { blame: "tool", message: `${message}, in set-up.` };
    if (ms.model > ms.harness) return { blame: "provider", message: `${message}, mostly waiting for the model.` };
    return { blame: "agent", message: `${message}.` };
  }
  // An SDK turns a limit into an error of its own.
  if (!thrown || isCleanStop(thrown.error) || traces.some(({ info }) => info.stopReason)) return undefined;
  return { blame: "agent", message: describeError(thrown.error) };
}

/** A failed call that the agent never got past. A call that was already running beside it is no recovery. */
function lastingFailure({ calls }: Trace): Failure | undefined {
  const at = calls.findLastIndex(({ error }) => error && error.kind !== "cancelled" && error.kind !== "context_length");
  const failed = calls[at];
  if (!failed) return undefined;
  const recovered = calls.slice(at + 1).some(({ error, startedAt }) => !error && startedAt >= failed.endedAt);
  return recovered ? undefined : failed.error;
}
