import type { Store } from "../../src/store/store.ts";
import { loadTrace } from "../../src/store/traces.ts";

/** Every trace, or those of one run, oldest first. */
export function listTraces(store: Store, { run }: { run?: string } = {}) {
  const rows: { id: string }[] = store
    .sql("SELECT id FROM traces WHERE ?1 IS NULL OR run = ?1 ORDER BY seq")
    .all(run ?? null);
  return rows.flatMap(({ id }) => loadTrace(store, id) ?? []);
}
