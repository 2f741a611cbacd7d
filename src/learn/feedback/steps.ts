// The optimiser steps of one update.
import type { Draft, Query } from "../../engines/learner.ts";
import type { FeedbackSample, StepMetrics } from "../../store/feedback.ts";
import { mean, sum } from "../../trace/arithmetic.ts";
import type { Exercise } from "../exercises.ts";
import type { Distilled } from "../sdpo-loss.ts";
import { queryOf } from "../sequences.ts";
import { microBatches } from "../train/micro-batches.ts";
import { ADAM } from "../update.ts";
import type { Part, Plan } from "./plan.ts";
import type { FeedbackSettings } from "./settings.ts";

/** Little momentum, so that the anchors can act within a few steps, and one remark does not push on through the next. */
const BETA1 = 0.5;
/** Items share a pass until they add this many tokens to the longest, so memory does not grow with the batch. */
const TOKENS_A_PASS = 2048;

export interface Stepped {
  steps: StepMetrics[];
  /** By the feedback's id. */
  samples: Map<string, FeedbackSample>;
}

export async function takeSteps(draft: Draft, plan: Plan, settings: FeedbackSettings): Promise<Stepped> {
  const adam = { ...ADAM, beta1: BETA1, learningRate: plan.learningRate, maxGradNorm: settings.max_grad_norm };
  const passes = inPasses(plan.parts);
  const { steps, samples }: Stepped = { steps: [], samples: new Map() };
  for (const anchors of plan.anchors) {
    const own: Distilled[] = [];
    let others = 0;
    for (const [index, parts] of passes.entries()) {
      const exercises = [...parts.flatMap(({ imitated }) => imitated), ...(index === 0 ? anchors : [])];
      const result = await accumulate(draft, parts, exercises, steps.length === 0 ? samples : undefined);
      own.push(...result.own);
      others += result.others;
    }
    const onReplies = sum(own.map(({ loss }) => loss));
    const klToBase = mean(own.map(({ klToBase }) => klToBase));
    steps.push({
      loss: onReplies + others,
      distillLoss: onReplies - settings.kl_reg_weight * klToBase,
      klToBase,
      meanRatio: mean(own.map(({ meanRatio }) => meanRatio)),
      clipped: mean(own.map(({ clipped }) => clipped)),
      ...(await draft.step(adam)),
    });
  }
  return { steps, samples };
}

/** With `samples`, it also fills those in, which saves the student a pass of its own. */
async function accumulate(
  draft: Draft,
  parts: Part[],
  exercises: Exercise[],
  samples: Stepped["samples"] | undefined,
): Promise<{ own: Distilled[]; others: number }> {
  const watched = samples ? parts.map(plainQueryOf) : [];
  const trained = [...parts.flatMap(({ own }) => own.queries), ...exercises.map(({ query }) => query)];
  const queries = [...new Set([...trained, ...watched])];
  let result!: { own: Distilled[]; others: number };
  await draft.accumulate(queries, (logprobs) => {
    const scoresOf = (query: Query): Float32Array => logprobs[queries.indexOf(query)]!;
    const own = parts.map(({ own }) => own.loss(own.queries.map(scoresOf)));
    const others = exercises.map(({ query, loss }) => loss(scoresOf(query)));
    for (const [index, query] of watched.entries()) {
      samples?.set(parts[index]!.item.feedback.id, parts[index]!.sample(scoresOf(query)));
    }
    result = { own, others: sum(others.map(({ loss }) => loss)) };
    const gradients = [...own.flatMap(({ gradients }) => gradients), ...others.map(({ gradient }) => gradient)];
    return logprobs.map(({ length }, index) => gradients[index] ?? new Float32Array(length));
  });
  return result;
}

/** Asks for the sampled tokens at temperature 1. */
function plainQueryOf({ item, own }: Part): Query {
  const asked = own.queries.find(({ targets, temperature = 1 }) => !targets && temperature === 1);
  return asked ?? queryOf(item.student, item.completion);
}

function inPasses(parts: Part[]): Part[][] {
  const longest = Math.max(...parts.map(({ item }) => item.student.length + item.completion.length));
  const sized = parts.map((part) => ({
    part,
    queries: [...part.own.queries, ...part.imitated.map(({ query }) => query)],
  }));
  return microBatches(sized, longest + TOKENS_A_PASS).map(({ parts }) => parts.map(({ part }) => part));
}
