import type { VNode } from "preact";
import type { TraceDetail } from "../../server/dashboard/queries/traces.ts";
import { duration } from "../lib/format.ts";

/** Each call where it ran. What shows between them is the agent's own code and its tools. */
export function Timeline({ trace: { info, calls, summary } }: { trace: TraceDetail }): VNode {
  const { modelMs, harnessMs } = summary.time;
  const share = (ms: number): string => `${(100 * ms) / Math.max(1, modelMs + harnessMs)}%`;
  return (
    <figure class="card timeline">
      <figcaption class="row small">
        <strong>Timeline</strong>
        <span class="key model aside">Model {duration(modelMs)}</span>
        <span class="key harness">Harness {duration(harnessMs)}</span>
        {summary.errors > 0 && <span class="key failed">Failed call</span>}
      </figcaption>
      <div class="track">
        {calls.map(({ startedAt, endedAt, error }, index) => (
          <i
            key={index}
            class={error && "failed"}
            title={`Call ${index + 1}: ${duration(endedAt - startedAt)}`}
            style={{ left: share(startedAt - info.startedAt), width: share(endedAt - startedAt) }}
          />
        ))}
      </div>
    </figure>
  );
}
