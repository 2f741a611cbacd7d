// The steps of a training: gather a batch, add up its gradient, step, and now and then save and validate.
import type { Draft } from "../../engines/learner.ts";
import { deleteStepsAfter, listSteps, saveStep, saveTraining, type TrainingStep } from "../../store/trainings.ts";
import { mean, sum } from "../../trace/arithmetic.ts";
import { ADAM } from "../update.ts";
import { bestStep, openDraft, pruneCheckpoints, saveCheckpoint, weightsAfter } from "./checkpoints.ts";
import type { Examiner } from "./examiner.ts";
import { type Gathered, openFeed } from "./feed.ts";
import { countingInto, evaluating, type Job, note, saveJob } from "./job.ts";
import type { Plan } from "./method.ts";
import { accumulateTerms } from "./micro-batches.ts";
import { learningRateAt } from "./schedule.ts";
import { wantsValidation } from "./settings.ts";

const CHECKPOINT_SECONDS = 60;
const USUAL_VALIDATIONS = 4;

/** Goes on from the last checkpoint, and ends with the last step saved. */
export async function runSteps(job: Job, plan: Plan, examiner: Examiner | undefined): Promise<void> {
  const { store, options, settings, training } = job;
  const { plannedSteps } = training;
  const budget = 60 * (settings.minutes ?? Infinity);
  const staleness = plan.onPolicy ? settings.maxStaleness : 0;
  let done = training.checkpoint;
  await store.commit(() => deleteStepsAfter(store, training.id, done));
  const seconds = listSteps(store, training.id).map((step) => step.seconds);
  let validates = examiner !== undefined && wantsValidation(settings);

  function progressAfter(steps: number): number {
    return plannedSteps ? steps / plannedSteps : sum(seconds.slice(0, steps)) / budget;
  }

  /** The cap is kept by not beginning a step that would be likely to pass it. */
  function isOver(): boolean {
    return done === plannedSteps || (done > 0 && sum(seconds) + mean(seconds) > budget);
  }

  function validationIsDue(): boolean {
    if (!validates || done === 0 || training.validations.at(-1)?.step === done) return false;
    // With one candidate there is nothing to choose, and no curve to draw.
    if (isOver()) return training.validations.length > 0 || settings.validateEvery !== undefined;
    if (settings.validateEvery) return done % settings.validateEvery === 0;
    const part = (steps: number): number => Math.floor(USUAL_VALIDATIONS * progressAfter(steps));
    return part(done) > part(done - 1);
  }

  function checkpointIsDue(): boolean {
    if (plan.onPolicy || isOver() || validationIsDue()) return true;
    if (options.checkpointEvery) return done % options.checkpointEvery === 0;
    return sum(seconds.slice(training.checkpoint)) >= CHECKPOINT_SECONDS;
  }

  function prune(): Promise<void> {
    const { checkpoint } = training;
    const inUse = (step: number): boolean => step <= checkpoint && step >= checkpoint - staleness;
    return pruneCheckpoints(job, (step) => inUse(step) || step === bestStep(job));
  }

  async function validate(): Promise<void> {
    const score = await evaluating(job, () => examiner!.validate(weightsAfter(job, done)!, `step-${done}`));
    if (score) {
      const validation = { step: done, ...score };
      training.validations.push(validation);
      options.onProgress?.({ type: "validation", metric: examiner!.metric, validation });
    } else {
      validates = false;
      note(job, "Nothing is held out for validation, so the last weights are kept.");
    }
    saveJob(job);
  }

  async function learn(draft: Draft, { batch, facts }: Gathered, startedAt: number): Promise<TrainingStep> {
    const weights = plan.onPolicy ? weightsAfter(job, done) : undefined;
    const terms = await plan.terms(batch, { weights, skip: countingInto(facts.skipped) });
    const measured = await accumulateTerms(draft, terms, settings.microBatchTokens, options.signal);
    const from = progressAfter(done);
    const to = plannedSteps ? progressAfter(done + 1) : from + secondsSince(startedAt) / budget;
    const learningRate = learningRateAt(settings, from, to);
    const { weightDecay, maxGradNorm } = settings;
    const stepped = terms.length > 0 && (await draft.step({ ...ADAM, learningRate, weightDecay, maxGradNorm }));
    // Some servers report no norm.
    const gradNorm = stepped && !Number.isNaN(stepped.gradNorm) ? stepped.gradNorm : undefined;
    return { step: done + 1, ...measured, gradNorm, learningRate, ...facts, seconds: secondsSince(startedAt) };
  }

  /** The record names a checkpoint only once that is on disk, and in the same commit as its step. */
  async function record(draft: Draft, step: TrainingStep, startedAt: number): Promise<void> {
    done = seconds.push(step.seconds);
    if (checkpointIsDue()) {
      await saveCheckpoint(job, draft, done);
      training.checkpoint = done;
      step.seconds = secondsSince(startedAt);
      seconds[done - 1] = step.seconds;
    }
    training.seconds.training = sum(seconds);
    store.commitDurably(() => {
      saveStep(store, training.id, step);
      saveTraining(store, training);
    });
    const secondsLeft = Math.min(((plannedSteps ?? Infinity) - done) * mean(seconds), budget - sum(seconds));
    options.onProgress?.({ type: "step", step, plannedSteps, secondsLeft: Math.max(0, secondsLeft) });
  }

  await prune();
  const draft = await openDraft(job);
  const feed = openFeed(job, plan, staleness);
  try {
    for (;;) {
      if (validationIsDue()) await validate();
      await prune();
      if (isOver()) return;
      options.signal?.throwIfAborted();
      const startedAt = performance.now();
      await record(draft, await learn(draft, await feed.take(done + 1), startedAt), startedAt);
    }
  } catch (error) {
    // A half-made gradient is no part of a checkpoint, so an interrupted training loses only the step it was in.
    if (options.signal?.aborted && done > training.checkpoint) {
      await saveCheckpoint(job, draft, done);
      training.checkpoint = done;
    }
    throw error;
  } finally {
    await feed.close();
    await draft.close();
  }
}

function secondsSince(startedAt: number): number {
  return (performance.now() - startedAt) / 1000;
}
