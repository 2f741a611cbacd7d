// One training from end to end: plan, steps, the choice of a version, and the paired test.
import type { EnvSource } from "../../envs/build-env.ts";
import { checkRunOptions } from "../../envs/evaluate.ts";
import { MAIN_AGENT } from "../../envs/session.ts";
import { openModel } from "../../gateway/model.ts";
import { requireVersion } from "../../store/adapters.ts";
import { holdVersion, lockRun } from "../../store/locks.ts";
import type { Store } from "../../store/store.ts";
import { listSteps, saveUsers } from "../../store/trainings.ts";
import { withStore } from "../../store/with-store.ts";
import { messageOf, UsageError } from "../../trace/errors.ts";
import { canTrain } from "../sequences.ts";
import { compareFileWithEnv } from "./checked-rows.ts";
import { pruneCheckpoints } from "./checkpoints.ts";
import { envExaminer } from "./env-examiner.ts";
import { type Examiner, heldOutExaminer } from "./examiner.ts";
import { heldOutTest } from "./held-out-rows.ts";
import { type OpenInput, openInput, splitByHash } from "./input.ts";
import { countingInto, describeSkipped, evaluating, type Job, note, saveJob, variablesOf } from "./job.ts";
import { runSteps } from "./loop.ts";
import type { Method, Plan } from "./method.ts";
import { METHOD_NAMES } from "./method-names.ts";
import { METHODS } from "./methods.ts";
import type { TrainOptions } from "./options.ts";
import { checkServed, publishBest } from "./publish.ts";
import { chooseTraining } from "./record.ts";
import { resultOf, skippedInSteps, type TrainResult } from "./result.ts";
import { plannedSteps } from "./schedule.ts";
import { settingsFrom, type TrainSettings } from "./settings.ts";

/**
 * Trains an adapter on an environment, or on a string that is a data file's path, a run's id or `"traffic"`. The
 * chosen weights go into service, unless the version that they would replace validates better, and are compared with
 * the starting ones on held-out tasks.
 *
 * @example
 * const { adapter, before, after, interval } = await train(env, { method: "grpo", from: "sql-sft", minutes: 20 });
 */
export async function train(source: EnvSource | string, options: TrainOptions): Promise<TrainResult> {
  const startedAt = performance.now();
  const method = METHOD_NAMES.includes(options.method) ? METHODS[options.method] : undefined;
  if (!method) throw new UsageError(`There is no method "${options.method}". Choose from ${METHOD_NAMES.join(", ")}.`);
  checkRunOptions(options);
  const settings = settingsFrom(engineDefaults(options), method.defaults, options);
  if (options.from !== undefined && (options.rank ?? options.alpha ?? options.targets) !== undefined) {
    throw new UsageError("The weights of --from have their shape already, so give no --rank, --alpha or --targets.");
  }

  return withStore(options.home, async (store: Store) => {
    const closers: (() => unknown)[] = [];
    try {
      const skipped: Record<string, number> = {};
      const input = await openInput(source, store, options, countingInto(skipped));
      const env = input.judge?.env;
      closers.push(() => env?.close?.());
      const given = options.model;
      const model = typeof given === "object" ? given : await openModel({ ...options, model: given });
      if (model !== given) closers.push(() => model.close());
      if (!canTrain(model))
        throw new UsageError("This engine cannot train. Use embedded or tinker, or give vllm or sglang a --learner.");
      if (model.learner.fixedAlpha && settings.alpha) throw new UsageError("This engine chooses --alpha itself.");

      const setting = { store, model, env, settings, options: { ...options, set: input.judge?.set } };
      const training = chooseTraining(setting, input);
      closers.push(lockRun(store, training.id));
      const start = training.from === undefined ? undefined : requireVersion(store, training.from, model.name);
      if (start) closers.push(holdVersion(store, start));
      const job = { ...setting, training, start };
      if (training.status !== "finished") {
        const plan = await makePlan(job, method, input, skipped);
        const examiner = await examinerFor(job, plan, input);
        closers.push(() => examiner?.close());
        await carryOut(job, plan, examiner);
      }
      return resultOf(store, training, (performance.now() - startedAt) / 1000);
    } finally {
      for (const close of closers.toReversed()) await close();
    }
  });
}

function engineDefaults({ engine = "embedded", learner }: TrainOptions): Partial<TrainSettings> {
  return {
    // A server can sample while a step trains.
    maxStaleness: engine === "embedded" ? undefined : 1,
    // It also bounds its own memory, and costs a round trip for each pass.
    microBatchTokens: (learner ?? engine) === "tinker" ? 65_536 : undefined,
  };
}

