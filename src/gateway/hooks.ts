// Runs a user's hooks. Each gets a copy, so that an edit in place is seen as a rewrite and reaches nothing else.
import { isDeepStrictEqual } from "node:util";
import { CallError, messageOf } from "../trace/errors.ts";
import type { ChatRequest, Reply } from "../trace/exchange.ts";
import type { Message } from "../trace/message.ts";
import type { Trace } from "../trace/trace.ts";
import type { Hooks, Stop } from "./rules.ts";

/** Empty where the hook let the thing pass. */
export interface Ruling<Subject> extends Partial<Stop> {
  rewritten?: Subject;
  /** Returned and not thrown, since a reply that a hook failed on is still to be recorded. */
  failure?: CallError;
}

export function ruleOnRequest(hooks: Hooks, request: ChatRequest, trace: Trace): Promise<Ruling<ChatRequest>> {
  return rule("request", request, isRequest, async () => {
    const copy = structuredClone(request);
    return (await hooks.request?.(copy, trace)) || copy;
  });
}

export function ruleOnReply(hooks: Hooks, reply: Reply, trace: Trace): Promise<Ruling<Message>> {
  return rule("reply", reply.message, isMessage, async () => {
    const copy = structuredClone(reply);
    return (await hooks.reply?.(copy, trace)) || copy.message;
  });
}

async function rule<Subject extends object>(
  name: keyof Hooks,
  original: Subject,
  isWhole: (rewrite: Subject) => boolean,
  run: () => Promise<Subject | Stop>,
): Promise<Ruling<Subject>> {
  try {
    const verdict = await run();
    const { stop } = verdict as Partial<Stop>;
    if (stop && typeof stop === "string") return { stop };
    if (!isWhole(verdict as Subject)) {
      throw new Error(`it must return nothing, a whole ${name === "reply" ? "message" : name} or { stop: "REASON" }.`);
    }
    return isDeepStrictEqual(verdict, original) ? {} : { rewritten: verdict as Subject };
  } catch (cause) {
    return {
      failure: new CallError("internal", `The ${name} hook failed: ${messageOf(cause)}`, { status: 502, cause }),
    };
  }
}

function isMessage({ role, content }: Message): boolean {
  return typeof role === "string" && (typeof content === "string" || Array.isArray(content));
}

function isRequest({ messages, tools, settings, variables }: ChatRequest): boolean {
  return Array.isArray(messages) && messages.every(isMessage) && Boolean(tools && settings && variables);
}

/** Throws unless the ruling lets the call go on. */
export function enforce({ stop, failure }: Ruling<unknown>): void {
  if (failure) throw failure;
  if (stop) throw new CallError("stopped", `The gateway has stopped this trace: ${stop}.`);
}
