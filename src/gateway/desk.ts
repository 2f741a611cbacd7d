// Takes a request from its caller to the right trace and weights.
import type { FindHistory } from "../dialects/dialect.ts";
import { checkTraceReach } from "../store/reach.ts";
import type { Store } from "../store/store.ts";
import { findReplyId, loadTrace, tracesWithCall } from "../store/traces.ts";
import { CallError } from "../trace/errors.ts";
import { pathTo } from "../trace/graph.ts";
import { newId } from "../trace/ids.ts";
import { itemIdsOf } from "../trace/message.ts";
import { type Permit, reaches, UNRESTRICTED } from "../trace/permit.ts";
import type { Trace } from "../trace/trace.ts";
import { type Ask, makeCall } from "./call.ts";
import { findContinuation } from "./continuation.ts";
import { liveTraces } from "./live-trace.ts";
import type { Model } from "./model.ts";
import type { OpenRollout } from "./rollout.ts";
import type { Rules } from "./rules.ts";
import type { RelayedReply } from "./source.ts";
import { chooseTarget, modelNames } from "./target.ts";

const TRACE_NAME = /^[\w.:@-]{1,128}$/;

/** What one request can reach. */
export interface Desk {
  model: Model;
  rules: Rules;
  modelNames(): string[];
  findHistory: FindHistory;
  call(ask: Ask): Promise<RelayedReply>;
}

export interface Visitor {
  key: string;
  /** Absent for a caller inside the process. */
  permit?: Permit;
  /** From a path under `/t/TRACE`. */
  traceId: string | undefined;
}

export interface PublicOptions extends Rules {
  store: Store;
  model: Model;
  /** `NAME` or `NAME@VERSION`: answers requests that name neither an adapter nor the base model. */
  adapter?: string;
  /** Called once a reply is in the store. */
  onReply?(trace: Trace, id: string, permit: Permit): void;
}

/** A rollout's key reaches its own trace and no other. */
export function rolloutDesk(rollout: OpenRollout, { traceId }: Visitor): Desk {
  const { model, rules, trace } = rollout;
  if (!model || (traceId ?? trace.info.id) !== trace.info.id) {
    throw new CallError("unauthorized", "This key belongs to a rollout that cannot make this call.");
  }
  return {
    model,
    rules,
    modelNames: () => (model.name ? [model.name] : []),
    findHistory: (id) => historyIn(trace, id),
    call: rollout.call,
  };
}

/** For callers who are not rollouts. */
export function publicDesks(options: PublicOptions): (visitor: Visitor) => Desk {
  const { store, model, adapter } = options;
  const withTrace = liveTraces(store);

  return ({ key, permit = UNRESTRICTED, traceId }) => {
    if (traceId !== undefined && !TRACE_NAME.test(traceId)) {
      throw new CallError("invalid_request", "A trace's name has up to 128 letters, digits and the signs . _ - : @");
    }
    /** The trace of the reply that the request gave by id, which settles it if several replies look alike. */
    let referenced: Trace | undefined;
    let loaded: Map<string, Trace | undefined> | undefined;

    function findHistory(id: string): ReturnType<FindHistory> {
      const known = referenced && historyIn(referenced, id);
      if (known) return known;
      const replyId = findReplyId(store, id) ?? id;
      // It throws, since a relay would pass an unknown id on to the provider, who would know it.
      checkTraceReach(store, permit, replyId);
      const [holder, other] = tracesWithCall(store, replyId);
      if (holder === undefined || other !== undefined) return undefined;
      loaded ??= new Map();
      referenced = loaded.get(holder) ?? loadTrace(store, holder);
      loaded.set(holder, referenced);
      return referenced && historyIn(referenced, id);
    }

    function call(ask: Ask): Promise<RelayedReply> {
      const { request } = ask;
      const target = chooseTarget(store, model, request.model, adapter, permit);
      const { keyName } = permit;
      const caller = [
        keyName === undefined ? key : { keyName },
        target.adapter ?? model.name ?? request.model,
        request.user,
      ];
      const found = traceId === undefined ? findContinuation(store, caller, request, referenced?.info.id) : undefined;
      const info = { id: traceId ?? found?.traceId ?? newId(), startedAt: Date.now(), owner: request.user, keyName };
      return withTrace(info, async (live) => {
        if (!reaches(permit, live.trace.info)) {
          const problem = `The trace "${info.id}" belongs to another key. Choose another name.`;
          throw new CallError("unauthorized", problem, { status: 403 });
        }
        live.origin = found?.origin;
        const answer = await makeCall({ store, live, target, rules: options, continuation: found?.after }, ask);
        options.onReply?.(live.trace, answer.reply.id, permit);
        return answer;
      });
    }

    return { model, rules: options, modelNames: () => modelNames(store, model, adapter, permit), findHistory, call };
  };
}

/** The conversation as the caller saw it, up to the reply that has this id or holds an item with it. */
function historyIn(trace: Trace, id: string): ReturnType<FindHistory> {
  const call = trace.calls.findLast(
    (call) => call.node !== undefined && (call.id === id || itemIdsOf(trace.nodes[call.node]!.message).includes(id)),
  );
  if (!call) return undefined;
  const messages = pathTo(trace, call.node!).map((node) => node.message);
  return { messages: call.rewritten ? messages.with(-1, call.rewritten) : messages, settings: call.settings };
}