async function makePlan(job: Job, method: Method, from: OpenInput, skipped: Record<string, number>): Promise<Plan> {
  const { store, env, start, options, training } = job;
  const model = { ...job.model, variables: variablesOf(job, MAIN_AGENT) };
  const { input, judge } = from;
  // Calls that are recorded later must not change the data of a training that is resumed.
  const settings = { ...job.settings, until: Math.min(job.settings.until ?? Infinity, training.startedAt + 1) };
  const plan = await method.plan({
    store,
    model,
    input,
    settings,
    start,
    splitOf: (key) => (judge ? "train" : splitByHash(key, settings)),
    isHeldOut: judge && heldOutTest(model, judge.env, judge.tasks),
    variablesOf: (agent) => variablesOf(job, agent),
    skip: countingInto(skipped),
    redact: options.redact,
    expected: input.kind === "file" && env ? await compareFileWithEnv(model, input.path, env) : undefined,
  });
  plan.items = plan.items.slice(0, settings.limit);
  const items = plan.items.length;
  if (items === 0) {
    const advice = skipped.held_out_task ? " Make the run with --split train." : "";
    throw new UsageError(
      `${from.name} has nothing to train on. Left out: ${describeSkipped(skipped) || "nothing"}.${advice}`,
    );
  }
  if (training.items > 0 && training.items !== items) {
    throw new UsageError(
      `Cannot resume ${training.id}: it had ${training.items} items to train on, and now has ${items}.`,
    );
  }
  Object.assign(training, { items, skipped, plannedSteps: plannedSteps(items, settings) });
  return plan;
}

async function examinerFor(job: Job, { heldOut }: Plan, { judge }: OpenInput): Promise<Examiner | undefined> {
  if (!judge && (job.options.before || job.settings.metric)) {
    throw new UsageError("--before and --metric are for an environment's test tasks. Name one with --env.");
  }
  if (!judge) return heldOut && heldOutExaminer(heldOut, job.settings);
  const { env } = judge;
  // Group rewards only rank rollouts against each other.
  const canScoreAlone = Object.keys(env.rewards ?? {}).length > 0 || env.accuracy || job.settings.metric;
  return canScoreAlone ? envExaminer(job, env, judge.tasks) : undefined;
}

/** An interrupted training is left `stopped`, and any other error leaves it `failed`. Either can be resumed. */
async function carryOut(job: Job, plan: Plan, examiner: Examiner | undefined): Promise<void> {
  const { store, options, settings, training } = job;
  const { id, items, plannedSteps, checkpoint } = training;
  Object.assign(training, { status: "running", error: undefined, metric: examiner?.metric });
  options.onProgress?.({ type: "start", training: id, items, plannedSteps, resumedAt: checkpoint });
  for (const text of plan.notes ?? []) note(job, text);
  saveJob(job);
  store.commitDurably(() => saveUsers(store, id, plan.users ?? []));
  try {
    if (!training.chosen) {
      await runSteps(job, plan, examiner);
      const steps = listSteps(store, id);
      if (steps.every(({ loss }) => loss === undefined)) {
        Object.assign(training, { checkpoint: 0, validations: [] });
        await pruneCheckpoints(job);
        const skipped = skippedInSteps(steps);
        const advice = skipped.flat_group ? " Rollouts must differ in reward: try sft first, or larger groups." : "";
        throw new Error(`No step had anything to learn from. Left out: ${describeSkipped(skipped)}.${advice}`);
      }
      await publishBest(job, examiner);
    }
    await pruneCheckpoints(job);
    const isServed = checkServed(job);
    if (settings.testLimit > 0) {
      const trained = requireVersion(store, training.chosen!.version, job.model.name);
      training.test = examiner && (await evaluating(job, () => examiner.test(job.start, trained)));
      if (!training.test) note(job, "There is nothing held out to score, so there is no before and after.");
      if (isServed && (training.test?.interval?.[1] ?? 0) < 0) {
        note(job, `The new weights are worse. To stop serving them: turnloom adapters rollback ${training.adapter}`);
      }
    }
    training.status = "finished";
  } catch (error) {
    if (options.signal?.aborted) training.status = "stopped";
    else {
      Object.assign(training, { status: "failed", error: messageOf(error) });
      throw error;
    }
  } finally {
    saveJob(job);
  }
}
