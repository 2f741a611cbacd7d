// Feedback, under the update that it went into. Feedback that is waiting or only stored has none, and stands alone.
import {
  type Feedback,
  type FeedbackSample,
  findFeedback,
  findSample,
  findUpdate,
  listFeedback,
  type UpdateRecord,
} from "../../../store/feedback.ts";
import type { Store } from "../../../store/store.ts";
import { loadTrace } from "../../../store/traces.ts";
import { CallError } from "../../../trace/errors.ts";
import { pathTo } from "../../../trace/graph.ts";
import type { Message } from "../../../trace/message.ts";

const PAGE = 50;

export interface UpdateList {
  /** Of feedback. */
  total: number;
  next: number | null;
  rows: { id: string; update?: UpdateRecord; feedback: Feedback[] }[];
}

export interface UpdateItem {
  feedback: Feedback;
  /** The reply's node, the reply, and the message that it answered. Absent if the store does not have them. */
  node?: number;
  reply?: Message;
  prompt?: Message;
  sample?: FeedbackSample;
}

export interface UpdateDetail {
  update?: UpdateRecord;
  items: UpdateItem[];
}

function updateIdOf(feedback: Feedback | undefined): string | undefined {
  return feedback && "update" in feedback ? feedback.update : undefined;
}

export function updates(store: Store, offset: number): UpdateList {
  const { total, rows: items } = listFeedback(store, { limit: PAGE, offset });
  const rows = new Map<string, UpdateList["rows"][number]>();
  for (const feedback of items) {
    const id = updateIdOf(feedback) ?? feedback.id;
    if (!rows.has(id)) rows.set(id, { id, update: findUpdate(store, id), feedback: [] });
    rows.get(id)!.feedback.unshift(feedback);
  }
  return { total, next: offset + PAGE < total ? offset + PAGE : null, rows: [...rows.values()] };
}

/** By the id of an update, or of any feedback in it. */
export function update(store: Store, id: string): UpdateDetail {
  const named = findFeedback(store, id);
  const record = findUpdate(store, updateIdOf(named) ?? id);
  if (!record && !named) throw new CallError("not_found", `No feedback or update has the id "${id}".`);
  const feedback = record?.feedback.flatMap((item) => findFeedback(store, item) ?? []) ?? [named!];
  return { update: record, items: feedback.map((item) => itemOf(store, item)) };
}

function itemOf(store: Store, feedback: Feedback): UpdateItem {
  const trace = loadTrace(store, feedback.trace);
  const node = trace?.calls.find(({ id }) => id === feedback.call)?.node;
  const [reply, prompt] = trace && node !== undefined ? pathTo(trace, node).reverse() : [];
  return { feedback, node, reply: reply?.message, prompt: prompt?.message, sample: findSample(store, feedback.id) };
}
