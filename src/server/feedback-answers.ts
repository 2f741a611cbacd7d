// What became of feedback, in our own form and in CLaaS's.

import { findAdapter } from "../store/adapters.ts";
import { type Feedback, findSample, type StepMetrics, updateOf } from "../store/feedback.ts";
import { mayReadText } from "../store/reach.ts";
import type { Store } from "../store/store.ts";
import type { Permit } from "../trace/permit.ts";
import type { BatchResult, FeedbackDetails, FeedbackResult } from "./client/feedback-types.ts";

/** A batch has the first of these that any of its items has. */
const TELLING = ["pending", "trained", "refused", "failed", "stored"] as const;

export function resultOf(store: Store, feedback: Feedback): FeedbackResult {
  const { id, status, kind, call, trace, adapter } = feedback;
  const update = updateOf(store, feedback);
  return {
    id,
    status,
    trained: status === "trained",
    kind,
    reply: call,
    trace,
    adapter,
    ...("version" in feedback && { version: feedback.version, serving: findAdapter(store, adapter)?.serving }),
    ...("reason" in feedback && { reason: feedback.reason }),
    verdict: update?.verdict,
    note: update?.note,
  };
}

export function detailsOf(store: Store, permit: Permit, feedback: Feedback): FeedbackDetails {
  const sample = mayReadText(store, permit, feedback.trace) ? findSample(store, feedback.id) : undefined;
  const update = updateOf(store, feedback);
  return {
    ...resultOf(store, feedback),
    ...("text" in feedback ? { feedback: feedback.text } : { score: feedback.score }),
    created_at: new Date(feedback.createdAt).toISOString(),
    training: feedback.training,
    sample: sample && {
      teacher_text: sample.teacherText,
      hindsight: sample.hindsight,
      teacher_reply: sample.teacherReply,
      token_ids: sample.tokenIds,
      tokens: sample.tokens,
      advantages: sample.advantages,
    },
    steps: (update?.steps ?? []).map((step) => ({ loss: step.loss, ...metricsOf(step) })),
    timing_ms: update?.timings,
  };
}

function metricsOf(step: StepMetrics): Omit<FeedbackDetails["steps"][number], "loss"> {
  const { distillLoss, klToBase, gradNorm, meanRatio, clipped } = step;
  return {
    distill_loss: distillLoss,
    kl_reg: klToBase,
    grad_norm: gradNorm,
    mean_is_ratio: meanRatio,
    clip_fraction: clipped,
  };
}

export function batchResultOf(
  store: Store,
  permit: Permit,
  loraId: string,
  items: Feedback[],
  totalMs: number,
): BatchResult {
  const status = TELLING.find((status) => items.some((item) => item.status === status))!;
  const results = items.map((item) => resultOf(store, item));
  const first = items.findIndex((item) => item.status === status);
  const { version, reason, verdict, note } = results[first]!;
  const update = updateOf(store, items[first]!);
  const { teacher = 0, train = 0, save = 0, gate = 0 } = update?.timings ?? {};
  const step = update?.steps[0];
  const samples = items.flatMap(({ id }) => findSample(store, id) ?? []);
  const readable = items.every(({ trace }) => mayReadText(store, permit, trace));
  const metadata = step && {
    batch_size: samples.length,
    teacher_scored_texts: readable ? samples.map(({ teacherText }) => teacherText) : [],
    tokens_processed: samples.reduce((total, { tokenIds }) => total + tokenIds.length, 0),
    // A loss that is not finite is stored as null, which OpenClaw's plugin cannot format.
    total_loss: step.loss ?? undefined,
    ...metricsOf(step),
    steps: update.steps.length,
  };
  return {
    status: status === "trained" ? "ok" : status,
    request_id: items[first]!.request,
    lora_id: loraId,
    distill_result: metadata ? { lora_id: loraId, metadata } : null,
    vllm: { slept: false, woke: false },
    feedback_log_path: `/v1/feedback/${items[first]!.id}`,
    timing_ms: { sleep: 0, distill: teacher + train, save, wake: 0, logprobs: 0, gate, total: totalMs },
    batch_size: items.length,
    version,
    reason,
    verdict,
    note,
    results,
  };
}
