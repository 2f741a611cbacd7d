// One call from end to end: limits and hooks, the engine, and the commit that comes before the reply's last byte.
import { policyVersionOf } from "../store/policy-versions.ts";
import type { Store } from "../store/store.ts";
import { CallError, messageOf } from "../trace/errors.ts";
import type { ChatRequest, Reply } from "../trace/exchange.ts";
import type { Message } from "../trace/message.ts";
import type { Turn } from "../trace/place.ts";
import type { Call } from "../trace/trace.ts";
import { commitEntry, type LiveTrace } from "./live-trace.ts";
import { relayTurn } from "./relay-turn.ts";
import { limitReached, type Rules, type Stop, withOverrides } from "./rules.ts";
import type { Caller, Exchange, RelayedReply, ReplySink } from "./source.ts";
import type { Target } from "./target.ts";
import { sampleReply } from "./token-source.ts";

/** Where a call is made and recorded. */
export interface CallSite {
  store: Store;
  live: LiveTrace;
  target: Target;
  rules: Rules;
  /** For a trace that nobody named: the digest by which its next call finds this reply. */
  continuation?(reply: Message): Uint8Array;
}

export interface Ask {
  /** For the reply, unless a provider gives it one. */
  id: string;
  request: ChatRequest;
  caller?: Caller;
  sink?: ReplySink;
  signal: AbortSignal;
}

/** Resolves once the turn is in the store. It throws only `CallError`s. */
export async function makeCall(site: CallSite, ask: Ask): Promise<RelayedReply> {
  const { live, rules } = site;
  const { endedAt, stopReason, id } = live.trace.info;
  if (endedAt !== undefined) throw new CallError("conflict", `The trace "${id}" is closed.`);
  // An agent may shorten an overlong prompt and go on.
  if (stopReason && stopReason !== "context_length") throw stopped(stopReason);
  const limit = rules.limits && limitReached(live.trace, rules.limits, live.running);
  live.running += 1;
  try {
    if (limit) return await stop(site, limit);
    const asked = withOverrides(ask.request, rules.overrides);
    const verdict = rules.hooks?.request && (await runHook("request", () => rules.hooks!.request!(asked, live.trace)));
    if (verdict && "stop" in verdict) return await stop(site, verdict.stop);
    return await exchange(site, { ...ask, request: verdict || asked }, Boolean(verdict));
  } catch (error) {
    throw asCallError(error, ask.signal);
  } finally {
    live.running -= 1;
  }
}

async function exchange(site: CallSite, ask: Ask, requestRewritten: boolean): Promise<RelayedReply> {
  const { store, live, rules } = site;
  const call = beginCall(site, ask);
  let answer: RelayedReply & { turn: Turn };
  try {
    answer = await generate(site, ask, call);
  } catch (thrown) {
    const error = asCallError(thrown, ask.signal);
    // A request that we refuse reaches no engine, so there is no exchange to record.
    if (error.kind === "invalid_request") throw error;
    Object.assign(call, {
      endedAt: Date.now(),
      error: { kind: error.kind, message: error.message, status: error.status },
    });
    await commitEntry(store, live, {
      call,
      stop: error.kind === "context_length" ? { reason: error.kind } : undefined,
    });
    throw error;
  }

  const { reply, turn } = answer;
  Object.assign(call, { id: reply.id, finishReason: reply.finishReason, usage: reply.usage, endedAt: Date.now() });
  const verdict = rules.hooks?.reply && (await judgeReply(site, reply));
  const flags = [...(call.flags ?? []), ...(requestRewritten ? ["request_rewritten"] : [])];
  if (verdict) flags.push("role" in verdict ? "reply_rewritten" : "reply_withheld");
  if (flags.length > 0) call.flags = flags;
  if (verdict && "role" in verdict) call.rewritten = verdict;
  const reason = verdict && "stop" in verdict ? verdict.stop : undefined;
  await commitEntry(store, live, {
    turn,
    call,
    continuation: site.continuation?.(call.rewritten ?? reply.message),
    stop: reason !== undefined || live.trace.info.stopReason === "context_length" ? { reason } : undefined,
  });

  if (verdict instanceof CallError) throw verdict;
  if (reason !== undefined) throw stopped(reason);
  return call.rewritten ? { reply: withMessage(reply, call.rewritten) } : answer;
}

function beginCall({ store, target }: CallSite, { id, request, caller }: Ask): Call {
  const { model, adapter, version } = target;
  const name = model.name ?? request.model;
  const startedAt = Date.now();
  return {
    id,
    dialect: caller?.dialect.name,
    model: name,
    adapter,
    version: version && { adapter: version.adapter, number: version.number },
    policyVersion: policyVersionOf(store, model.name ?? ""),
    settings: request.settings,
    startedAt,
    endedAt: startedAt,
  };
}

async function generate(site: CallSite, ask: Ask, call: Call): Promise<RelayedReply & { turn: Turn }> {
  const { model, version } = site.target;
  const { trace } = site.live;
  const sink = site.rules.hooks?.reply ? undefined : ask.sink;
  // A relay passes on an untouched request without comparing it with the original.
  const request = ask.request.model === call.model ? ask.request : { ...ask.request, model: call.model };
  const common: Exchange = {
    id: call.id,
    traceId: trace.info.id,
    request,
    caller: ask.caller,
    sink,
    signal: ask.signal,
  };
  return model.kind === "tokens"
    ? sampleReply({ model, version }, trace, common, call)
    : relayTurn(model, trace, common, call);
}

/** A hook's failure is returned, not thrown, since the reply that it was shown is still to be recorded. */
async function judgeReply({ rules, live }: CallSite, reply: Reply): Promise<Message | Stop | CallError | undefined> {
  try {
    return (await runHook("reply", () => rules.hooks!.reply!(reply, live.trace))) || undefined;
  } catch (error) {
    return error as CallError;
  }
}

async function runHook<T>(name: string, hook: () => T | Promise<T>): Promise<T> {
  try {
    return await hook();
  } catch (error) {
    throw new CallError("internal", `The ${name} hook failed: ${messageOf(error)}`, { status: 502, cause: error });
  }
}

function withMessage(reply: Reply, message: Message): Reply {
  let { finishReason } = reply;
  if (message.toolCalls?.length) finishReason = "tool_calls";
  else if (finishReason === "tool_calls") finishReason = "stop";
  return { ...reply, message, finishReason, logprobs: undefined };
}

async function stop({ store, live }: CallSite, reason: string): Promise<never> {
  await commitEntry(store, live, { stop: { reason } });
  throw stopped(reason);
}

function stopped(reason: string): CallError {
  return new CallError("stopped", `The gateway has stopped this trace: ${reason}.`);
}

export function asCallError(error: unknown, signal?: AbortSignal): CallError {
  if (error instanceof CallError) return error;
  if (signal?.aborted) return new CallError("cancelled", "The call was cancelled.", { cause: error });
  return new CallError("internal", messageOf(error), { cause: error });
}
