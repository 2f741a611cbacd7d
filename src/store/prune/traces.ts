import type { Store } from "../store.ts";
import { deleteTrace } from "../traces.ts";
import type { Pruned, PruneRequest } from "./request.ts";
import { inSlices, SLICE_MS } from "./slices.ts";

// Each of these is a condition on a row of `traces`, where :before is the moment.
export const IS_OLD = `info ->> 'startedAt' < :before AND coalesce(info ->> 'endedAt', 0) < :before
  AND coalesce((SELECT data ->> 'endedAt' FROM calls WHERE trace = traces.seq ORDER BY position DESC LIMIT 1), 0) < :before
  AND NOT EXISTS (SELECT 1 FROM feedback WHERE trace = traces.id AND data ->> 'createdAt' >= :before)`;
/** Later updates rehearse the prompts of remarks and corrections, for as long as any weights come from them. */
export const FEEDBACK_NEEDS = `EXISTS (SELECT 1 FROM feedback WHERE trace = traces.id AND (status = 'pending'
  OR data ->> 'kind' IN ('remark', 'correction') AND EXISTS (
    SELECT 1 FROM versions WHERE adapter = feedback.adapter AND number >= feedback.data ->> 'version' AND NOT pruned)))`;

/** Traffic that began by `trafficUntil` stays. */
export async function pruneTraces(
  store: Store,
  request: PruneRequest,
  trafficUntil: number,
  pruned: Pruned,
): Promise<void> {
  const { before, only, dryRun } = request;
  const due = `SELECT seq, id, ${FEEDBACK_NEEDS} OR run IS NULL AND info ->> 'startedAt' <= :trafficUntil AS needed,
      (SELECT count(*) FROM feedback WHERE trace = traces.id) AS feedback
    FROM traces WHERE seq > :after AND ${IS_OLD} AND (run IN (SELECT value FROM json_each(:runs))
      OR :outsideRuns AND NOT EXISTS (SELECT 1 FROM runs WHERE id = traces.run))`;
  const terms = { before, trafficUntil, runs: JSON.stringify(pruned.runs), outsideRuns: Number(only !== "runs") };
  const page = store.sql(`${due} ORDER BY seq LIMIT 64`);
  const stillDue = store.sql(`${due} AND seq <= :last ORDER BY seq`);
  let after = 0;

  /** Under the lock it reads the page again, since a call or feedback may have come in between. */
  function takePage(last: number): void {
    const deadline = performance.now() + SLICE_MS;
    for (const { seq, id, needed, feedback } of stillDue.all({ ...terms, after, last })) {
      after = seq;
      pruned[needed ? "keptTraces" : "traces"] += 1;
      if (needed) continue;
      pruned.feedback += feedback;
      if (dryRun) continue;
      store.sql("DELETE FROM feedback WHERE trace = ?").run(id);
      deleteTrace(store, id);
      if (performance.now() > deadline) return;
    }
    after = last;
  }

  await inSlices(() => {
    const last: number | undefined = page.all({ ...terms, after }).at(-1)?.seq;
    if (last === undefined) return false;
    if (dryRun) takePage(last);
    else store.commitDurably(() => takePage(last));
    return true;
  });
  if (only === "runs") return;
  // Feedback whose reply was never found has no trace to go with.
  const stray = "FROM feedback WHERE trace = '' AND data ->> 'createdAt' < ?";
  pruned.feedback += store.sql(`SELECT count(*) AS count ${stray}`).get(before).count;
  if (!dryRun) store.commitDurably(() => store.sql(`DELETE ${stray}`).run(before));
}
