// Takes stored feedback to training, one batch at a time. The store is the record; this only keeps the order.
import pLimit from "p-limit";
import { WorkerStopped } from "../../engines/embedded/worker-client.ts";
import { findVersion, parseReference } from "../../store/adapters.ts";
import { countAttempt, type Feedback, findFeedback, pendingFeedback, settleFeedback } from "../../store/feedback.ts";
import { holdVersion, type Release } from "../../store/locks.ts";
import { pruneVersions } from "../../store/pruning.ts";
import { CallError, messageOf } from "../../trace/errors.ts";
import type { OwnCheck } from "../gate.ts";
import { canTrain } from "../sequences.ts";
import { vitalSigns } from "../vital-signs.ts";
import { accept, type Submission } from "./accept.ts";
import { applyBatch, type Learning } from "./apply.ts";
import type { Intake } from "./placement.ts";
import { FeedbackSettings } from "./settings.ts";

/** Requests that are waiting together share an update, up to this many items. One request is never split. */
const MOST_MERGED = 8;
/** Feedback that was in training at this many crashes goes last and alone, and at the second figure is given up. */
const CRASHES = { suspect: 3, most: 20 };
const RETRY_MS = { first: 1000, longest: 60_000 };

export interface QueueOptions extends Intake {
  /** Settings for feedback that does not choose its own. */
  training?: Partial<FeedbackSettings>;
  ownCheck?: OwnCheck;
  /** How many of the newest versions pruning spares. */
  keepVersions?: number;
}

export interface FeedbackQueue {
  /** Stores the feedback, or finds what it is a retry of, and has it trained on. */
  submit(submission: Submission): Feedback[];
  /** The records once they are no longer pending, or once the queue has closed or lost its engine, or `signal` aborts. */
  outcomeOf(feedback: readonly Feedback[], signal?: AbortSignal): Promise<Feedback[]>;
  /** Takes up the feedback that earlier processes left pending for this base model. */
  resume(): void;
  /** Runs other training between two batches. */
  inTurn<T>(job: () => Promise<T>): Promise<T>;
  /** `trouble` is what last kept the queue from working, until it works again. */
  state(): { pending: number; trouble: string | undefined };
  /** Waits for the update in progress. The rest stay pending until the next start. */
  close(): Promise<void>;
}

