// Which traces an export takes. SQLite filters and groups them, so that memory stays flat.
import type { Store } from "./store.ts";

/** A trace must match all that are given. */
export interface Selection {
  run?: string;
  trace?: string;
  tag?: string;
}

const MATCHES = `(?1 IS NULL OR run = ?1) AND (?2 IS NULL OR id = ?2)
  AND (?3 IS NULL OR EXISTS (SELECT 1 FROM json_each(info, '$.tags') WHERE value = ?3))`;

/** The ids of each episode's traces, oldest first. A trace outside any episode comes alone. */
export function* tracesByEpisode(store: Store, { run, trace, tag }: Selection): Generator<string[]> {
  const query = `SELECT json_group_array(id ORDER BY seq) AS ids FROM traces WHERE ${MATCHES}
    GROUP BY run, coalesce(info ->> 'episode', id) ORDER BY min(seq)`;
  for (const { ids } of store.sql(query).iterate(run ?? null, trace ?? null, tag ?? null)) yield JSON.parse(ids);
}

/** The attempts that ended before any agent or judge had a trace. */
export function episodesWithoutTraces(
  store: Store,
  run: string | undefined,
): Iterable<{ run: string; task: string; episode: string }> {
  const query = `SELECT run, id AS task, episodes.data ->> 'id' AS episode FROM run_tasks JOIN episodes ON task = seq
    WHERE (?1 IS NULL OR run = ?1) AND episodes.data -> 'traces' = '{}'
    AND episode NOT IN (SELECT info ->> 'episode' FROM traces WHERE info ->> 'episode' IS NOT NULL)`;
  return store.sql(query).iterate(run ?? null);
}

/** True for a run of this store's own, and false for one that only imported traces name. */
export function isOwnRun(store: Store, run: string): boolean {
  return store.sql("SELECT 1 FROM runs WHERE id = ?").get(run) !== undefined;
}

export function runHasTraces(store: Store, run: string): boolean {
  return store.sql("SELECT 1 FROM traces WHERE run = ? LIMIT 1").get(run) !== undefined;
}
