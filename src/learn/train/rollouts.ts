// A training's episodes. They make an ordinary run with the training's id, which gains tasks step by step.
import { overlay } from "../../envs/checks.ts";
import { loadPlayed } from "../../envs/outcome.ts";
import type { Played } from "../../envs/play.ts";
import { configOf } from "../../envs/run-config.ts";
import { runEpisodes } from "../../envs/runner.ts";
import { openSession, type Session, withVersion } from "../../envs/session.ts";
import {
  addTask,
  attemptsAt,
  deleteOrphanTraces,
  findTask,
  lastAttempts,
  type Run,
  saveRun,
} from "../../store/runs.ts";
import { UsageError } from "../../trace/errors.ts";
import type { Version } from "../../trace/trace.ts";
import type { Job } from "./job.ts";
import type { Group, Skip, Task } from "./method.ts";

export interface Round {
  policy: "model" | "gold";
  weights: Version | undefined;
  epoch: number;
  skip: Skip;
  signal: AbortSignal;
}

export interface Rollouts {
  play(tasks: readonly Task[], round: Round): Promise<Group[]>;
  close(): Promise<void>;
}

/** Enough to fill any engine's batches, and few enough for the sockets of agents that call over HTTP. */
const MOST_AT_ONCE = 256;

/** A task that comes round again is a new task of the run, since its rollouts are a new group. */
export function idInRun({ id }: Task, epoch: number): string {
  return epoch === 1 ? id : `${id}#${epoch}`;
}

export function openRollouts(job: Job): Rollouts {
  const { store, options, settings } = job;
  let opening: Promise<{ session: Session; run: Run }> | undefined;

  function policyTraces({ roles }: Session, { record, traces }: Played): Played {
    const isTrained = (agent: string): boolean => roles.get(agent)!.policy && agent === (settings.agent ?? agent);
    return { record, traces: Object.fromEntries(Object.entries(traces).filter(([agent]) => isTrained(agent))) };
  }

  return {
    async play(tasks, { policy, weights, epoch, skip, signal }) {
      opening ??= openRun(job, policy);
      const { session, run } = await opening;
      const stored = await store.commit(() =>
        tasks.map((task) => {
          const id = idInRun(task, epoch);
          addTask(store, run.id, { ...task, id }, 1);
          return findTask(store, run.id, id)!;
        }),
      );
      // What an interrupted step had finished is used again: the same weights made it.
      await runEpisodes(withVersion(session, weights), run, {
        tasks: stored,
        concurrency: options.concurrency ?? Math.min(MOST_AT_ONCE, tasks.length * run.rollouts),
        retries: options.retries,
        rollsOut: true,
        signal,
        onEpisode() {},
      });
      signal.throwIfAborted();

      const records = stored.map((task) => lastAttempts(attemptsAt(store, task)));
      const errors = records.flat().flatMap(({ error }) => error ?? []);
      // One task can be at fault, but where several fail every time, so will the rest.
      if (tasks.length > 1 && errors.length === records.flat().length) {
        throw new Error(`Every episode of a step failed. The first (${errors[0]!.blame}): ${errors[0]!.message}`);
      }
      for (const { blame } of errors) skip(`${blame}_failed`);
      return tasks.map((task, at) => {
        const scored = records[at]!.filter(({ scores }) => scores);
        return { task, episodes: scored.map((record) => policyTraces(session, loadPlayed(store, record))) };
      });
    },
    async close() {
      await (await opening?.catch(() => undefined))?.session.close();
    },
  };
}

async function openRun(job: Job, policy: Round["policy"]): Promise<{ session: Session; run: Run }> {
  const { store, model, options, settings, training } = job;
  // An agent's own temperature is often 0, at which a group's rollouts are all the same.
  const env = { ...job.env!, settings: overlay({ temperature: 1 }, job.env!.settings) };
  const sampling = { ...options.settings, seed: settings.seed };
  const session = await openSession(
    env,
    store,
    { ...options, model, adapter: undefined, policy, settings: sampling },
    true,
  );
  try {
    const rollouts = policy === "gold" ? 1 : settings.groupSize;
    refuseUntrainable(job, session, policy);
    const config = { ...configOf(session, { split: "train" }, { ...options, rollouts }), training: training.id };
    const run = { id: training.id, env: env.name, startedAt: training.startedAt, rollouts, config, skipped: {} };
    await store.commit(() => {
      saveRun(store, run);
      deleteOrphanTraces(store, run.id);
    });
    return { session, run };
  } catch (error) {
    await session.close();
    throw error;
  }
}

function refuseUntrainable({ model, settings }: Job, { env, roles }: Session, plays: Round["policy"]): void {
  const { agent, groupSize } = settings;
  const policy = [...roles].filter(([, role]) => role.policy);
  const trained = policy.filter(([name]) => name === (agent ?? name));
  if (trained.length === 0) {
    const names = policy.map(([name]) => name).join(", ") || "none";
    throw new UsageError(`"${env.name}" has no agent "${agent}" that uses the model in training. It has: ${names}.`);
  }
  if (plays === "gold") return;
  const temperatures = trained.map(([, role]) => role.settings.temperature);
  if (groupSize > 1 && temperatures.every((temperature) => temperature === 0)) {
    throw new UsageError("At temperature 0 a task's rollouts are all the same. Give a --temperature above 0.");
  }
  const isTempered = model.sampler.logprobKind !== "raw" && temperatures.some((temperature) => temperature !== 1);
  if (isTempered && model.learner.fixedTemperature) {
    throw new UsageError("This engine trains only at temperature 1, so it must sample at that. Give --temperature 1.");
  }
}
