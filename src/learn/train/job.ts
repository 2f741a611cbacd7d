import { overlay } from "../../envs/checks.ts";
import type { Env } from "../../envs/env.ts";
import type { Store } from "../../store/store.ts";
import { saveTraining, type Training } from "../../store/trainings.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { Version } from "../../trace/trace.ts";
import type { TrainableModel } from "../sequences.ts";
import type { Skip } from "./method.ts";
import type { TrainOptions } from "./options.ts";
import type { TrainSettings } from "./settings.ts";

/** What the parts of one training share. */
export interface Job {
  store: Store;
  model: TrainableModel;
  env: Env | undefined;
  options: TrainOptions;
  settings: TrainSettings;
  /** Absent for the base model. */
  start: Version | undefined;
  /** Changed in place, and stored by `saveJob`. */
  training: Training;
}

export function saveJob({ store, training }: Job): void {
  store.commitDurably(() => saveTraining(store, training));
}

export function note({ training, options }: Job, text: string): void {
  if (!training.notes.includes(text)) training.notes.push(text);
  options.onProgress?.({ type: "note", text });
}

/** As the gateway would set them, so that what is rendered for training is what a rollout sees. */
export function variablesOf({ model, env, options }: Job, agent: string): JsonObject {
  const own = env?.agents?.[agent];
  const { reasoningEffort } = overlay(env?.settings, own?.settings, options.settings);
  const forEffort = reasoningEffort === undefined ? {} : model.renderer.variablesForEffort(reasoningEffort);
  return { ...(own?.variables ?? model.variables), ...forEffort };
}

/** A `Skip` that adds to `counts`. */
export function countingInto(counts: Record<string, number>): Skip {
  return (reason, count = 1) => {
    if (count > 0) counts[reason] = (counts[reason] ?? 0) + count;
  };
}

export function describeSkipped(counts: Record<string, number>): string {
  return Object.entries(counts)
    .map(([reason, count]) => `${count} ${reason}`)
    .join(", ");
}

/** Adds the time that `work` takes to the training's time in evaluation. */
export async function evaluating<T>({ training }: Job, work: () => Promise<T>): Promise<T> {
  const startedAt = performance.now();
  try {
    return await work();
  } finally {
    training.seconds.evaluation += (performance.now() - startedAt) / 1000;
  }
}
