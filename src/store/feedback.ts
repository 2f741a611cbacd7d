// Feedback, and the updates that it went into. Run the writers inside `store.commitDurably`.
import type { JsonObject } from "../trace/json.ts";
import type { Verdict } from "./adapters.ts";
import type { Store } from "./store.ts";

/** What the teacher made of a reply. The arrays have one entry for each sampled token. */
export interface FeedbackSample {
  /** The teacher's prompt and the reply, with special tokens. */
  teacherText: string;
  /** Where the hindsight block lies in `teacherText`, as `slice` takes it. Absent for a thumb or a reward. */
  hindsight?: { start: number; end: number };
  tokenIds: number[];
  tokens: string[];
  /** The teacher's logprob less the student's, before the update. For a thumb or a reward, its one advantage. */
  advantages: number[];
  /** What the teacher would have said, or the corrected reply, where that was imitated too. */
  teacherReply?: string;
}

export interface StepMetrics {
  loss: number;
  /** The part of `loss` that is on the student's own replies, and the unweighted KL to the base model on them. */
  distillLoss: number;
  klToBase: number;
  gradNorm: number;
  meanRatio: number;
  /** The share of tokens whose importance ratio was clipped. */
  clipped: number;
}

/** What was said of a reply. */
export type Signal =
  /** A remark, the reply as it should have been, or whatever the user wrote next. */
  | { kind: "remark" | "correction" | "next_message"; text: string }
  /** A thumb is 1 or -1. */
  | { kind: "thumb" | "reward"; score: number };

export type Outcome =
  | { status: "pending" }
  | { status: "trained"; update: string; version: number }
  /** The gate kept `version` out of service. */
  | { status: "refused"; update: string; version: number; reason: string }
  /** It was never meant for training, or cannot be trained on. */
  | { status: "stored"; reason: string }
  | { status: "failed"; update?: string; reason: string };

export type Feedback = Outcome &
  Signal & {
    id: string;
    /** Shared by the items of one request, which are trained together. */
    request: string;
    trace: string;
    /** The reply's id. */
    call: string;
    /** The model whose tokens the reply has, if it has any. */
    baseModel?: string;
    adapter: string;
    /** Who gave it: the request's `user`, or else the trace's owner. */
    user?: string;
    /** The name of the key that gave it, where the server has keys. */
    keyName?: string;
    /** The settings that the caller chose, under their wire names. */
    training: JsonObject;
    createdAt: number;
    /** How many times training on it began and never ended. */
    attempts?: number;
  };

/** One try at turning a batch of feedback into a version. It is written once it has ended. */
export interface UpdateRecord {
  id: string;
  adapter: string;
  status: "trained" | "refused" | "failed";
  feedback: string[];
  /** Absent where it failed. */
  version?: number;
  verdict?: Verdict;
  /** Why it was refused or failed. */
  reason?: string;
  /** Where the engine could not train as asked. */
  note?: string;
  /** Every setting, defaults included, under its wire name. */
  training: JsonObject;
  steps: StepMetrics[];
  /** How many sampled tokens it was trained on. */
  tokens: number;
  startedAt: number;
  /** In milliseconds. `queued` is how long its oldest feedback waited, and is not part of `total`. */
  timings: { queued: number; teacher: number; train: number; save: number; gate: number; total: number };
}

export interface Page {
  limit: number;
  offset?: number;
}

function parsed<T>(rows: { data: string }[]): T[] {
  return rows.map(({ data }) => JSON.parse(data));
}

export function addFeedback(store: Store, feedback: Feedback): void {
  store
    .sql("INSERT INTO feedback (id, status, adapter, trace, data) VALUES (?, ?, ?, ?, ?)")
    .run(feedback.id, feedback.status, feedback.adapter, feedback.trace, JSON.stringify(feedback));
}

export function findFeedback(store: Store, id: string): Feedback | undefined {
  return parsed<Feedback>(store.sql("SELECT data FROM feedback WHERE id = ?").all(id))[0];
}

