// Deleting what has been idle since some moment, and giving its space back. Other processes go on meanwhile, so the
// work is done in short transactions. The weights of versions are ../pruning.ts's.
import { databaseBytes, LOCK_WAIT_MS, type Store } from "../store.ts";
import type { Pruned, PruneRequest } from "./request.ts";
import { pruneRuns } from "./runs.ts";
import { inSlices, SLICE_MS } from "./slices.ts";
import { pruneTraces } from "./traces.ts";

export async function pruneStore(store: Store, request: PruneRequest): Promise<Pruned> {
  const pruned: Pruned = { traces: 0, feedback: 0, runs: [], trainings: [], keptTraces: 0 };
  const bytesBefore = databaseBytes(store.home);
  // Deleted rows would otherwise stay legible in pages that still hold others.
  store.sql("PRAGMA secure_delete = FAST").get();
  const { trainings, checkpointBytes } = await pruneRuns(store, request, pruned);
  // A training on traffic reads the same traces again when it is resumed.
  const onTraffic = trainings.filter(({ input }) => input === "traffic");
  await pruneTraces(store, request, Math.max(-1, ...onTraffic.map(({ startedAt }) => startedAt)), pruned);
  if (request.dryRun) return pruned;
  await giveSpaceBack(store);
  return { ...pruned, bytesFreed: checkpointBytes + Math.max(0, bytesBefore - databaseBytes(store.home)) };
}

async function giveSpaceBack(store: Store): Promise<void> {
  const changes = (): number => store.sql("SELECT total_changes() AS count").get().count;
  const freePages = (): number => store.sql("PRAGMA freelist_count").get().freelist_count;
  // The text index keeps deleted words until it is merged. FTS5's manual gives this way to do that bit by bit.
  let pages = -256;
  await inSlices(() => {
    const earlier = changes();
    store.commitDurably(() =>
      store.sql(`INSERT INTO message_text (message_text, rank) VALUES ('merge', ${pages})`).run(),
    );
    pages = Math.abs(pages);
    return changes() - earlier >= 2;
  });
  await inSlices(() =>
    store.commitDurably(() => {
      const earlier = freePages();
      // It frees a page at each step, so it must be read to its end.
      store.sql("PRAGMA incremental_vacuum(512)").all();
      return freePages() < earlier;
    }),
  );
  // The file shrinks when the log is emptied into it. That keeps writers waiting for as long as it waits for readers.
  store.sql("PRAGMA wal_checkpoint(PASSIVE)").get();
  store.sql(`PRAGMA busy_timeout = ${10 * SLICE_MS}`).get();
  store.sql("PRAGMA wal_checkpoint(TRUNCATE)").get();
  store.sql(`PRAGMA busy_timeout = ${LOCK_WAIT_MS}`).get();
}
