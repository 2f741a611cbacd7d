// One call from end to end: limits and hooks, the engine, and the commit that comes before the reply's last byte.
import { policyVersionOf } from "../store/policy-versions.ts";
import type { Store } from "../store/store.ts";
import { StoreError } from "../store/store-error.ts";
import { CallError, messageOf } from "../trace/errors.ts";
import type { ChatRequest, Reply } from "../trace/exchange.ts";
import type { Message } from "../trace/message.ts";
import type { Call } from "../trace/trace.ts";
import { enforce, type Ruling, ruleOnReply, ruleOnRequest } from "./hooks.ts";
import { commitEntry, finalStopOf, type LiveTrace } from "./live-trace.ts";
import { relayTurn } from "./relay-turn.ts";
import { limitReached, type Rules, withOverrides } from "./rules.ts";
import type { Answer, Caller, Exchange, RelayedReply, ReplySink } from "./source.ts";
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
  const { store, live, rules } = site;
  const { info } = live.trace;
  if (info.endedAt !== undefined) throw new CallError("conflict", `The trace "${info.id}" is closed.`);
  enforce({ stop: finalStopOf(info) });
  const limit = rules.limits && limitReached(live.trace, rules.limits, live.running);
  live.running += 1;
  try {
    const asked = withOverrides(ask.request, rules.overrides);
    let ruling: Ruling<ChatRequest> = { stop: limit };
    if (!limit && rules.hooks?.request) ruling = await ruleOnRequest(rules.hooks, asked, live.trace);
    if (ruling.stop) await commitEntry(store, live, { stop: ruling.stop });
    enforce(ruling);

    const admitted = { ...ask, request: ruling.rewritten ?? asked };
    const call = beginCall(site, admitted);
    const answer = await generate(site, admitted, call).catch((error) => fail(site, call, error, ask.signal));
    if (ruling.rewritten) addFlag(call, "request_rewritten");
    return await finish(site, call, answer);
  } catch (error) {
    throw asCallError(error, ask.signal);
  } finally {
    live.running -= 1;
  }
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

async function generate({ target, live, rules }: CallSite, ask: Ask, call: Call): Promise<Answer> {
  const { model, version } = target;
  const { request, caller, signal } = ask;
  const exchange: Exchange = {
    id: call.id,
    traceId: live.trace.info.id,
    // A relay passes on an untouched request without comparing it with the original.
    request: request.model === call.model ? request : { ...request, model: call.model },
    caller,
    // Nothing may reach the caller before a reply hook has seen it.
    sink: rules.hooks?.reply ? undefined : ask.sink,
    signal,
  };
  return model.kind === "tokens"
    ? sampleReply({ model, version }, live.trace, exchange, call)
    : relayTurn(model, live.trace, exchange, call);
}

async function fail({ store, live }: CallSite, call: Call, thrown: unknown, signal: AbortSignal): Promise<never> {
  const error = asCallError(thrown, signal);
  const { kind, message, status } = error;
  // A request that we refuse reaches no engine, so there is no exchange to record.
  if (kind === "invalid_request") throw error;
  Object.assign(call, { endedAt: Date.now(), error: { kind, message, status } });
  await commitEntry(store, live, { call, stop: kind === "context_length" ? kind : undefined });
  throw error;
}

/** Records the reply as it was sampled, and gives the caller what the reply hook makes of it. */
async function finish(site: CallSite, call: Call, { reply, verbatim, turn }: Answer): Promise<RelayedReply> {
  const { store, live, rules } = site;
  Object.assign(call, { id: reply.id, finishReason: reply.finishReason, usage: reply.usage, endedAt: Date.now() });
  const ruling = rules.hooks?.reply ? await ruleOnReply(rules.hooks, reply, live.trace) : {};
  const { rewritten, stop, failure } = ruling;
  if (stop || failure) addFlag(call, "reply_withheld");
  if (rewritten) {
    addFlag(call, "reply_rewritten");
    call.rewritten = rewritten;
  }
  await commitEntry(store, live, { turn, call, stop, continuation: site.continuation?.(rewritten ?? reply.message) });
  enforce(ruling);
  return rewritten ? { reply: withMessage(reply, rewritten) } : { reply, verbatim };
}

function addFlag(call: Call, flag: string): void {
  call.flags = [...(call.flags ?? []), flag];
}

function withMessage(reply: Reply, message: Message): Reply {
  let { finishReason } = reply;
  if (message.toolCalls?.length) finishReason = "tool_calls";
  else if (finishReason === "tool_calls") finishReason = "stop";
  return { ...reply, message, finishReason, logprobs: undefined };
}

export function asCallError(error: unknown, signal?: AbortSignal): CallError {
  if (error instanceof CallError) return error;
  if (error instanceof StoreError)
    return new CallError("internal", error.message, { status: error.status, cause: error });
  if (signal?.aborted) return new CallError("cancelled", "The call was cancelled.", { cause: error });
  return new CallError("internal", messageOf(error), { cause: error });
}
