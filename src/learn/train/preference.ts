// What DPO and ORPO share: where pairs come from, how they are batched, and how held-out ones are scored.
import { tracesByTask } from "../../datasets/pairs/run-pairs.ts";
import { whyLeftOut } from "../../datasets/training-data/traffic.ts";
import type { Split } from "../../envs/env.ts";
import type { PairBatch, PairLoss } from "../../objectives/preference.ts";
import { findTask } from "../../store/runs.ts";
import { mean, sum } from "../../trace/arithmetic.ts";
import { UsageError } from "../../trace/errors.ts";
import type { Version } from "../../trace/trace.ts";
import type { Input, ItemScore, Plan, PlanContext, Task, Term } from "./method.ts";
import { type Pair, type PairLogprobs, pairsAmong, pairsInFile, scorePair } from "./preference-pairs.ts";
import { clustersOf } from "./preference-split.ts";
import { scoreEach } from "./scoring.ts";

export interface PairObjective {
  /** Works out whatever the loss needs besides the student's logprobs. */
  lossOn(pair: Pair): Promise<(student: PairLogprobs, batch: PairBatch) => PairLoss>;
  /** The name under which to report how often the loss's own margin is positive on held-out pairs. */
  ownAccuracy?: string;
}

/** The same weights can give margins this far apart in two passes. */
const ROUNDING = 1e-4;

type Clustered = Pair & { cluster: string };

export async function planPreferences(context: PlanContext, objective: PairObjective): Promise<Plan> {
  const { input, settings, splitOf } = context;
  if (settings.beta === 0)
    throw new UsageError("At --beta 0 the rejected side counts for nothing. Give a --beta above 0.");
  if (input.kind === "env") return samplingPlan(context, input.tasks, objective);
  if (input.kind === "traffic")
    throw new UsageError("Pairs come from an environment, a run or a file, not from traffic.");

  const pairs = await (input.kind === "file" ? pairsInFile(context, input.path) : pairsInRun(context, input));
  const splits: Record<Split, Clustered[]> = { train: [], validation: [], test: [] };
  for (const [at, cluster] of clustersOf(pairs.map(({ kinship }) => kinship)).entries()) {
    splits[splitOf(cluster)].push({ ...pairs[at]!, cluster });
  }
  // Too few questions to spare any.
  if (splits.train.length === 0) splits.train = [...splits.validation.splice(0), ...splits.test.splice(0)];
  const plan: Plan<Clustered, Term[]> = {
    items: splits.train,
    gather: (batch) => termsOf(batch, objective),
    terms: (terms) => terms,
    heldOut: {
      metric: "preference accuracy",
      score: (split, version, limit) =>
        scoreEach(splits[split], limit, async (pair) => [await judge(context, objective, version, pair)]),
    },
  };
  return plan;
}

/** Each step pairs the rollouts that the latest weights have just played. */
function samplingPlan(context: PlanContext, tasks: readonly Task[], objective: PairObjective): Plan<Task, Term[]> {
  return {
    items: tasks,
    clusterOf: ({ cluster }) => cluster,
    onPolicy: true,
    async gather(batch, { rollOut, skip }) {
      const pairs: Pair[] = [];
      for (const { task, episodes } of await rollOut(batch)) {
        const traces = episodes.flatMap((episode) => Object.values(episode.traces));
        pairs.push(...(await pairsAmong({ ...context, skip }, traces, task.cluster)));
      }
      return termsOf(pairs, objective);
    },
    terms: (terms) => terms,
  };
}

async function pairsInRun(context: PlanContext, { run, mayTrain }: Extract<Input, { kind: "run" }>): Promise<Pair[]> {
  const { store, settings, skip } = context;
  const pairs: Pair[] = [];
  for (const traces of tracesByTask(store, run.id)) {
    const task = findTask(store, run.id, traces[0]?.info.task ?? "");
    if (task && !mayTrain(task)) {
      skip("held_out_task");
      continue;
    }
    const chosen = traces.filter(({ info }) => {
      const isTagged = settings.tag === undefined || info.tags?.includes(settings.tag);
      const reason = isTagged ? whyLeftOut(info, settings) : "other_tag";
      if (reason) skip(reason);
      return !reason;
    });
    pairs.push(...(await pairsAmong(context, chosen, task?.cluster)));
  }
  return pairs;
}

/** A term has both sides, so their prompt runs once. */
function termsOf(pairs: readonly Pair[], objective: PairObjective): Promise<Term[]> {
  const batch = { pairs: pairs.length, chosenTokens: sum(pairs.map(({ chosen }) => chosen.positions.length)) };
  const terms = pairs.map(async (pair): Promise<Term> => {
    const lossOf = await objective.lossOn(pair);
    return {
      queries: [pair.chosen, pair.rejected],
      loss([chosen, rejected]) {
        const { loss, gradient, margin } = lossOf({ chosen: chosen!, rejected: rejected! }, batch);
        const metrics = { margin: margin / batch.pairs, pairAccuracy: credit(margin) / batch.pairs };
        return { loss, gradients: [gradient.chosen, gradient.rejected], metrics };
      },
    };
  });
  return Promise.all(terms);
}

/** Sides are ranked by their mean logprob, which needs no reference and does not favour the shorter for being short. */
async function judge(
  context: PlanContext,
  { lossOn, ownAccuracy }: PairObjective,
  version: Version | undefined,
  pair: Clustered,
): Promise<ItemScore> {
  const [student, lossOf] = await Promise.all([scorePair(context, version, pair), lossOn(pair)]);
  const own = lossOf(student, { pairs: 1, chosenTokens: student.chosen.length });
  const margin = mean(student.chosen) - mean(student.rejected);
  const extras = { margin, loss: own.loss, ...(ownAccuracy && { [ownAccuracy]: credit(own.margin) }) };
  return { cluster: pair.cluster, value: credit(margin), extras };
}

/** A tie is half right. */
function credit(margin: number): number {
  return Math.abs(margin) < ROUNDING ? 0.5 : Number(margin > 0);
}
