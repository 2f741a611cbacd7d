// Feedback and what became of it. Run the writers inside `store.commitDurably`.
import type { JsonObject } from "../trace/json.ts";
import type { Store } from "./store.ts";

/** What the teacher made of a reply. The arrays have one entry for each sampled token. */
export interface FeedbackSample {
  /** The teacher's prompt and the reply, with special tokens. */
  teacherText: string;
  tokenIds: number[];
  tokens: string[];
  /** The teacher's logprob less the student's, before the update. */
  advantages: number[];
  /** What the teacher would have said, where that was distilled too. */
  teacherReply?: string;
}

export interface StepMetrics {
  loss: number;
  gradNorm: number;
  meanRatio: number;
  /** The share of tokens whose importance ratio was clipped. */
  clipped: number;
}

export type Outcome =
  | { status: "pending" }
  | { status: "trained"; version: number; sample: FeedbackSample; steps: StepMetrics[] }
  /** It was never meant for training, or cannot be trained on. */
  | { status: "stored"; reason: string }
  | { status: "failed"; reason: string; sample?: FeedbackSample };

export type Feedback = Outcome & {
  id: string;
  trace: string;
  /** The reply's id. */
  call: string;
  text: string;
  /** The model whose tokens the reply has, if it has any. */
  baseModel?: string;
  adapter: string;
  /** The settings that the caller chose, under their wire names. */
  training: JsonObject;
  createdAt: number;
};

export function addFeedback(store: Store, feedback: Feedback): void {
  store
    .sql("INSERT INTO feedback (id, status, data) VALUES (?, ?, ?)")
    .run(feedback.id, feedback.status, JSON.stringify(feedback));
}

export function findFeedback(store: Store, id: string): Feedback | undefined {
  const row = store.sql("SELECT data FROM feedback WHERE id = ?").get(id);
  return row && JSON.parse(row.data);
}

/** Oldest first. */
export function pendingFeedback(store: Store): Feedback[] {
  const rows: { data: string }[] = store.sql("SELECT data FROM feedback WHERE status = 'pending' ORDER BY seq").all();
  return rows.map(({ data }) => JSON.parse(data));
}

/** False if it is no longer pending, because another process has dealt with it. */
export function settleFeedback(store: Store, feedback: Feedback, outcome: Outcome): boolean {
  const { changes } = store
    .sql("UPDATE feedback SET status = ?, data = ? WHERE id = ? AND status = 'pending'")
    .run(outcome.status, JSON.stringify({ ...feedback, ...outcome }), feedback.id);
  return changes > 0;
}
