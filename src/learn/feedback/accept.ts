// Stores feedback before anything else is done with it, and tells a retry from a further step.
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import {
  addFeedback,
  type Feedback,
  feedbackOnTrace,
  findFeedback,
  findKey,
  rememberKey,
  type Signal,
} from "../../store/feedback.ts";
import type { Store } from "../../store/store.ts";
import { type FoundCall, loadHead } from "../../store/traces.ts";
import { CallError } from "../../trace/errors.ts";
import { newId } from "../../trace/ids.ts";
import { type Permit, UNRESTRICTED } from "../../trace/permit.ts";
import { findReply, type Giver, type ReplyReference } from "./find-reply.ts";
import { type Intake, isByProduct, placeOf } from "./placement.ts";
import type { FeedbackSettings } from "./settings.ts";

export interface Submission {
  items: { reply: ReplyReference; signal: Signal }[];
  /** By default, the one that served each reply. */
  adapter?: string;
  user?: string;
  /** Laid over the server's own. */
  training?: Partial<FeedbackSettings>;
  idempotencyKey?: string;
  /** That of the key which gave it. */
  permit?: Permit;
}

/** A submission that would add to this many waiting items is refused. */
export const MOST_PENDING = 10_000;

/**
 * Returns a record for each item, which survives a power cut. An item whose reply cannot be found is recorded as
 * failed, unless none can be: then nothing is stored, and it throws a `CallError`. `waiting` is how many
 * items are pending already.
 */
export function accept(intake: Intake, submission: Submission, training: FeedbackSettings, waiting = 0): Feedback[] {
  const { store } = intake;
  const { idempotencyKey, permit = UNRESTRICTED, ...content } = submission;
  const { keyName } = permit;
  const key = idempotencyKey === undefined || keyName === undefined ? idempotencyKey : `${keyName}\n${idempotencyKey}`;
  const giver = { ...content, permit };
  const digest = createHash("sha256").update(JSON.stringify(content)).digest("hex");
  function retried(): Feedback[] | undefined {
    const known = key === undefined ? undefined : findKey(store, key);
    if (!known || known.digest === digest) return known && recordsOf(store, known.feedback);
    throw new CallError("invalid_request", "This Idempotency-Key was used for other feedback.", { status: 422 });
  }

  function record(found: (FoundCall | CallError)[]): Feedback[] {
    const replies = found.map((reply) => unlessDeleted(store, reply));
    if (replies.every((reply) => reply instanceof CallError)) throw replies[0];
    const shared = { request: `request-${newId()}`, training, keyName, createdAt: Date.now() };
    const drafts = submission.items.map(({ signal }, index): Feedback => {
      return {
        id: `feedback-${newId()}`,
        ...shared,
        ...signal,
        ...placeOf(intake, giver, replies[index]!, signal),
      };
    });
    const twins = drafts.map((draft) => pendingTwinOf(store, draft));
    const records = drafts.map((draft, at) => twins[at] ?? (waiting < MOST_PENDING ? draft : turnedAway(draft)));
    for (const record of records.filter((_, at) => !twins[at])) addFeedback(store, record);
    if (key !== undefined) rememberKey(store, key, { digest, feedback: records.map(({ id }) => id) });
    return records;
  }

  const earlier = retried();
  if (earlier) return earlier;
  // The search can be long, so it comes before the store's lock.
  const found = submission.items.map(({ reply }) => lookUp(store, reply, giver));
  // Asked again under the lock, so that two processes cannot both take a retry for the first.
  return store.commitDurably(() => retried() ?? record(found));
}

/** A retry must not bring back what has been deleted. */
function recordsOf(store: Store, ids: string[]): Feedback[] {
  const records = ids.flatMap((id) => findFeedback(store, id) ?? []);
  if (records.length > 0) return records;
  throw new CallError("not_found", "The feedback with this Idempotency-Key has been deleted.");
}

function lookUp(store: Store, reply: ReplyReference, giver: Giver): FoundCall | CallError {
  try {
    return findReply(store, reply, giver);
  } catch (error) {
    if (error instanceof CallError) return error;
    throw error;
  }
}

function unlessDeleted(store: Store, found: FoundCall | CallError): FoundCall | CallError {
  if (found instanceof CallError || loadHead(store, found.trace.info.id)) return found;
  return new CallError("not_found", `The trace "${found.trace.info.id}" has been deleted.`);
}

/** For a queue that is full. */
function turnedAway(draft: Feedback): Feedback {
  if (draft.status !== "pending") return draft;
  const reason = `${MOST_PENDING} pieces of feedback are waiting to be trained on, which is the limit.`;
  if (isByProduct(draft)) return { ...draft, status: "stored", reason };
  throw new CallError("invalid_request", `${reason} Try again later.`, { status: 429 });
}

function pendingTwinOf(store: Store, draft: Feedback): Feedback | undefined {
  if (draft.status !== "pending") return undefined;
  const gistOf = (feedback: Feedback): unknown => {
    const { status, kind, call, adapter, user, keyName, training } = feedback;
    const said = "text" in feedback ? feedback.text : feedback.score;
    // Through JSON, as the stored one went.
    return JSON.parse(JSON.stringify({ status, kind, said, call, adapter, user, keyName, training }));
  };
  return feedbackOnTrace(store, draft.trace).find((other) => isDeepStrictEqual(gistOf(other), gistOf(draft)));
}
