// Supervised fine-tuning on whole conversations, with loss on the assistant's tokens and its stop token.
import type { TrainingRow } from "../../datasets/training-data/example.ts";
import { trainingRows } from "../../datasets/training-data/rows.ts";
import { sftLoss } from "../../objectives/sft.ts";
import { UsageError } from "../../trace/errors.ts";
import { sum } from "../sequences.ts";
import type { Method, Plan, PlanContext, Task, Term } from "./method.ts";
import { maskedQuery } from "./micro-batches.ts";

export const sft: Method = {
  defaults: { learningRate: 5e-4, batchSize: 4 },
  async plan(context: PlanContext): Promise<Plan> {
    const { input } = context;
    if (input.kind !== "env") throw new UsageError("sft needs an environment.");
    if (!input.env.gold) throw new UsageError(`"${input.env.name}" has no gold policy for sft to imitate.`);
    return goldPlan(context, input.tasks);
  },
};

function goldPlan({ model, settings }: PlanContext, tasks: readonly Task[]): Plan<Task, TrainingRow[]> {
  return {
    items: tasks,
    clusterOf: ({ cluster }) => cluster,
    async gather(batch, { playGold, skip }) {
      const rows: TrainingRow[] = [];
      for (const { task, episodes } of await playGold(batch)) {
        for (const { record, traces } of episodes) {
          if (record.scores!.accuracy === 0) skip("gold_is_wrong");
          else
            for (const trace of Object.values(traces))
              rows.push(...(await trainingRows(model, { kind: "trace", place: `task ${task.id}`, trace })));
        }
      }
      const fitting = rows.filter(({ tokens }) => tokens.length <= (settings.maxLength ?? model.sampler.contextLength));
      skip("too_long", rows.length - fitting.length);
      return fitting;
    },
    terms: termsOf,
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