/** Undefined until an update has read the feedback. */
export function findSample(store: Store, id: string): FeedbackSample | undefined {
  const sample = store.sql("SELECT sample FROM feedback WHERE id = ?").get(id)?.sample;
  return sample ? JSON.parse(sample) : undefined;
}

/** Oldest first. */
export function pendingFeedback(store: Store): Feedback[] {
  return parsed(store.sql("SELECT data FROM feedback WHERE status = 'pending' ORDER BY seq").all());
}

/** Oldest first. */
export function feedbackOnTrace(store: Store, trace: string): Feedback[] {
  return parsed(store.sql("SELECT data FROM feedback WHERE trace = ? ORDER BY seq").all(trace));
}

/** Newest first. */
export function listFeedback(store: Store, { limit, offset = 0 }: Page): { total: number; rows: Feedback[] } {
  return {
    total: store.sql("SELECT count(*) AS total FROM feedback").get().total,
    rows: parsed(store.sql("SELECT data FROM feedback ORDER BY seq DESC LIMIT ? OFFSET ?").all(limit, offset)),
  };
}

/** False if it is no longer pending, because another process has dealt with it or it has been deleted. */
export function settleFeedback(store: Store, feedback: Feedback, outcome: Outcome, sample?: FeedbackSample): boolean {
  const { changes } = store
    .sql("UPDATE feedback SET status = ?, data = ?, sample = ? WHERE id = ? AND status = 'pending'")
    .run(
      outcome.status,
      JSON.stringify({ ...feedback, ...outcome }),
      sample ? JSON.stringify(sample) : null,
      feedback.id,
    );
  return changes > 0;
}

/** Adds `change` to the attempts of those that are still pending. */
export function countAttempt(store: Store, batch: readonly Feedback[], change: number): void {
  const count = store.sql(
    `UPDATE feedback SET data = json_set(data, '$.attempts', coalesce(data ->> 'attempts', 0) + ?)
     WHERE id = ? AND status = 'pending'`,
  );
  for (const { id } of batch) count.run(change, id);
}

/** The scores of the rewards that came before this one to its adapter, newest first. */
export function earlierRewards(store: Store, { id, adapter }: Feedback, limit: number): number[] {
  const rows: { score: number }[] = store
    .sql(
      `SELECT data ->> 'score' AS score FROM feedback WHERE adapter = ? AND data ->> 'kind' = 'reward'
       AND seq < (SELECT seq FROM feedback WHERE id = ?) ORDER BY seq DESC LIMIT ?`,
    )
    .all(adapter, id, limit);
  return rows.map(({ score }) => score);
}

/** The request that first came with an Idempotency-Key: a digest of it, and the ids of its feedback. */
interface KeyedRequest {
  digest: string;
  feedback: string[];
}

export function findKey(store: Store, key: string): KeyedRequest | undefined {
  const row = store.sql("SELECT digest, feedback FROM idempotency_keys WHERE key = ?").get(key);
  return row && { digest: row.digest, feedback: JSON.parse(row.feedback) };
}

export function rememberKey(store: Store, key: string, { digest, feedback }: KeyedRequest): void {
  store.sql("INSERT INTO idempotency_keys VALUES (?, ?, ?)").run(key, digest, JSON.stringify(feedback));
}

export function addUpdate(store: Store, update: UpdateRecord): void {
  store
    .sql("INSERT INTO updates (id, adapter, data) VALUES (?, ?, ?)")
    .run(update.id, update.adapter, JSON.stringify(update));
}

export function findUpdate(store: Store, id: string): UpdateRecord | undefined {
  return parsed<UpdateRecord>(store.sql("SELECT data FROM updates WHERE id = ?").all(id))[0];
}

/** Undefined while it waits, or where it never reached an update. */
export function updateOf(store: Store, feedback: Feedback): UpdateRecord | undefined {
  return "update" in feedback && feedback.update !== undefined ? findUpdate(store, feedback.update) : undefined;
}
