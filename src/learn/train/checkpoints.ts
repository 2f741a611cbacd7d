// The weights of a training in progress, at HOME/trainings/ID/STEP. No adapter lists them, so nothing can serve them.
import { existsSync } from "node:fs";
import { mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Draft } from "../../engines/learner.ts";
import type { Version } from "../../trace/trace.ts";
import type { Job } from "./job.ts";

function folderOf({ store, training }: Job): string {
  return join(store.home, "trainings", training.id);
}

export function referenceTo({ adapter, number }: Version): string {
  return `${adapter}@${number}`;
}

/** The weights after that many steps. Undefined for the base model. */
export function weightsAfter(job: Job, step: number): Version | undefined {
  if (step === 0) return job.start;
  return { adapter: job.training.id, number: step, folder: join(folderOf(job), String(step)) };
}

export function openDraft(job: Job): Promise<Draft> {
  const { model, start, settings, training } = job;
  const { rank, alpha = 2 * rank, targets, seed } = settings;
  if (training.checkpoint > 0) return model.learner.open(weightsAfter(job, training.checkpoint)!);
  // Adam's moments from another objective would mislead this one.
  return model.learner.open(start ?? { rank, alpha, targets, seed }, { freshOptimiser: true });
}

export async function saveCheckpoint(job: Job, draft: Draft, step: number): Promise<void> {
  await mkdir(folderOf(job), { recursive: true });
  await draft.save(weightsAfter(job, step)!.folder);
}

/** With none kept, the training's folder goes too. */
export async function pruneCheckpoints(job: Job, isKept?: (step: number) => boolean): Promise<void> {
  const folder = folderOf(job);
  if (!existsSync(folder)) return;
  for (const name of await readdir(folder)) {
    // Anything else is a save that a kill cut short.
    const step = /^\d+$/.test(name) ? Number(name) : undefined;
    if (step !== undefined && isKept?.(step)) continue;
    if (step !== undefined) await job.model.learner.discard?.(weightsAfter(job, step)!);
    await rm(join(folder, name), { recursive: true, force: true });
  }
  if (!isKept) await rm(folder, { recursive: true, force: true });
}

/** The step that validated best, the later of equals; or the last, where there was no validation. */
export function bestStep({ training: { validations, checkpoint } }: Job): number {
  const best = Math.max(...validations.map(({ value }) => value));
  return validations.findLast(({ value }) => value === best)?.step ?? checkpoint;
}
