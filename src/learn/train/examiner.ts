// Scores weights on held-out items, whether they are an environment's tasks or a plan's own.
import { pairedDifference } from "../../envs/compare.ts";
import { ClusteredMean } from "../../envs/statistics.ts";
import type { Paired, PairedTest, Validation } from "../../store/trainings.ts";
import { mean } from "../../trace/arithmetic.ts";
import type { Version } from "../../trace/trace.ts";
import type { HeldOut, ItemScore } from "./method.ts";
import type { TrainSettings } from "./settings.ts";

/** Each gives undefined where its split is empty. */
export interface Examiner {
  metric: string;
  /** `name` tells these weights from the others that the training validates. */
  validate(weights: Version, name: string): Promise<Omit<Validation, "step"> | undefined>;
  test(before: Version | undefined, after: Version): Promise<PairedTest | undefined>;
  close(): Promise<void>;
}

export function heldOutExaminer(heldOut: HeldOut, { validationLimit, testLimit }: TrainSettings): Examiner {
  return {
    metric: heldOut.metric,
    async validate(weights) {
      const scores = await heldOut.score("validation", weights, validationLimit);
      return scores.length === 0 ? undefined : { value: mean(scores.map(({ value }) => value)) };
    },
    async test(start, trained) {
      const before = await heldOut.score("test", start, testLimit);
      if (before.length === 0) return undefined;
      const after = await heldOut.score("test", trained, testLimit);
      const names = new Set(before.flatMap(({ extras = {} }) => Object.keys(extras)));
      const extras = [...names].map((name) => [name, paired(before, after, (item) => item.extras?.[name])]);
      return { ...paired(before, after, ({ value }) => value), extras: Object.fromEntries(extras) };
    },
    async close() {},
  };
}

function paired(before: ItemScore[], after: ItemScore[], measure: (item: ItemScore) => number | undefined): Paired {
  const [first, second, differences] = [new ClusteredMean(), new ClusteredMean(), new ClusteredMean()];
  const byCluster = [...before.entries()].sort(
    ([, a], [, b]) => Number(a.cluster > b.cluster) - Number(a.cluster < b.cluster),
  );
  for (const [at, item] of byCluster) {
    const [was, is] = [measure(item), measure(after[at]!)];
    if (was === undefined || is === undefined) continue;
    first.add(item.cluster, was);
    second.add(item.cluster, is);
    differences.add(item.cluster, is - was);
  }
  const { mean: difference, interval } = pairedDifference(first, second, differences);
  const { count: tasks, clusters } = differences;
  return { before: first.mean, after: second.mean, difference, interval, tasks, clusters };
}
