// Feedback is stored first, then applied one at a time. It is marked as trained in the transaction that publishes
// its version, so a crash at any point leaves it either pending or applied once.
import type { Model } from "../gateway/model.ts";
import { DEFAULT_ADAPTER } from "../store/adapters.ts";
import {
  addFeedback,
  type Feedback,
  type FeedbackSample,
  findFeedback,
  type Outcome,
  pendingFeedback,
  type StepMetrics,
  settleFeedback,
} from "../store/feedback.ts";
import type { Store } from "../store/store.ts";
import { type FoundCall, findCall } from "../store/traces.ts";
import { messageOf } from "../trace/errors.ts";
import { pathTo } from "../trace/graph.ts";
import { newId } from "../trace/ids.ts";
import { behaviourOf } from "./behaviour.ts";
import { consultTeacher, sdpoStep } from "./sdpo.ts";
import { SdpoSettings } from "./sdpo-settings.ts";
import { canTrain, type TrainableModel } from "./sequences.ts";
import { promptsFor } from "./teacher-prompt.ts";
import { updateAdapter } from "./update.ts";

/** A new word takes a few steps to learn. With no reply to imitate, further steps only add noise. */
const STEPS_TO_IMITATE = 5;

export interface FeedbackOptions {
  store: Store;
  model: Model;
  /** False stores feedback and never changes weights. */
  learn: boolean;
}

export interface FeedbackQueue {
  /** `id` is a reply's or a trace's. Resolves once the feedback is no longer pending. */
  give(id: string, text: string, settings: SdpoSettings): Promise<Feedback>;
  /** Waits for the update in progress. The rest stay pending until the next start. */
  close(): Promise<void>;
}

/** It begins with the feedback that an earlier process left pending for this base model. */
export function openFeedbackQueue({ store, model, learn }: FeedbackOptions): FeedbackQueue {
  let last: Promise<unknown> = Promise.resolve();
  let closed = false;

  function enqueue(feedback: Feedback): Promise<void> {
    const applied = last.then(() => (closed || !canTrain(model) ? undefined : apply(store, model, feedback)));
    // Only a store that cannot be written gets this far. The feedback stays pending, and the queue goes on.
    last = applied.catch(() => {});
    return applied;
  }

  for (const feedback of learn ? pendingFeedback(store) : []) {
    if (feedback.baseModel === model.name) enqueue(feedback);
  }

  return {
    async give(id, text, training): Promise<Feedback> {
      const found = findCall(store, id);
      const { trace, call } = found;
      const baseModel = pathTo(trace, call.node)[0]!.model;
      const reason = learn ? whyUntrainable(model, found, baseModel) : "This server was started with --no-learn.";
      const feedback: Feedback = {
        id: `feedback-${newId()}`,
        trace: trace.info.id,
        call: call.id,
        kind: "remark",
        request: newId(),
        text,
        baseModel,
        adapter: call.version?.adapter ?? call.adapter ?? DEFAULT_ADAPTER,
        training,
        createdAt: Date.now(),
        ...(reason ? { status: "stored", reason } : { status: "pending" }),
      };
      store.commitDurably(() => addFeedback(store, feedback));
      if (!reason) await enqueue(feedback);
      return findFeedback(store, feedback.id)!;
    },
    async close(): Promise<void> {
      closed = true;
      await last;
    },
  };
}

function whyUntrainable(model: Model, { trace, call }: FoundCall, baseModel: string | undefined): string | undefined {
  if (!canTrain(model)) return "This engine cannot train.";
  if (trace.nodes[call.node]!.logprobs.length === 0) return "The reply has no sampled tokens on record.";
  if (baseModel !== model.name) return `The reply came from ${baseModel}, and this server runs ${model.name}.`;
  return undefined;
}

async function apply(store: Store, model: TrainableModel, feedback: Feedback): Promise<void> {
  const settle = (outcome: Outcome): boolean => settleFeedback(store, feedback, outcome, sample);
  let sample: FeedbackSample | undefined;
  let steps: StepMetrics[] = [];
  try {
    const settings = SdpoSettings.parse(feedback.training);
    const found = findCall(store, feedback.call);
    const prompts = await promptsFor(model.renderer, found.trace, found.call, "text" in feedback ? feedback.text : "");
    const length = prompts.teacher.length + prompts.completion.length;
    if (length > model.sampler.contextLength) {
      throw new Error(
        `With the feedback it has ${length} tokens, and the context holds ${model.sampler.contextLength}.`,
      );
    }
    const behaviour = await behaviourOf(store, model, found, prompts);
    await updateAdapter(store, model, {
      adapter: feedback.adapter,
      origin: { feedback: [feedback.id], update: "" },
      async train(draft, previous): Promise<void> {
        const consulted = await consultTeacher(model, previous, { prompts, behaviour }, settings);
        sample = consulted.sample;
        steps = [];
        const count = settings.steps ?? (sample.teacherReply === undefined ? 1 : STEPS_TO_IMITATE);
        while (steps.length < count) steps.push(await sdpoStep(draft, consulted.hindsight, settings));
      },
      alongside({ number }): void {
        const first = settle({ status: "trained", version: number, update: "" });
        if (!first) throw new Error("Another process has applied this feedback.");
      },
    });
  } catch (error) {
    store.commitDurably(() => settle({ status: "failed", reason: messageOf(error) }));
  }
}
