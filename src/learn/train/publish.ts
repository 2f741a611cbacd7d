// Makes the best step's weights a version. The version that it would replace competes on the validation tasks too.
import { findAdapter, findHead, type Verdict } from "../../store/adapters.ts";
import { publishVersion } from "../../store/publish-version.ts";
import { saveTraining, type Training } from "../../store/trainings.ts";
import { messageOf } from "../../trace/errors.ts";
import type { Version } from "../../trace/trace.ts";
import { refuseCollapse } from "../update.ts";
import { bestStep, referenceTo, weightsAfter } from "./checkpoints.ts";
import type { Examiner } from "./examiner.ts";
import { evaluating, type Job, note } from "./job.ts";
import { wantsValidation } from "./settings.ts";

export async function publishBest(job: Job, examiner: Examiner | undefined): Promise<void> {
  const { store, model, settings, training } = job;
  const step = bestStep(job);
  const checkpoint = weightsAfter(job, step)!;
  await refuseCollapse(model, checkpoint);
  while (!training.chosen) {
    const replaces = findHead(store, training.adapter, model.name);
    const competes = replaces && examiner && wantsValidation(settings);
    const verdict = competes ? await evaluating(job, () => verdictOn(job, examiner, step, replaces)) : undefined;
    const chosen = (version: Version): Training["chosen"] => ({
      step,
      version: referenceTo(version),
      refusal: verdict?.reason,
    });
    const draft = await model.learner.open(checkpoint);
    try {
      const published = await publishVersion(store, {
        adapter: training.adapter,
        baseModel: model.name,
        replaces,
        origin: { training: training.id, from: training.from },
        save: (folder) => draft.save(folder),
        discard: async (saved) => model.learner.discard?.(saved),
        gate: verdict && (async () => verdict),
        alongside: (version) => saveTraining(store, { ...training, chosen: chosen(version) }),
      });
      training.chosen = published && chosen(published);
    } finally {
      await draft.close();
    }
  }
}

/** Undefined where nothing is held out for validation. */
async function verdictOn(job: Job, examiner: Examiner, step: number, old: Version): Promise<Verdict | undefined> {
  const own =
    job.training.validations.find((validation) => validation.step === step) ??
    (await examiner.validate(weightsAfter(job, step)!, `step-${step}`));
  if (!own) return undefined;
  function verdict(passed: boolean, detail: string, limit?: number): Verdict {
    const checks: Verdict["checks"] = [{ name: "eval", passed, value: own!.value, limit, detail }];
    return { passed, reason: passed ? undefined : detail, checks };
  }
  try {
    const { value: bar } = (await examiner.validate(old, `version-${old.number}`))!;
    const detail = `Its validation ${examiner.metric} is ${own.value.toFixed(3)}, and that of ${referenceTo(old)} is ${bar.toFixed(3)}.`;
    // Equal means can differ by rounding.
    return verdict(own.value >= bar - 1e-9, detail, bar);
  } catch (error) {
    // The old weights may be another engine's, which is no reason to lose the training.
    job.options.signal?.throwIfAborted();
    return verdict(false, `It could not be compared with ${referenceTo(old)}: ${messageOf(error)}`);
  }
}

/** Whether the chosen version answers requests. If it does not, a note says why. */
export function checkServed(job: Job): boolean {
  const { adapter, chosen } = job.training;
  const { version, refusal } = chosen!;
  const found = findAdapter(job.store, adapter);
  if (found && version === `${found.name}@${found.serving}`) return true;
  if (refusal) note(job, `${version} is not served. ${refusal} To serve it anyway: turnloom adapters use ${version}`);
  else if (found?.pinned) note(job, `"${adapter}" is pinned to another version, which goes on serving.`);
  return false;
}
