// GRPO: sample several rollouts of each task, and move towards those that scored above their siblings.
import { samplesOf } from "../../datasets/samples.ts";
import type { Query } from "../../engines/learner.ts";
import type { Played } from "../../envs/play.ts";
import { groupAdvantages, grpoLoss, tokenWeights } from "../../objectives/grpo.ts";
import { sum } from "../../trace/arithmetic.ts";
import { UsageError } from "../../trace/errors.ts";
import { logprobTemperature } from "../logprob-temperature.ts";
import type { Group, Method, Plan, PlanContext, Skip, StepContext, Task, Term } from "./method.ts";
import { maskedQuery } from "./micro-batches.ts";
import { scoreInBatches } from "./scoring.ts";

/** The tokens that one branch sampled and that no earlier branch has claimed. */
interface Branch {
  query: Query;
  sampled: Float32Array;
}

/** The same weights give logprobs that differ by less than this, according to what else was in the sampler's batch. */
const ROUNDING = 1e-3;

export const grpo: Method = {
  defaults: { learningRate: 5e-5, batchSize: 8, groupSize: 8 },
  async plan(context: PlanContext): Promise<Plan<Task, Group[]>> {
    const { input, settings } = context;
    if (input.kind !== "env") throw new UsageError("grpo samples as it learns, so it needs an environment.");
    if (settings.groupSize < 2) throw new UsageError("grpo compares a task's rollouts. Give --group-size 2 or more.");
    return {
      items: input.tasks,
      clusterOf: ({ cluster }) => cluster,
      onPolicy: true,
      gather: (tasks, { rollOut }) => rollOut(tasks),
      terms: (groups, step) => termsOf(context, groups, step),
    };
  },
};

async function termsOf(context: PlanContext, groups: Group[], { weights, skip }: StepContext): Promise<Term[]> {
  const { beta, clip, average, scaleRewards, negativeWeight } = context.settings;
  const rollouts = groups.flatMap(({ episodes }) => {
    const rewards = episodes.map(({ record }) => record.scores!.reward);
    const advantages = groupAdvantages(rewards, scaleRewards);
    if (!advantages) skip(rewards.length < 2 ? "group_too_small" : "flat_group");
    return (advantages ?? []).map((advantage, at) => ({
      advantage: advantage < 0 ? negativeWeight * advantage : advantage,
      branches: branchesOf(context, episodes[at]!, skip),
    }));
  });
  const counts = rollouts.map(({ branches }) => sum(branches.map(({ sampled }) => sampled.length)));
  const [weightOf, allTokens] = [tokenWeights(counts, average), sum(counts)];
  const sequences = rollouts.flatMap(({ advantage, branches }, at) => {
    if (advantage !== 0 || beta > 0) return branches.map((branch) => ({ ...branch, advantage, weight: weightOf[at]! }));
    skip("no_advantage");
    return [];
  });
  // Until the first step, the weights in training are the reference.
  const queries = beta > 0 && weights !== context.start ? sequences.map(({ query }) => query) : [];
  const references = await scoreInBatches(context, queries, { version: context.start });

  return sequences.map(({ query, ...sequence }, at) => ({
    queries: [query],
    sampled: [sequence.sampled],
    loss([student]) {
      const reference = beta > 0 ? (references[at]?.logprobs ?? student) : undefined;
      const sampled = withoutRounding(sequence.sampled, student!);
      const result = grpoLoss(student!, { ...sequence, sampled, reference }, { clip, kl: beta });
      const metrics = { clipped: result.clipped / allTokens, ...(reference && { kl: result.kl / allTokens }) };
      return { loss: result.loss, gradients: [result.gradient], metrics };
    },
  }));
}

/** Batches depend on timing, so their rounding must not reach the gradient if a training is to repeat exactly. */
function withoutRounding(sampled: Float32Array, student: Float32Array): Float32Array {
  return sampled.map((logprob, at) => (Math.abs(logprob - student[at]!) < ROUNDING ? student[at]! : logprob));
}

/** Of every agent that shares the weights, since all of them earned the episode's reward. */
function branchesOf({ model, settings }: PlanContext, { traces }: Played, skip: Skip): Branch[] {
  const samples = Object.values(traces).flatMap((trace) => samplesOf(trace).samples);
  if (samples.length === 0) skip("no_sampled_tokens");
  const fitting = samples.filter(({ tokens }) => tokens.length <= (settings.maxLength ?? model.sampler.contextLength));
  skip("too_long", samples.length - fitting.length);
  return fitting.map((sample) => {
    // A training fixes each agent's temperature, so one call speaks for its branch.
    const query = { ...maskedQuery(sample), temperature: logprobTemperature(sample.calls[0]!.call) };
    return { query, sampled: Float32Array.from(query.positions, (at) => sample.logprobs[at]!) };
  });
}
