import type { Store } from "../store/store.ts";
import { saveInfo } from "../store/traces.ts";
import { CallError, UsageError } from "../trace/errors.ts";
import type { ChatRequest, Reply } from "../trace/exchange.ts";
import { newTrace } from "../trace/graph.ts";
import { newId } from "../trace/ids.ts";
import type { Message, Tool } from "../trace/message.ts";
import type { Trace, TraceInfo, Version } from "../trace/trace.ts";
import { type Ask, makeCall } from "./call.ts";
import { commitEntry, type LiveTrace } from "./live-trace.ts";
import type { Model } from "./model.ts";
import type { Rules } from "./rules.ts";
import type { RelayedReply } from "./source.ts";

const KEY_PREFIX = "tl-rollout-";

export interface RolloutOptions extends Rules {
  /** The default is the gateway's. A rollout that only records needs none. */
  model?: Model;
  /** Answers every call, whatever model the agent names. The default is the base model. */
  version?: Version;
  info?: Partial<TraceInfo>;
}

/** One agent's attempt: a trace, and a key that reaches it and nothing else. */
export interface Rollout {
  readonly key: string;
  readonly trace: Trace;
  /** A call without HTTP. It throws a `CallError`; the kinds `stopped` and `context_length` are clean stops. */
  chat(request: Pick<ChatRequest, "messages"> & Partial<ChatRequest>, signal?: AbortSignal): Promise<Reply>;
  /** Adds turns that no model made, such as a gold trajectory's. They have no tokens, and are not sampled. */
  record(messages: readonly Message[], tools?: readonly Tool[]): Promise<void>;
  /** Cancels the calls still running, ends the trace with `info` added, and retires the key. */
  close(info?: Partial<TraceInfo>): Promise<Trace>;
}

/** The gateway's side of a rollout. */
export interface OpenRollout extends Rollout {
  readonly model: Model | undefined;
  readonly rules: Rules;
  call(ask: Omit<Ask, "signal"> & { signal?: AbortSignal }): Promise<RelayedReply>;
}

export function isRolloutKey(key: string): boolean {
  return key.startsWith(KEY_PREFIX);
}

export function startRollout(store: Store, options: RolloutOptions, onClose: () => void): OpenRollout {
  const { model, version } = options;
  const live: LiveTrace = { trace: newTrace({ id: newId(), startedAt: Date.now(), ...options.info }), running: 0 };
  const running = new Map<Promise<unknown>, AbortController>();
  let closing: Promise<Trace> | undefined;

  async function call({ signal, ...ask }: Parameters<OpenRollout["call"]>[0]): Promise<RelayedReply> {
    if (!model) throw new UsageError("This rollout has no model to call.");
    if (closing) throw new CallError("conflict", "The rollout is over.");
    // AbortSignal.any would do, but on Node 20 it holds on to each call for as long as the caller's signal lives.
    const controller = new AbortController();
    const abort = (): void => controller.abort();
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    const target = { model, adapter: version?.adapter, version };
    const answer = makeCall({ store, live, target, rules: options }, { ...ask, signal: controller.signal });
    running.set(answer, controller);
    try {
      return await answer;
    } finally {
      running.delete(answer);
      signal?.removeEventListener("abort", abort);
    }
  }

  async function close(info?: Partial<TraceInfo>): Promise<Trace> {
    onClose();
    for (const controller of running.values()) controller.abort();
    await Promise.allSettled(running.keys());
    live.trace.info = { ...live.trace.info, endedAt: Date.now(), ...info };
    await store.commit(() => saveInfo(store, live.trace.info));
    return live.trace;
  }

  return {
    key: `${KEY_PREFIX}${newId()}`,
    trace: live.trace,
    model,
    rules: options,
    call,
    async chat({ model = "", tools = [], settings = {}, variables = {}, ...rest }, signal) {
      return (await call({ id: `call-${newId()}`, request: { model, tools, settings, variables, ...rest }, signal }))
        .reply;
    },
    record: (messages, tools = []) =>
      commitEntry(store, live, { turn: { prompt: { messages: [...messages], tools: [...tools] } }, gold: true }),
    close(info) {
      closing ??= close(info);
      return closing;
    },
  };
}
