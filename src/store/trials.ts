// What `teach` measured: of one lesson, or of the harness that teaches preferences by feedback.
import type { Store } from "./store.ts";

export interface Trial<Result = unknown> {
  id: string;
  /** The result is a `TeachResult`, or a `HarnessReport` that grows as the harness goes. */
  kind: "lesson" | "harness";
  /** The lesson's sentence, or the preferences' names. */
  title: string;
  baseModel: string;
  startedAt: number;
  /** Absent until it has finished. */
  endedAt?: number;
  result: Result;
}

/** Adds it, or replaces the one with its id. */
export function saveTrial(store: Store, trial: Trial): void {
  const upsert = store.sql(
    "INSERT INTO trials (id, data) VALUES (?, ?) ON CONFLICT DO UPDATE SET data = excluded.data",
  );
  store.commitDurably(() => upsert.run(trial.id, JSON.stringify(trial)));
}

export function findTrial(store: Store, id: string): Trial | undefined {
  const row = store.sql("SELECT data FROM trials WHERE id = ?").get(id);
  return row && JSON.parse(row.data);
}

/** Newest first. */
export function listTrials(store: Store, page: { limit: number; offset?: number; kind?: Trial["kind"] }): Trial[] {
  const rows: { data: string }[] = store
    .sql("SELECT data FROM trials WHERE ?3 IS NULL OR data ->> 'kind' = ?3 ORDER BY seq DESC LIMIT ?1 OFFSET ?2")
    .all(page.limit, page.offset ?? 0, page.kind ?? null);
  return rows.map(({ data }) => JSON.parse(data));
}
