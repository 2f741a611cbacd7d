// Supervised fine-tuning on whole conversations, with loss on the assistant's tokens and its stop token.
import type { TrainingRow } from "../../datasets/training-data/example.ts";
import { sftLoss } from "../../objectives/sft.ts";
import { sum } from "../../trace/arithmetic.ts";
import { UsageError } from "../../trace/errors.ts";
import { checkedRows } from "./checked-rows.ts";
import { type Rendered, splitConversations } from "./conversations.ts";
import type { Method, Plan, PlanContext, Task, Term } from "./method.ts";
import { maskedQuery } from "./micro-batches.ts";
import { replayOf } from "./replay.ts";

export const sft: Method = {
  defaults: { learningRate: 5e-4, batchSize: 4 },
  async plan(context: PlanContext): Promise<Plan> {
    const { input } = context;
    if (input.kind !== "env") return conversationPlan(context);
    if (!input.env.gold) throw new UsageError(`"${input.env.name}" has no gold policy for sft to imitate.`);
    return goldPlan(context, input.tasks);
  },
};

function goldPlan(context: PlanContext, tasks: readonly Task[]): Plan<Task, TrainingRow[]> {
  return {
    items: tasks,
    clusterOf: ({ cluster }) => cluster,
    async gather(batch, { playGold, skip }) {
      const episodes = (await playGold(batch)).flatMap((group) => group.episodes);
      const right = episodes.filter(({ record }) => record.scores!.accuracy !== 0);
      const cutShort = episodes.filter(({ record }) => record.scores!.accuracy === 0 && record.stopReason).length;
      skip("gold_cut_short", cutShort);
      skip("gold_is_wrong", episodes.length - right.length - cutShort);
      const traces = right.flatMap((episode) => Object.entries(episode.traces));
      const checked = await Promise.allSettled(
        traces.map(([agent, trace]) => {
          const model = { ...context.model, variables: context.variablesOf(agent) };
          return checkedRows({ ...context, model, skip }, { kind: "trace", place: `task ${trace.info.task}`, trace });
        }),
      );
      // A fault in every task is the environment's. One odd task is no reason to lose the steps so far.
      const faults = checked.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
      if (faults.length > 0 && faults.length === checked.length) throw faults[0];
      skip("check_failed", faults.length);
      return checked.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
    },
    terms: termsOf,
  };
}

async function conversationPlan(context: PlanContext): Promise<Plan<Rendered, TrainingRow[]>> {
  const { train, ...heldOut } = await splitConversations(context);
  return {
    items: train,
    users: train.flatMap(({ user }) => user ?? []),
    gather: async (batch) => batch.flatMap(({ rows }) => rows),
    terms: termsOf,
    heldOut: replayOf(context.model, heldOut),
  };
}

function termsOf(rows: readonly TrainingRow[]): Term[] {
  const queries = rows.map(maskedQuery).filter(({ positions }) => positions.length > 0);
  const batchTokens = sum(queries.map(({ positions }) => positions.length));
  return queries.map((query) => ({
    queries: [query],
    loss([student]) {
      const { loss, gradient } = sftLoss(student!, batchTokens);
      return { loss, gradients: [gradient] };
    },
  }));
}
