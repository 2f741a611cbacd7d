// SDPO: sample rollouts, show the model what came of them, and move it towards what it then predicts.
import type { Query, Scores } from "../../engines/learner.ts";
import { sum } from "../../trace/arithmetic.ts";
import { UsageError } from "../../trace/errors.ts";
import type { Trace } from "../../trace/trace.ts";
import { logprobTemperature } from "../logprob-temperature.ts";
import { distillationOf, noteOnLoss, type ScoredReply, topKFor } from "../sdpo-loss.ts";
import { SdpoSettings } from "../sdpo-settings.ts";
import { queryOf } from "../sequences.ts";
import { attemptBlock, exchangeOf } from "../teacher-prompt.ts";
import type { Group, Method, Plan, PlanContext, Skip, Task, Term } from "./method.ts";
import { scoreInBatches } from "./scoring.ts";
import { hindsightFor, isSolved } from "./sdpo-hindsight.ts";

/** A reply, and the teacher's query on it. */
type Reply = Omit<ScoredReply, "teacher"> & { asTeacher: Query };

export const sdpo: Method = {
  defaults: { learningRate: 5e-5, batchSize: 4, groupSize: 4 },
  async plan(context: PlanContext): Promise<Plan<Task, Reply[]>> {
    const { model, input, settings, start } = context;
    if (input.kind !== "env") throw new UsageError("sdpo samples as it learns, so it needs an environment.");
    if (settings.hindsight === "sibling" && settings.groupSize < 2) {
      throw new UsageError("A rollout has no sibling in a group of one. Give --group-size 2 or more.");
    }
    const topK = settings.teacherTopK;
    const loss = SdpoSettings.parse(topK === 0 ? { loss: "reverse_kl" } : { loss: "jsd", teacher_top_k: topK });
    const note = noteOnLoss(model.learner, loss);
    return {
      items: input.tasks,
      clusterOf: ({ cluster }) => cluster,
      onPolicy: true,
      notes: note ? [note] : [],
      gather: async (tasks, { rollOut, skip }) => repliesIn(context, await rollOut(tasks), skip),
      async terms(replies, { weights }) {
        const teacher = { version: settings.teacher === "start" ? start : weights, topK: topKFor(model.learner, loss) };
        const queries = replies.map(({ asTeacher }) => asTeacher);
        return termsOf(replies, await scoreInBatches(context, queries, teacher), loss);
      },
    };
  },
};

async function repliesIn(context: PlanContext, groups: Group[], skip: Skip): Promise<Reply[]> {
  const replies: Reply[] = [];
  for (const { episodes } of groups) {
    const failed = episodes.filter((episode) => !isSolved(episode));
    skip("solved", episodes.length - failed.length);
    for (const episode of failed) {
      for (const [agent, trace] of Object.entries(episode.traces)) {
        if (trace.calls.length === 0) continue;
        const hindsight = hindsightFor(episode, agent, episodes, context.settings.hindsight);
        if (hindsight === undefined) skip("no_hindsight");
        else replies.push(...(await repliesOf(context, trace, attemptBlock(hindsight), skip)));
      }
    }
  }
  return replies;
}

/** Every turn gets the block just before it, after the very tokens that the student had. */
async function repliesOf({ model, settings }: PlanContext, trace: Trace, block: string, skip: Skip): Promise<Reply[]> {
  const replies: Reply[] = [];
  for (const call of trace.calls) {
    const { node } = call;
    if (node === undefined) continue;
    const { teacherWith, ...prompts } = exchangeOf(model.renderer, trace, { ...call, node });
    const asTeacher = queryOf(await teacherWith(block), prompts.completion);
    const behaviour = { logprobs: trace.nodes[node]!.logprobs, temperature: logprobTemperature(call) };
    if (prompts.completion.length === 0) skip("no_sampled_tokens");
    else if (asTeacher.tokens.length > (settings.maxLength ?? model.sampler.contextLength)) skip("too_long");
    else replies.push({ prompts, behaviour, asTeacher });
  }
  return replies;
}

/** Every token of the step counts equally. */
function termsOf(replies: Reply[], teachers: Scores[], settings: SdpoSettings): Term[] {
  const allTokens = sum(replies.map(({ prompts }) => prompts.completion.length));
  return replies.map((reply, at) => {
    const weight = reply.prompts.completion.length / allTokens;
    const distillation = distillationOf({ ...reply, teacher: teachers[at]! }, settings, weight);
    return {
      queries: distillation.queries,
      sampled: [reply.behaviour.logprobs],
      loss(logprobs) {
        const { loss, gradients, clipped } = distillation.loss(logprobs);
        return { loss, gradients, metrics: { clipped: weight * clipped } };
      },
    };
  });
}
