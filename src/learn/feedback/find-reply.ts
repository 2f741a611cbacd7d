// Which reply a piece of feedback is about.
import { repliesSaying, visibleText } from "../../store/reply-texts.ts";
import type { Store } from "../../store/store.ts";
import { type FoundCall, findCall, loadTrace } from "../../store/traces.ts";
import { CallError } from "../../trace/errors.ts";
import { pathTo } from "../../trace/graph.ts";
import { messageKey, toolKey } from "../../trace/identity.ts";
import { textOf } from "../../trace/message.ts";
import type { Call } from "../../trace/trace.ts";

/** A reply's or a trace's id; or the last user message and the reply's visible text. */
export type ReplyReference = { id: string } | { prompt: string; response: string };

export function adapterOfCall(call: Call): string | undefined {
  return call.version?.adapter ?? call.adapter;
}

/**
 * By text, `user` must be the trace's owner, and replies that `adapter` served come before any others. Several in the
 * same context are as good as one, and the newest is taken. It throws a `CallError` if there is none, or no one context.
 */
export function findReply(
  store: Store,
  reference: ReplyReference,
  { adapter, user }: { adapter?: string; user?: string },
): FoundCall {
  if ("id" in reference) return findCall(store, reference.id);
  const prompt = flattened(reference.prompt);
  let best: { found: FoundCall; fit: number; contexts: Set<string> } | undefined;
  for (const { trace: id, call } of repliesSaying(store, reference.response)) {
    const trace = loadTrace(store, id);
    if (!trace || (user !== undefined && trace.info.owner !== user)) continue;
    const history = pathTo(trace, call.node).slice(0, -1);
    const question = history.findLast(({ message }) => message.role === "user");
    const asked = question ? flattened(textOf(question.message)) : "";
    // An agent may wrap what the user typed, in a timestamp or the sender's name.
    if (!asked.includes(prompt)) continue;
    const fit = 2 * Number(adapter !== undefined && adapterOfCall(call) === adapter) + Number(asked === prompt);
    if (!best || fit > best.fit) best = { found: { trace, call }, fit, contexts: new Set() };
    const keys = [...(history[0]!.tools ?? []).map(toolKey), ...history.map(({ message }) => messageKey(message))];
    if (fit === best.fit && best.contexts.size < 2) best.contexts.add(keys.join(""));
  }

  const quoted = JSON.stringify(visibleText(reference.response).slice(0, 60));
  if (!best)
    throw new CallError("not_found", `No recorded reply to that prompt says ${quoted}.`, { param: "response" });
  if (best.contexts.size === 1) return best.found;
  const problem = `The reply ${quoted} was given to that prompt in different contexts. Give its id, or the user.`;
  throw new CallError("conflict", problem, { param: "response" });
}

function flattened(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}
