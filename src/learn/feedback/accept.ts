// Stores feedback before anything else is done with it, and tells a retry from a further step.
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Model } from "../../gateway/model.ts";
import { DEFAULT_ADAPTER, findAdapter, parseReference } from "../../store/adapters.ts";
import { wasDeleted } from "../../store/aliases.ts";
import {
  addFeedback,
  type Feedback,
  feedbackOnTrace,
  findFeedback,
  findKey,
  type Outcome,
  rememberKey,
  type Signal,
} from "../../store/feedback.ts";
import type { Store } from "../../store/store.ts";
import { type FoundCall, loadHead } from "../../store/traces.ts";
import { CallError } from "../../trace/errors.ts";
import { pathTo } from "../../trace/graph.ts";
import { newId } from "../../trace/ids.ts";
import { canTrain } from "../sequences.ts";
import { adapterOfCall, findReply, type ReplyReference } from "./find-reply.ts";
import { type FeedbackSettings, OPTIONAL_SIGNALS, type OptionalSignal } from "./settings.ts";

export interface Submission {
  items: { reply: ReplyReference; signal: Signal }[];
  /** By default, the one that served each reply. */
  adapter?: string;
  user?: string;
  /** Laid over the server's own. */
  training?: Partial<FeedbackSettings>;
  idempotencyKey?: string;
}

export interface Intake {
  store: Store;
  model: Model;
  /** False stores feedback and never changes weights. */
  learn: boolean;
  /** Which of the signals that are always stored are trained on too. */
  learnFrom?: readonly OptionalSignal[];
  /** `NAME` or `NAME@VERSION`: besides `default`, the one adapter that feedback may start again once it is deleted. */
  servedAdapter?: string;
}

/**
 * Returns a record for each item, which survives a power cut. An item whose reply cannot be found is recorded as
 * failed, unless none can be: then nothing is stored, and it throws a `CallError`.
 */
export function accept(intake: Intake, submission: Submission, training: FeedbackSettings): Feedback[] {
  const { store } = intake;
  const { idempotencyKey: key, ...content } = submission;
  const digest = createHash("sha256").update(JSON.stringify(content)).digest("hex");
  function retried(): Feedback[] | undefined {
    const known = key === undefined ? undefined : findKey(store, key);
    if (!known || known.digest === digest) return known && recordsOf(store, known.feedback);
    throw new CallError("invalid_request", "This Idempotency-Key was used for other feedback.", { status: 422 });
  }

  function record(found: (FoundCall | CallError)[]): Feedback[] {
    const replies = found.map((reply) => unlessDeleted(store, reply));
    if (replies.every((reply) => reply instanceof CallError)) throw replies[0];
    const shared = { request: `request-${newId()}`, training, createdAt: Date.now() };
    const drafts = submission.items.map(({ signal }, index): Feedback => {
      return {
        id: `feedback-${newId()}`,
        ...shared,
        ...signal,
        ...placeOf(intake, submission, replies[index]!, signal),
      };
    });
    const records = drafts.map((draft) => pendingTwinOf(store, draft) ?? draft);
    for (const draft of drafts.filter((draft) => records.includes(draft))) addFeedback(store, draft);
    if (key !== undefined) rememberKey(store, key, { digest, feedback: records.map(({ id }) => id) });
    return records;
  }

  const earlier = retried();
  if (earlier) return earlier;
  // The search can be long, so it comes before the store's lock.
  const found = submission.items.map(({ reply }) => lookUp(store, reply, submission));
  // Asked again under the lock, so that two processes cannot both take a retry for the first.
  return store.commitDurably(() => retried() ?? record(found));
}

/** A retry must not bring back what has been deleted. */
function recordsOf(store: Store, ids: string[]): Feedback[] {
  const records = ids.flatMap((id) => findFeedback(store, id) ?? []);
  if (records.length > 0) return records;
  throw new CallError("not_found", "The feedback with this Idempotency-Key has been deleted.");
}

function lookUp(store: Store, reply: ReplyReference, submission: Submission): FoundCall | CallError {
  try {
    return findReply(store, reply, submission);
  } catch (error) {
    if (error instanceof CallError) return error;
    throw error;
  }
}

function unlessDeleted(store: Store, found: FoundCall | CallError): FoundCall | CallError {
  if (found instanceof CallError || loadHead(store, found.trace.info.id)) return found;
  return new CallError("not_found", `The trace "${found.trace.info.id}" has been deleted.`);
}

function placeOf(
  intake: Intake,
  { adapter, user }: Submission,
  found: FoundCall | CallError,
  signal: Signal,
): Outcome & Pick<Feedback, "trace" | "call" | "baseModel" | "adapter" | "user"> {
  if (found instanceof CallError) {
    return { status: "failed", reason: found.message, trace: "", call: "", adapter: adapter ?? DEFAULT_ADAPTER, user };
  }
  const { trace, call } = found;
  const baseModel = pathTo(trace, call.node)[0]!.model;
  const target = adapter ?? adapterOfCall(call) ?? DEFAULT_ADAPTER;
  const reason = whyUntrained(intake, found, baseModel, signal) ?? whyClosed(intake, target);
  return {
    ...(reason ? { status: "stored", reason } : { status: "pending" }),
    trace: trace.info.id,
    call: call.id,
    baseModel,
    adapter: target,
    user: user ?? trace.info.owner,
  };
}

function whyUntrained(
  { model, learn, learnFrom = [] }: Intake,
  { trace, call }: FoundCall,
  baseModel: string | undefined,
  { kind }: Signal,
): string | undefined {
  if (!learn) return "This server was started with --no-learn.";
  if (!canTrain(model)) return "This engine cannot train.";
  const optional = OPTIONAL_SIGNALS.find((signal) => signal === kind);
  if (optional && !learnFrom.includes(optional)) return `This server was started without --learn-from ${kind}.`;
  if (trace.nodes[call.node]!.logprobs.length === 0) return "The reply has no sampled tokens on record.";
  if (baseModel !== model.name) return `The reply came from ${baseModel}, and this server runs ${model.name}.`;
  return undefined;
}

function whyClosed({ store, servedAdapter = DEFAULT_ADAPTER }: Intake, adapter: string): string | undefined {
  const isServed = adapter === parseReference(servedAdapter).name || adapter === DEFAULT_ADAPTER;
  if (isServed || findAdapter(store, adapter) || !wasDeleted(store, adapter)) return undefined;
  return `The adapter "${adapter}" has been deleted.`;
}

function pendingTwinOf(store: Store, draft: Feedback): Feedback | undefined {
  if (draft.status !== "pending") return undefined;
  const gistOf = (feedback: Feedback): unknown => {
    const { status, kind, call, adapter, user, training } = feedback;
    const said = "text" in feedback ? feedback.text : feedback.score;
    // Through JSON, as the stored one went.
    return JSON.parse(JSON.stringify({ status, kind, said, call, adapter, user, training }));
  };
  return feedbackOnTrace(store, draft.trace).find((other) => isDeepStrictEqual(gistOf(other), gistOf(draft)));
}
