// A trace that calls are being added to: its graph in memory, kept in step with the store.
import { LRUCache } from "lru-cache";
import { digestOfReply } from "../store/reply-texts.ts";
import type { Store } from "../store/store.ts";
import { loadHead, loadTrace, traceWriter, updateInfo } from "../store/traces.ts";
import { newTrace } from "../trace/graph.ts";
import { charactersIn } from "../trace/json.ts";
import { itemIdsOf, textOf } from "../trace/message.ts";
import { type Placement, placeTurn, type Turn } from "../trace/place.ts";
import type { Call, Fork, Trace, TraceInfo, TraceNode } from "../trace/trace.ts";

/** Idle traces stay in memory up to about this many bytes; the rest are read back when their agents return. */
const IDLE_BYTES = 128 * 2 ** 20;

export interface LiveTrace {
  trace: Trace;
  /** Calls that have been let through and have not ended. */
  running: number;
  /** Why a new trace's first prompt holds replies that it did not sample. */
  origin?: Fork;
}

export interface Entry {
  turn?: Turn;
  call?: Call;
  continuation?: Uint8Array;
  /** The turn's last message is a gold policy's, which supervised training must tell from an example in a prompt. */
  gold?: boolean;
  /** Why the trace stops here. */
  stop?: string;
}

/** The stop reason that refuses later calls. After an overlong prompt an agent may shorten it and go on. */
export function finalStopOf({ stopReason }: TraceInfo): string | undefined {
  return stopReason === "context_length" ? undefined : stopReason;
}

/** Adds a turn, a call or both, and resolves once they are in the store. If that fails, memory is as it was. */
export async function commitEntry(store: Store, live: LiveTrace, entry: Entry): Promise<void> {
  const { trace } = live;
  let undo: (() => void) | undefined;
  try {
    await store.commit(() => {
      const before = { nodes: trace.nodes.length, calls: trace.calls.length };
      writeEntry(store, live, entry);
      undo = (): void => {
        trace.nodes.splice(before.nodes);
        trace.calls.splice(before.calls);
      };
    });
  } catch (error) {
    undo?.();
    throw error;
  }
}

/** Memory gets the entry last, so that a write that throws leaves it alone. */
function writeEntry(store: Store, { trace, origin }: LiveTrace, { turn, call, continuation, stop, gold }: Entry): void {
  const writer = traceWriter(store, trace.info, trace.nodes.length + trace.calls.length > 0);
  // Another process may have begun it first.
  if (writer.stored.startedAt !== trace.info.startedAt) trace.info = loadHead(store, trace.info.id)!.info;
  if (writer.stored.nodes > trace.nodes.length || writer.stored.calls > trace.calls.length) {
    // Another process has added to the trace during this call.
    const { nodes, calls } = loadTrace(store, trace.info.id)!;
    Object.assign(trace, { nodes, calls });
  }
  const { nodes, correction }: Placement = turn ? placeTurn(trace, turn, Date.now()) : { nodes: [] };
  if (nodes[0] && trace.nodes.length === 0) nodes[0].fork = origin;
  if (gold && nodes.at(-1)?.message.role === "assistant") nodes.at(-1)!.extra = { gold };
  for (const [index, node] of nodes.entries()) writer.addNode(trace.nodes.length + index, node);
  const corrected = correction && { ...trace.nodes[correction.node]!, routing: correction.routing };
  if (corrected) writer.replaceRouting(correction.node, correction.routing);
  if (call) {
    if (turn) call.node = trace.nodes.length + nodes.length - 1;
    const seen = trace.info.run === undefined ? (call.rewritten ?? turn?.completion?.message) : undefined;
    writer.addCall(trace.calls.length, call, { continuation, said: seen && digestOfReply(textOf(seen)) });
    for (const id of turn?.completion ? itemIdsOf(turn.completion.message) : []) writer.addItem(id, call);
  }
  if (stop || (turn && call && trace.info.stopReason)) {
    // A call that was running when the trace stopped must not lift or replace that stop.
    trace.info = updateInfo(store, trace.info, (info) => ({ ...info, stopReason: finalStopOf(info) ?? stop }));
  }

  for (const node of nodes) trace.nodes.push(node);
  if (corrected) trace.nodes[correction.node] = corrected;
  if (call) trace.calls.push(call);
}

/** Runs `use` on the one copy in memory of the trace with `info`'s id. A trace that is new starts from `info`. */
export type WithTrace = <T>(info: TraceInfo, use: (live: LiveTrace) => Promise<T>) => Promise<T>;

export function liveTraces(store: Store): WithTrace {
  const inUse = new Map<string, { live: LiveTrace; users: number }>();
  const idle = new LRUCache<string, Trace>({ maxSize: IDLE_BYTES, sizeCalculation: ({ nodes }) => roughBytes(nodes) });

  function current(info: TraceInfo): Trace {
    const head = loadHead(store, info.id);
    if (!head) return newTrace(info);
    const cached = idle.get(info.id);
    // Another process may have added calls.
    const isCurrent = cached && isSameTrace(cached.info, head.info) && cached.calls.length === head.calls;
    return isCurrent ? { ...cached, info: head.info } : loadTrace(store, info.id)!;
  }

  return async (info, use) => {
    const held = inUse.get(info.id) ?? { live: { trace: current(info), running: 0 }, users: 0 };
    const stored = held.users > 0 ? loadHead(store, info.id)?.info : undefined;
    if (stored && isSameTrace(stored, held.live.trace.info)) held.live.trace.info = stored;
    inUse.set(info.id, held);
    held.users += 1;
    try {
      return await use(held.live);
    } finally {
      held.users -= 1;
      if (held.users === 0) {
        inUse.delete(info.id);
        idle.set(info.id, held.live.trace);
      }
    }
  };
}

/** A name can be used again once its trace has been deleted. */
function isSameTrace(one: TraceInfo, other: TraceInfo): boolean {
  return one.startedAt === other.startedAt && one.keyName === other.keyName;
}

/** A trace is weighed after each call, so only the nodes that were added since are looked at. */
const weighed = new WeakMap<TraceNode[], { nodes: number; bytes: number }>();

function roughBytes(nodes: TraceNode[]): number {
  const before = weighed.get(nodes) ?? { nodes: 0, bytes: 2000 };
  let { bytes } = before;
  for (const { message, tools, tokens, routing, samplingMask } of nodes.slice(before.nodes)) {
    const arrays = 2 * tokens.byteLength + (routing?.experts.byteLength ?? 0) + (samplingMask?.ids.byteLength ?? 0);
    bytes += 1500 + 2 * (charactersIn(message) + charactersIn(tools)) + arrays;
  }
  weighed.set(nodes, { nodes: nodes.length, bytes });
  return bytes;
}
