// A batch of feedback becomes one version. Each item is marked as dealt with in the transaction that stores the
// version, so a crash at any point leaves it either pending or applied once.
import type { Verdict } from "../../store/adapters.ts";
import { addUpdate, type Feedback, type Outcome, settleFeedback, type UpdateRecord } from "../../store/feedback.ts";
import type { Store } from "../../store/store.ts";
import { StoreError } from "../../store/store-error.ts";
import { sum } from "../../trace/arithmetic.ts";
import { CallError, messageOf } from "../../trace/errors.ts";
import { newId } from "../../trace/ids.ts";
import type { Version } from "../../trace/trace.ts";
import type { OwnCheck } from "../gate.ts";
import { noteOnLoss } from "../sdpo-loss.ts";
import type { TrainableModel } from "../sequences.ts";
import { updateAdapter } from "../update.ts";
import { type Item, itemOf } from "./item.ts";
import { planUpdate } from "./plan.ts";
import { FeedbackSettings } from "./settings.ts";
import { type Stepped, takeSteps } from "./steps.ts";

export interface Learning {
  store: Store;
  model: TrainableModel;
  ownCheck?: OwnCheck;
}

/** Part of the batch was deleted, or applied by another process, while it was being trained on. */
class Overtaken extends Error {}

/** By the message, which is all that comes from an engine's thread. */
const CANNOT_WRITE = /\b(ENOSPC|EDQUOT): /;

/** The engine is out of reach or overloaded, or nothing can be written. Neither is a fault of the feedback. */
function isPassing(error: unknown): boolean {
  if (error instanceof CallError) return error.kind === "provider" && (error.status >= 500 || error.status === 429);
  return error instanceof StoreError || CANNOT_WRITE.test(messageOf(error));
}

/**
 * The batch has one adapter and one set of settings. An item that cannot be trained on fails alone. Items stay pending
 * if the batch was overtaken, or if this throws.
 */
export async function applyBatch(learning: Learning, batch: readonly Feedback[]): Promise<void> {
  const { store, model } = learning;
  const startedAt = Date.now();
  const items: Item[] = [];
  for (const feedback of batch) {
    const settle = (outcome: Outcome): boolean => store.commitDurably(() => settleFeedback(store, feedback, outcome));
    try {
      const item = await itemOf(store, model, feedback);
      if (!("advantage" in item) || item.advantage !== 0) items.push(item);
      else settle({ status: "stored", reason: "The reward is no better or worse than the adapter's usual one." });
    } catch (error) {
      if (isPassing(error)) throw error;
      settle({ status: "failed", reason: messageOf(error) });
    }
  }
  if (items.length > 0) await applyItems(learning, items, startedAt);
}

async function applyItems(learning: Learning, items: Item[], startedAt = Date.now()): Promise<void> {
  const { store, model, ownCheck } = learning;
  const record = newRecord(items, startedAt);
  const requests = [...new Set(items.map(({ feedback }) => feedback.request))];
  let samples: Stepped["samples"] = new Map();
  let refusedTogether = false;
  let lapStart = startedAt;
  function lap(phase: keyof UpdateRecord["timings"]): void {
    record.timings[phase] += Date.now() - lapStart;
    lapStart = Date.now();
  }
  function keep(ending: Pick<UpdateRecord, "status" | "version" | "verdict" | "reason">): void {
    addUpdate(store, { ...record, ...ending, timings: { ...record.timings, total: Date.now() - startedAt } });
  }
  function conclude({ number: version }: Version, verdict: Verdict | undefined): void {
    const { reason } = verdict!;
    const made = { update: record.id, version };
    const outcome: Outcome = reason ? { status: "refused", ...made, reason } : { status: "trained", ...made };
    keep({ status: outcome.status, version, verdict, reason });
    refusedTogether = outcome.status === "refused" && requests.length > 1;
    if (refusedTogether) return;
    const settled = items.map(({ feedback }) => settleFeedback(store, feedback, outcome, samples.get(feedback.id)));
    if (settled.includes(false)) throw new Overtaken();
  }

  try {
    const settings = FeedbackSettings.parse(record.training);
    record.note = noteOnLoss(model.learner, settings);
    await updateAdapter(store, model, {
      adapter: record.adapter,
      origin: { feedback: record.feedback, update: record.id },
      ownCheck,
      onPhase: lap,
      async train(draft, head): Promise<void> {
        const plan = await planUpdate(store, model, head, items, settings);
        lap("teacher");
        ({ steps: record.steps, samples } = await takeSteps(draft, plan, settings));
        lap("train");
      },
      alongside: conclude,
    });
  } catch (error) {
    if (error instanceof Overtaken) return;
    if (isPassing(error)) throw error;
    if (items.length > 1)
      return applyApart(
        learning,
        items.map((item) => [item]),
      );
    const failed = { status: "failed", update: record.id, reason: messageOf(error) } as const;
    store.commitDurably(() => {
      if (settleFeedback(store, items[0]!.feedback, failed)) keep({ status: "failed", reason: failed.reason });
    });
  }
  // One caller's bad feedback must not cost the others theirs.
  const byRequest = requests.map((request) => items.filter(({ feedback }) => feedback.request === request));
  if (refusedTogether) await applyApart(learning, byRequest);
}

async function applyApart(learning: Learning, groups: Item[][]): Promise<void> {
  for (const items of groups) await applyItems(learning, items);
}

function newRecord(items: Item[], startedAt: number): UpdateRecord {
  const { adapter, training, createdAt } = items[0]!.feedback;
  return {
    id: `update-${newId()}`,
    adapter,
    status: "failed",
    feedback: items.map(({ feedback }) => feedback.id),
    training,
    steps: [],
    tokens: sum(items.map(({ completion }) => completion.length)),
    startedAt,
    timings: { queued: startedAt - createdAt, teacher: 0, train: 0, save: 0, gate: 0, total: 0 },
  };
}