export function openFeedbackQueue(options: QueueOptions): FeedbackQueue {
  const { store, model, learn, ownCheck, keepVersions } = options;
  const learning: Learning | undefined = learn && canTrain(model) ? { store, model, ownCheck } : undefined;
  const releaseServed = holdServed(options);
  /** In order. Each has those who wait for it. */
  const waiting = new Map<string, (() => void)[]>();
  const oneAtATime = pLimit(1);
  let scheduled = false;
  let closed = false;
  let trouble: string | undefined;
  let retry: { timer?: NodeJS.Timeout; ms: number } = { ms: RETRY_MS.first };

  function inTurn<T>(job: () => Promise<T>): Promise<T> {
    return oneAtATime(() => (closed ? Promise.reject(new Error("The server is stopping.")) : job()));
  }

  function enqueue(feedback: readonly Feedback[]): void {
    for (const { id, status, baseModel } of feedback) {
      if (learning && status === "pending" && baseModel === model.name && !waiting.has(id)) waiting.set(id, []);
    }
    if (scheduled || closed || waiting.size === 0) return;
    scheduled = true;
    clearTimeout(retry.timer);
    inTurn(work).catch(() => {});
  }

  async function work(): Promise<void> {
    try {
      await trainOn(learning!, nextBatch(stillPending(), trouble === undefined ? MOST_MERGED : 1), keepVersions);
      stillPending();
      trouble = undefined;
      retry = { ms: RETRY_MS.first };
      scheduled = false;
      enqueue([]);
    } catch (error) {
      // The engine is out of reach, or the store cannot be written. Either may pass, and the feedback is safe.
      trouble = messageOf(error);
      if (retry.ms === RETRY_MS.longest && error instanceof CallError) await sendFirstToBack().catch(() => {});
      scheduled = false;
      releaseAll();
      retry = { timer: setTimeout(enqueue, retry.ms, []).unref(), ms: Math.min(2 * retry.ms, RETRY_MS.longest) };
    }
  }

  /** Also lets go of whatever has been dealt with, here or by another process. */
  function stillPending(): Feedback[] {
    return [...waiting].flatMap(([id, waiters]) => {
      const feedback = findFeedback(store, id);
      if (feedback?.status === "pending") return [feedback];
      waiting.delete(id);
      for (const release of waiters) release();
      return [];
    });
  }

  /** If the engine can do other work, it is this feedback that it fails on. If not, this throws and the order stays. */
  async function sendFirstToBack(): Promise<void> {
    await vitalSigns(learning!.model, undefined);
    for (const { id } of nextBatch(stillPending(), 1)) {
      const waiters = waiting.get(id)!;
      waiting.delete(id);
      waiting.set(id, waiters);
    }
  }

  function releaseAll(): void {
    for (const waiters of waiting.values()) for (const release of waiters.splice(0)) release();
  }

  return {
    submit(submission): Feedback[] {
      const feedback = accept(
        options,
        submission,
        FeedbackSettings.parse({ ...options.training, ...submission.training }),
        waiting.size,
      );
      enqueue(feedback);
      return feedback;
    },
    async outcomeOf(feedback, signal): Promise<Feedback[]> {
      const open =
        closed || signal?.aborted ? [] : feedback.flatMap(({ id }) => (waiting.has(id) ? [waiting.get(id)!] : []));
      const settled = Promise.all(open.map((waiters) => new Promise<void>((release) => waiters.push(release))));
      await new Promise((resolve) => {
        settled.then(resolve);
        signal?.addEventListener("abort", resolve);
      });
      const deleted = { status: "failed", reason: "The feedback was deleted." } as const;
      return feedback.map((one) => findFeedback(store, one.id) ?? { ...one, ...deleted });
    },
    resume: () => enqueue(pendingFeedback(store)),
    inTurn,
    state: () => ({ pending: waiting.size, trouble }),
    async close(): Promise<void> {
      closed = true;
      await oneAtATime(() => {});
      clearTimeout(retry.timer);
      releaseAll();
      releaseServed?.();
    },
  };
}

/** A server that was started on `NAME@VERSION` serves that version for as long as it runs. */
function holdServed({ store, model, servedAdapter = "" }: Intake): Release | undefined {
  const version =
    model.kind === "tokens" && parseReference(servedAdapter).number && findVersion(store, servedAdapter, model.name);
  return version ? holdVersion(store, version) : undefined;
}

async function trainOn(learning: Learning, batch: Feedback[], newest: number | undefined): Promise<void> {
  const { store, model } = learning;
  const [first] = batch;
  if (!first) return;
  if ((first.attempts ?? 0) >= CRASHES.most) {
    const reason = `The process died ${CRASHES.most} times while training on this, perhaps for lack of memory.`;
    store.commitDurably(() => settleFeedback(store, first, { status: "failed", reason }));
    return;
  }
  const count = (change: number): Promise<void> => store.commit(() => countAttempt(store, batch, change));
  await count(1);
  // Only an attempt that never ends, or that ends the engine's thread, is counted.
  try {
    await applyBatch(learning, batch);
  } catch (error) {
    if (!(error instanceof WorkerStopped)) await count(-1);
    throw error;
  }
  await count(-1);
  if (batch.some(({ id }) => "version" in (findFeedback(store, id) ?? {}))) {
    await pruneVersions(store, first.adapter, { newest, learner: model.learner });
  }
}

function nextBatch(pending: Feedback[], mostMerged: number): Feedback[] {
  const trusted = pending.filter(({ attempts = 0 }) => attempts < CRASHES.suspect);
  const [first] = trusted;
  if (!first) return pending.slice(0, 1);
  const sameAdapter = trusted.filter(({ adapter }) => adapter === first.adapter);
  const batch: Feedback[] = [];
  for (const request of new Set(sameAdapter.map(({ request }) => request))) {
    const items = sameAdapter.filter((feedback) => feedback.request === request);
    const alike = JSON.stringify(items[0]!.training) === JSON.stringify(first.training);
    // Nothing overtakes within an adapter, since a later remark may take back an earlier one.
    if (batch.length > 0 && (!alike || batch.length + items.length > mostMerged)) break;
    batch.push(...items);
  }
  return batch;
}
