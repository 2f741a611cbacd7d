// Which reply a piece of feedback is about.
import { findOwnCall } from "../../store/reach.ts";
import { repliesSaying, type SaidReply, visibleText } from "../../store/reply-texts.ts";
import type { Store } from "../../store/store.ts";
import { type FoundCall, requireTrace } from "../../store/traces.ts";
import { CallError } from "../../trace/errors.ts";
import { messageKey, toolKey } from "../../trace/identity.ts";
import { textOf } from "../../trace/message.ts";
import type { Permit } from "../../trace/permit.ts";
import type { Call } from "../../trace/trace.ts";

/** A reply's or a trace's id; or the last user message and the reply's visible text. */
export type ReplyReference = { id: string } | { prompt: string; response: string };

/** Who gives feedback, and the adapter that they name, if any. */
export interface Giver {
  permit: Permit;
  user?: string;
  adapter?: string;
}

export function adapterOfCall(call: Call): string | undefined {
  return call.version?.adapter ?? call.adapter;
}

/**
 * By text, `user` must be the trace's owner, and replies that `adapter` served come before any others. Several in the
 * same context are as good as one, and the newest is taken. It throws a `CallError` if there is none, or no one context.
 */
export function findReply(store: Store, reference: ReplyReference, { permit, user, adapter }: Giver): FoundCall {
  if ("id" in reference) return findOwnCall(store, permit, reference.id);
  const prompt = flattened(reference.prompt);
  const fitting = repliesSaying(store, reference.response, permit, user).flatMap((reply) => {
    const asked = questionBefore(reply);
    const fit = 2 * Number(adapter !== undefined && adapterOfCall(reply.call) === adapter) + Number(asked === prompt);
    // An agent may wrap what the user typed, in a timestamp or the sender's name.
    return asked.includes(prompt) ? [{ reply, fit }] : [];
  });
  const bestFit = Math.max(...fitting.map(({ fit }) => fit));
  const [newest, ...others] = fitting.filter(({ fit }) => fit === bestFit).map(({ reply }) => reply);

  const quoted = JSON.stringify(visibleText(reference.response).slice(0, 60));
  if (!newest) {
    throw new CallError("not_found", `No recorded reply to that prompt says ${quoted}.`, { param: "response" });
  }
  const context = contextOf(newest);
  if (others.some((other) => contextOf(other) !== context)) {
    const problem = `The reply ${quoted} was given to that prompt in different contexts. Give its id, or the user.`;
    throw new CallError("conflict", problem, { param: "response" });
  }
  return { trace: requireTrace(store, newest.trace), call: newest.call };
}

function questionBefore({ history }: SaidReply): string {
  for (const { message } of history()) if (message.role === "user") return flattened(textOf(message));
  return "";
}

function contextOf({ history }: SaidReply): string {
  return Array.from(history(), ({ message, tools = [] }) => messageKey(message) + tools.map(toolKey).join("")).join("");
}

function flattened(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}
