// A recorded run's pairs, with one task's traces in memory at a time.
import { findRun } from "../../store/runs.ts";
import { runHasTraces } from "../../store/selection.ts";
import type { Store } from "../../store/store.ts";
import { loadTrace } from "../../store/traces.ts";
import type { Trace } from "../../trace/trace.ts";
import { type PairChoice, pairsOfTraces, type TracePair } from "./trace-pairs.ts";

/** A run may be known only by its imported traces. */
export function assertRun(store: Store, run: string): void {
  if (!runHasTraces(store, run)) findRun(store, run);
}

/** Each task's traces, oldest first. It throws if the store has no such run. */
export function* tracesByTask(store: Store, run: string): Generator<Trace[]> {
  assertRun(store, run);
  const query = `SELECT json_group_array(id ORDER BY seq) AS ids FROM traces WHERE run = ?
    GROUP BY info ->> 'task' ORDER BY min(seq)`;
  // All the ids first, so that the caller can write to the store in between.
  const tasks: { ids: string }[] = store.sql(query).all(run);
  for (const { ids } of tasks) yield (JSON.parse(ids) as string[]).flatMap((id) => loadTrace(store, id) ?? []);
}

export function* pairsOfRun(store: Store, run: string, choice: PairChoice = {}): Generator<TracePair> {
  for (const traces of tracesByTask(store, run)) yield* pairsOfTraces(traces, choice);
}
