// What a user writes after a reply says something about it, as a remark would.
import { feedbackOnTrace } from "../../store/feedback.ts";
import type { Store } from "../../store/store.ts";
import { indicesTo } from "../../trace/graph.ts";
import { textOf } from "../../trace/message.ts";
import type { Trace } from "../../trace/trace.ts";
import type { Submission } from "./accept.ts";
import { MOST_FEEDBACK_CHARACTERS } from "./settings.ts";

/** The user's message that the reply `id` answers, as feedback on the reply before it. Each reply gets that once. */
export function nextMessageBefore(store: Store, trace: Trace, id: string): Submission | undefined {
  const node = trace.calls.findLast((call) => call.id === id)?.node;
  if (node === undefined) return undefined;
  const history = indicesTo(trace, node).slice(0, -1);
  const last = history.findLastIndex((index) => trace.nodes[index]!.message.role === "assistant");
  const earlier = last < 0 ? undefined : trace.calls.findLast((call) => call.node === history[last]);
  const since = history.slice(last + 1).map((index) => trace.nodes[index]!.message);
  if (!earlier || since.some(({ role }) => role !== "user")) return undefined;

  const text = since.map(textOf).join("\n").trim();
  if (text === "" || text.length > MOST_FEEDBACK_CHARACTERS) return undefined;
  const given = feedbackOnTrace(store, trace.info.id);
  if (given.some(({ call, kind }) => call === earlier.id && kind === "next_message")) return undefined;
  return { items: [{ reply: { id: earlier.id }, signal: { kind: "next_message", text } }] };
}
