// The server's feedback queue, and the signals that reach it without a post to /v1/feedback.
import { z } from "zod";
import type { Model } from "../gateway/model.ts";
import { nextMessageBefore } from "../learn/feedback/next-message.ts";
import { type FeedbackQueue, openFeedbackQueue } from "../learn/feedback/queue.ts";
import { ChosenSettings, OPTIONAL_SIGNALS } from "../learn/feedback/settings.ts";
import type { OwnCheck } from "../learn/gate.ts";
import { canTrain } from "../learn/sequences.ts";
import type { Store } from "../store/store.ts";
import { UsageError } from "../trace/errors.ts";
import { hasScope, type Permit } from "../trace/permit.ts";
import type { Trace } from "../trace/trace.ts";
import type { ServeOptions } from "./serve.ts";

const Checked = z.object({
  training: ChosenSettings.optional(),
  learnFrom: z.array(z.enum(OPTIONAL_SIGNALS)).optional(),
  keepVersions: z.int().min(1).optional(),
});

export interface Learning {
  queue: FeedbackQueue;
  /** The user's own eval, for other training in the server to pass too. */
  ownCheck: OwnCheck | undefined;
  onReply?(trace: Trace, id: string, permit: Permit): void;
  onReward?(id: string, score: number, permit: Permit): void;
}

export async function startLearning(store: Store, model: Model, options: ServeOptions): Promise<Learning> {
  const { learn = true, learnFrom = [], training, gate, keepVersions, adapter } = options;
  const [issue] = Checked.safeParse(options).error?.issues ?? [];
  if (issue) throw new UsageError(`${z.core.toDotPath(issue.path)}: ${issue.message}`);
  if ((gate || learnFrom.length > 0) && !canTrain(model)) {
    throw new UsageError("This engine cannot train, so it has no use for --gate or --learn-from.");
  }
  const ownCheck =
    gate && canTrain(model) ? await (await import("../learn/own-eval.ts")).evalCheck(model, gate) : undefined;
  const queue = openFeedbackQueue({
    store,
    model,
    learn,
    learnFrom,
    training,
    ownCheck,
    keepVersions,
    servedAdapter: adapter,
  });

  function onReply(trace: Trace, id: string, permit: Permit): void {
    // A key that may only chat must never change weights.
    const submission = hasScope(permit, "feedback") && nextMessageBefore(store, trace, id);
    if (submission) queue.submit({ ...submission, permit });
  }
  function onReward(id: string, score: number, permit: Permit): void {
    queue.submit({ items: [{ reply: { id }, signal: { kind: "reward", score } }], permit });
  }
  return {
    queue,
    ownCheck,
    ...(learn && learnFrom.includes("next_message") && { onReply }),
    ...(learn && learnFrom.includes("reward") && { onReward }),
  };
}
