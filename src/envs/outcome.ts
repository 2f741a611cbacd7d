// A finished episode as scorers and exports see it, whether it has just been played or comes from the store.
import type { EpisodeRecord, RunTask } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { loadTrace } from "../store/traces.ts";
import { pathTo } from "../trace/graph.ts";
import type { Outcome } from "./episode.ts";
import type { Played } from "./play.ts";
import { MAIN_AGENT } from "./session.ts";
import type { Asker } from "./verdicts.ts";

export function loadPlayed(store: Store, record: EpisodeRecord): Played {
  const traces = Object.entries(record.traces).map(([agent, id]) => {
    const trace = loadTrace(store, id);
    if (!trace) throw new Error(`The trace ${id} of the episode ${record.id} is no longer in the store.`);
    return [agent, trace] as const;
  });
  return { record, traces: Object.fromEntries(traces) };
}

export function outcomeOf(task: RunTask, { record, traces }: Played, asker: Asker): Outcome {
  const { id, rollout, answer, data, stopReason } = record;
  const main = traces[MAIN_AGENT];
  const messages = main?.nodes.length ? pathTo(main, main.nodes.length - 1).map(({ message }) => message) : [];
  return { id, task: JSON.parse(task.data), rollout, answer, data, messages, traces, stopReason, ...asker };
}
