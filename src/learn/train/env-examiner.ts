// Greedy evals on an environment's validation and test tasks. Each is an ordinary run, named after its training.
import { compare, sameTask } from "../../envs/compare.ts";
import type { Env } from "../../envs/env.ts";
import { finishRun } from "../../envs/evaluate.ts";
import { configOf, differences } from "../../envs/run-config.ts";
import { openSession, type Session, withVersion } from "../../envs/session.ts";
import { summarize } from "../../envs/summary.ts";
import { addTask, findRun, findTask, listRuns, type Run, saveRun } from "../../store/runs.ts";
import { UsageError } from "../../trace/errors.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { Version } from "../../trace/trace.ts";
import type { Examiner } from "./examiner.ts";
import { type Job, note } from "./job.ts";
import type { Task } from "./method.ts";
import { spread } from "./schedule.ts";

type HeldOutTasks = Record<"validation" | "test", readonly Task[]>;

/** As many as the embedded engine samples together. */
const CONCURRENCY = 64;

/** The same for any training, and a smaller sample is the start of a larger one. */
function sampleOf(tasks: readonly Task[], limit: number): Task[] {
  return spread(tasks, ({ cluster }) => cluster, "held out").slice(0, limit);
}

export async function envExaminer(job: Job, env: Env, heldOut: HeldOutTasks): Promise<Examiner> {
  const { store, model, options, settings, training } = job;
  const metric = settings.metric ?? (env.accuracy ? "accuracy" : "reward");
  refuseUnknownMetric(env, metric);
  const tasks = {
    validation: sampleOf(heldOut.validation, settings.validationLimit),
    test: sampleOf(heldOut.test, settings.testLimit),
  };
  const { topP: _p, topK: _k, minP: _m, seed: _s, ...kept } = options.settings ?? {};
  const greedy = { ...options, model, adapter: undefined, settings: { ...kept, temperature: 0 } };
  // One greedy rollout has no siblings to be ranked against.
  const session = await openSession({ ...env, groupRewards: undefined }, store, greedy, true);

  function configFor(at: Session, split: keyof HeldOutTasks): JsonObject {
    return configOf(at, { split }, { ...options, rollouts: 1 });
  }

  async function evaluate(id: string, split: keyof HeldOutTasks, weights: Version | undefined): Promise<string> {
    const at = withVersion(session, weights);
    const config = { ...configFor(at, split), training: training.id };
    const run = { id, env: env.name, startedAt: Date.now(), rollouts: 1, config, skipped: {} };
    await store.commit(() => {
      for (const task of tasks[split]) addTask(store, id, task, 1);
      saveRun(store, run);
    });
    await finishRun(at, run, {
      concurrency: options.concurrency ?? CONCURRENCY,
      retries: options.retries,
      signal: options.signal,
      resume: true,
      onProgress: (progress) => options.onProgress?.({ type: "eval", progress }),
    });
    options.signal?.throwIfAborted();
    const { errors, scored } = summarize(store, id);
    if (scored === 0) throw new Error(`Every episode of ${id} failed. See why with: turnloom eval --show ${id}`);
    if (errors > 0) note(job, `${errors} episodes of ${id} failed, and are left out of its score.`);
    return id;
  }

  /** Why a stored run cannot stand for the starting weights on the test tasks. */
  function faultsAsBefore(run: Run): string[] {
    const essence = ({ split: _, limit: _l, shard: _s, training: _t, ...rest }: JsonObject): JsonObject => rest;
    const changes = differences(essence(run.config), essence(configFor(withVersion(session, job.start), "test")));
    if (changes.length > 0) return changes;
    const lacking = tasks.test.filter((task) => {
      const stored = findTask(store, run.id, task.id);
      return !stored || stored.cluster !== task.cluster || !sameTask(stored, task);
    });
    if (lacking.length > 0) return [`it lacks ${lacking.length} of the ${tasks.test.length} test tasks`];
    const { errors, unfinished } = summarize(store, run.id);
    return errors + unfinished > 0 ? [`${errors + unfinished} of its episodes failed or are unfinished`] : [];
  }

  function storedBefore(): string | undefined {
    const { before } = options;
    if (!before || tasks.test.length === 0) return undefined;
    if (before === true) return listRuns(store).find((run) => faultsAsBefore(run).length === 0)?.id;
    const faults = faultsAsBefore(findRun(store, before));
    if (faults.length > 0) throw new UsageError(`${before} cannot be this training's "before": ${faults.join("; ")}.`);
    return before;
  }

  try {
    const reused = storedBefore();
    return {
      metric,
      async validate(weights, name) {
        if (tasks.validation.length === 0) return undefined;
        const run = await evaluate(`${training.id}-${name}`, "validation", weights);
        return { run, value: summarize(store, run).estimates[metric]!.mean };
      },
      async test(start, trained) {
        if (tasks.test.length === 0) return undefined;
        const after = await evaluate(`${training.id}-after`, "test", trained);
        const before = reused ?? (await evaluate(`${training.id}-before`, "test", start));
        const compared = await compare(before, after, { home: store, metric });
        const { baseline, candidate, difference, interval, tasks: paired, clusters } = compared;
        const runs = { before, after };
        return { before: baseline, after: candidate, difference, interval, tasks: paired, clusters, runs };
      },
      close: () => session.close(),
    };
  } catch (error) {
    await session.close();
    throw error;
  }
}

function refuseUnknownMetric({ name, rewards = {}, metrics = {}, accuracy }: Env, metric: string): void {
  const hasGoal = Object.values(rewards).some((reward) => typeof reward === "function" || reward.weight > 0);
  const known = [
    "reward",
    ...(accuracy || hasGoal ? ["accuracy"] : []),
    ...Object.keys(rewards).map((key) => `rewards.${key}`),
    ...Object.keys(metrics).map((key) => `metrics.${key}`),
  ];
  if (!known.includes(metric)) throw new UsageError(`"${name}" has no "${metric}". It has: ${known.join(", ")}.`);
}
