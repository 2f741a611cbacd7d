// What a run comes to, read from the store one task at a time. Each task counts once, however many of its rollouts
// were scored.

import {
  attemptsAt,
  findRun,
  lastAttempts,
  type PhaseTimes,
  type Run,
  type RunTask,
  type Scores,
  tasksByCluster,
} from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { mean } from "../trace/arithmetic.ts";
import { UsageError } from "../trace/errors.ts";
import { ClusteredMean, type Estimate, estimate, passAt } from "./statistics.ts";
import { addEpisode, newTally, type Tally } from "./tally.ts";

export interface Summary extends Omit<Tally, "rewardSum" | "ms"> {
  run: string;
  env: string;
  tasks: number;
  /** Finished episodes: `scored` and `errors` together. */
  episodes: number;
  /** What a resumed run would still have to do, besides the errors. */
  unfinished: number;
  skipped: Record<string, number>;
  /** Null where no episode has one. */
  accuracy: number | null;
  reward: number | null;
  /**
   * Means with 95% intervals: `reward`, `accuracy`, `pass@K`, `best.reward` and `best.accuracy` (of each task's
   * rollout with the highest reward), `rewards.NAME` and `metrics.NAME`.
   */
  estimates: Record<string, Estimate>;
  /** How many independent units the intervals rest on. */
  clusters: number;
  /** The mean of a scored episode. */
  ms: PhaseTimes;
}

/** One run, or several shards of one eval, named with commas between. */
export function findRuns(store: Store, reference: string): Run[] {
  const runs = [...new Set(reference.split(","))].map((id) => findRun(store, id));
  const shapes = runs.map(({ config: { shard, ...rest } }) => JSON.stringify([rest, String(shard).split("/")[1]]));
  if (new Set(shapes).size > 1 || new Set(runs.map(({ config }) => config.shard)).size < runs.length) {
    throw new UsageError(`${reference} are not different shards of one eval.`);
  }
  return runs;
}

/** One task's value of everything that is reported, by its name in `Summary.estimates`. */
function taskValues(scored: Scores[], rollouts: number): Map<string, number> {
  const lists = new Map<string, number[]>();
  const add = (name: string, value: number | undefined): void => {
    if (value !== undefined) lists.get(name)?.push(value) ?? lists.set(name, [value]);
  };
  for (const { reward, accuracy } of scored) {
    add("reward", reward);
    add("accuracy", accuracy);
  }
  if (lists.has("accuracy") && rollouts > 1) {
    const passed = scored.filter(({ accuracy }) => accuracy === 1).length;
    for (let k = 1; k <= scored.length; k++) {
      const isPowerOfTwo = (k & (k - 1)) === 0;
      if (isPowerOfTwo || k === rollouts) add(`pass@${k}`, passAt(k, scored.length, passed));
    }
  }
  if (rollouts > 1 && scored.length === rollouts) {
    const best = Math.max(...lists.get("reward")!);
    add("best.reward", best);
    for (const { reward, accuracy } of scored) if (reward === best) add("best.accuracy", accuracy);
  }
  for (const { rewards, metrics } of scored) {
    for (const name in rewards) add(`rewards.${name}`, rewards[name]);
    for (const name in metrics) add(`metrics.${name}`, metrics[name]);
  }
  return new Map([...lists].map(([name, values]) => [name, mean(values)]));
}

/** `taskValues` of a task's stored episodes. */
export function storedValues(store: Store, task: RunTask, { rollouts }: Run): Map<string, number> {
  const scored = lastAttempts(attemptsAt(store, task)).flatMap(({ scores }) => scores ?? []);
  return taskValues(scored, rollouts);
}

export function summarize(store: Store, reference: string): Summary {
  const runs = findRuns(store, reference);
  const { env, rollouts, skipped } = runs[0]!;
  const tally = newTally();
  const means = new Map<string, ClusteredMean>();
  let tasks = 0;
  for (const task of tasksByCluster(store, runs)) {
    tasks++;
    const attempts = attemptsAt(store, task);
    const last = lastAttempts(attempts);
    for (const episode of attempts) addEpisode(tally, episode, last.includes(episode));
    for (const [name, value] of taskValues(
      last.flatMap(({ scores }) => scores ?? []),
      rollouts,
    )) {
      if (!means.has(name)) means.set(name, new ClusteredMean());
      means.get(name)!.add(task.cluster, value);
    }
  }
  const { rewardSum: _, ...totals } = tally;
  const episodes = tally.scored + tally.errors;
  return {
    run: reference,
    env,
    tasks,
    episodes,
    unfinished: tasks * rollouts - episodes,
    skipped,
    accuracy: means.get("accuracy")?.mean ?? null,
    reward: means.get("reward")?.mean ?? null,
    estimates: Object.fromEntries([...means].map(([name, values]) => [name, estimateOf(name, values)])),
    clusters: means.get("reward")?.clusters ?? 0,
    ...totals,
    ms: meanTimes(tally),
  };
}

/** A part that never varied may be a count as well as a share, so nothing says how far it could. */
function estimateOf(name: string, values: ClusteredMean): Estimate {
  const isPart = name.startsWith("rewards.") || name.startsWith("metrics.");
  return isPart && values.min === values.max ? { mean: values.mean, interval: null } : estimate(values);
}

export function meanTimes({ ms, scored }: Tally): PhaseTimes {
  const each = (total: number): number => total / Math.max(1, scored);
  return { setup: each(ms.setup), model: each(ms.model), harness: each(ms.harness), scoring: each(ms.scoring) };
}
