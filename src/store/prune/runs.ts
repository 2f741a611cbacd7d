import { rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { UsageError } from "../../trace/errors.ts";
import { bytesIn } from "../folders.ts";
import { lockRun, type Release } from "../locks.ts";
import { listRuns } from "../runs.ts";
import type { Store } from "../store.ts";
import { deleteStepsAfter, findTraining, listTrainings, type Training } from "../trainings.ts";
import type { Pruned, PruneRequest } from "./request.ts";
import { SLICE_MS } from "./slices.ts";
import { FEEDBACK_NEEDS, IS_OLD } from "./traces.ts";

/** A training goes or stays with all its runs. Returns the trainings that stay and can be resumed. */
export async function pruneRuns(
  store: Store,
  { before, only, dryRun }: PruneRequest,
  pruned: Pruned,
): Promise<{ trainings: Training[]; checkpointBytes: number }> {
  const runs = listRuns(store);
  const holdsBack = store.sql(
    `SELECT 1 FROM traces WHERE run = :id AND (NOT (${IS_OLD}) OR ${FEEDBACK_NEEDS}) LIMIT 1`,
  );
  const resumable: Training[] = [];
  let checkpointBytes = 0;

  /** `owner` is a training's id or an eval's. False if it stays. */
  async function prune(owner: string, training?: Training): Promise<boolean> {
    const own = runs.filter(({ id, config }) => id === owner || config.training === owner);
    const ids = own.map(({ id }) => id);
    if (only === "traces" || (training?.updatedAt ?? 0) >= before) return false;
    if (own.some(({ id, startedAt }) => startedAt >= before || holdsBack.get({ id, before }))) return false;
    if (resumable.some(({ input }) => ids.includes(input))) return false;
    const release = lockIfIdle(store, owner);
    if (!release) return false;
    try {
      const unfinished = training !== undefined && training.status !== "finished" && training.items > 0;
      pruned.runs.push(...ids);
      if (unfinished) pruned.trainings.push(owner);
      if (dryRun || !(unfinished || ids.length > 0)) return true;
      store.commitDurably(() => {
        for (const id of ids) deleteRun(store, id);
        if (training) stripTraining(store, findTraining(store, owner)!);
      });
      const checkpoints = join(store.home, "trainings", owner);
      checkpointBytes += bytesIn(checkpoints);
      await rm(checkpoints, { recursive: true, force: true });
      await sleep(SLICE_MS);
      return true;
    } finally {
      release();
    }
  }

  // Newest first, so that a training is judged before any whose run it learns from.
  const trainings = listTrainings(store);
  for (const training of trainings) {
    if (!(await prune(training.id, training)) && training.status !== "finished") resumable.push(training);
  }
  const trained = new Set<unknown>(trainings.map(({ id }) => id));
  for (const { id, config } of runs) if (!trained.has(id) && !trained.has(config.training)) await prune(id);
  return { trainings: resumable, checkpointBytes };
}

function lockIfIdle(store: Store, id: string): Release | undefined {
  try {
    return lockRun(store, id);
  } catch (error) {
    if (error instanceof UsageError) return undefined;
    throw error;
  }
}

/** Its traces are then outside any run, so if this process is killed the next one takes them. */
function deleteRun(store: Store, id: string): void {
  store.sql("DELETE FROM episodes WHERE task IN (SELECT seq FROM run_tasks WHERE run = ?)").run(id);
  store.sql("DELETE FROM run_tasks WHERE run = ?").run(id);
  store.sql("DELETE FROM runs WHERE id = ?").run(id);
}

/** The record stays, to say how a version was made. One that made none will start again if it is resumed. */
function stripTraining(store: Store, training: Training): void {
  const { id, chosen, validations, test, notes } = training;
  const change: Partial<Training> = chosen
    ? {
        status: "finished",
        validations: validations.map(({ step, value }) => ({ step, value })),
        test: test && { ...test, runs: undefined },
      }
    : { status: "stopped", items: 0, checkpoint: 0, validations: [] };
  if (!chosen) deleteStepsAfter(store, id, 0);
  const stripped = { ...training, ...change, notes: [...notes, "Its episodes and checkpoints have been pruned."] };
  // Not `saveTraining`, which would make it recent.
  store.sql("UPDATE trainings SET data = ? WHERE id = ?").run(JSON.stringify(stripped), id);
}
