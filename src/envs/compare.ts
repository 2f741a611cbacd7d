// Two runs, paired task by task.
import { countTasks, findTask, type Run, type RunTask, tasksByCluster } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { withExistingStore } from "../store/with-store.ts";
import { UsageError } from "../trace/errors.ts";
import type { JsonObject } from "../trace/json.ts";
import { differences as configDifferences } from "./run-config.ts";
import { ClusteredMean, type Estimate, estimateDifference } from "./statistics.ts";
import { findRuns, storedValues } from "./summary.ts";
import { contentHash } from "./tasks.ts";

export type Verdict = "better" | "no worse" | "worse" | "undecided";

export interface Comparison {
  /** Of the candidate, against the baseline. */
  verdict: Verdict;
  metric: string;
  margin: number;
  /** The means of each, over the paired tasks alone. */
  baseline: number;
  candidate: number;
  /** Candidate minus baseline. */
  difference: number;
  interval: [number, number] | null;
  tasks: number;
  clusters: number;
  wins: number;
  losses: number;
  /** Tasks that could not be paired, by reason. */
  unpaired: { onlyInBaseline: number; onlyInCandidate: number; changed: number; unscored: number };
  /** How the runs were set up differently, in words. Another option may well mean another reward. */
  changes: string[];
}

function verdictOf(interval: Comparison["interval"], margin: number): Verdict {
  if (!interval) return "undecided";
  const [low, high] = interval;
  if (low > 0) return "better";
  if (low >= -margin) return "no worse";
  return high < 0 ? "worse" : "undecided";
}

interface CompareOptions {
  /** A folder, `.turnloom` by default; or a store that is open already. */
  home?: string | Store;
  /** A name in a summary's `estimates`, `reward` by default. Higher is better. */
  metric?: string;
  /** A loss up to this size counts as no worse. */
  margin?: number;
}

/**
 * Pairs two runs by task id. Shards of one eval are named with commas between.
 *
 * @example
 * const { verdict, interval } = await compare(before.run, after.run, { metric: "accuracy", margin: 0.02 });
 */
export function compare(baseline: string, candidate: string, options: CompareOptions = {}): Promise<Comparison> {
  return withExistingStore(options.home, (store) => compareRuns(store, { baseline, candidate }, options));
}

function compareRuns(
  store: Store,
  references: { baseline: string; candidate: string },
  { metric = "reward", margin = 0 }: CompareOptions,
): Comparison {
  const [baselineRuns, candidateRuns] = [findRuns(store, references.baseline), findRuns(store, references.candidate)];
  const [baseline, candidate, differences] = [new ClusteredMean(), new ClusteredMean(), new ClusteredMean()];
  const candidateTasks = candidateRuns.reduce((count, { id }) => count + countTasks(store, id), 0);
  const unpaired = { onlyInBaseline: 0, onlyInCandidate: candidateTasks, changed: 0, unscored: 0 };
  const known = new Set<string>();
  let [wins, losses] = [0, 0];

  function taskIn(runs: Run[], id: string): RunTask | undefined {
    return runs.map((run) => findTask(store, run.id, id)).find(Boolean);
  }

  function metricOf(task: RunTask, run: Run): number | undefined {
    const values = storedValues(store, task, run);
    for (const name of values.keys()) known.add(name);
    return values.get(metric);
  }

  for (const { id, cluster } of tasksByCluster(store, baselineRuns)) {
    const [first, second] = [taskIn(baselineRuns, id)!, taskIn(candidateRuns, id)];
    if (!second) {
      unpaired.onlyInBaseline++;
      continue;
    }
    unpaired.onlyInCandidate--;
    const [before, after] = [metricOf(first, baselineRuns[0]!), metricOf(second, candidateRuns[0]!)];
    if (!sameTask(first, second)) unpaired.changed++;
    else if (before === undefined || after === undefined) unpaired.unscored++;
    else {
      baseline.add(cluster, before);
      candidate.add(cluster, after);
      differences.add(cluster, after - before);
      wins += Number(after > before);
      losses += Number(after < before);
    }
  }

  if (differences.count === 0) {
    const cause =
      known.size > 0 && !known.has(metric) ? `They have: ${[...known].join(", ")}` : JSON.stringify(unpaired);
    throw new UsageError(`No task has "${metric}" in both runs. ${cause}.`);
  }
  const { mean: difference, interval } = pairedDifference(baseline, candidate, differences);
  return {
    verdict: verdictOf(interval, margin),
    metric,
    margin,
    baseline: baseline.mean,
    candidate: candidate.mean,
    difference,
    interval,
    tasks: differences.count,
    clusters: differences.clusters,
    wins,
    losses,
    unpaired,
    changes: configDifferences(setUpOf(baselineRuns), setUpOf(candidateRuns)),
  };
}

/** Of candidate minus baseline, within what the scores' range allows. */
export function pairedDifference(
  baseline: ClusteredMean,
  candidate: ClusteredMean,
  differences: ClusteredMean,
): Estimate {
  const [least, most] = [Math.min(baseline.min, candidate.min), Math.max(baseline.max, candidate.max)];
  // Scores that never varied give no scale, and the usual one is from 0 to 1.
  const { mean, interval } = estimateDifference(differences, most - least || 1);
  const bound = least >= 0 && most <= 1 ? 1 : Infinity;
  return { mean, interval: interval && [Math.max(-bound, interval[0]), Math.min(bound, interval[1])] };
}

function setUpOf(runs: Run[]): JsonObject {
  const { shard: _, ...config } = runs[0]!.config;
  return config;
}

export function sameTask(first: Pick<RunTask, "data">, second: Pick<RunTask, "data">): boolean {
  return first.data === second.data || contentHash(JSON.parse(first.data)) === contentHash(JSON.parse(second.data));
}
