// How a call that names no trace finds one. It continues a trace only if its caller, tools and history match exactly
// one stored reply, so that two people's conversations never merge.
import { createHash, type Hash } from "node:crypto";
import type { Store } from "../store/store.ts";
import { continuesTrace, tracesContinuedBy } from "../store/traces.ts";
import type { ChatRequest } from "../trace/exchange.ts";
import { messageKey, toolKey } from "../trace/identity.ts";
import type { Message } from "../trace/message.ts";
import type { Fork } from "../trace/trace.ts";

export interface Continuation {
  /** The trace that this call continues. */
  traceId?: string;
  /** Why it continues none, although its history holds a reply. */
  origin?: Fork;
  /** The digest by which the next call will find this one's reply. */
  after(reply: Message): Uint8Array;
}

/**
 * `caller` is whatever else must match: the key, the adapter and the user. Only its digest is ever stored.
 * `within` is the trace of a reply that the request gave by its id.
 */
export function findContinuation(
  store: Store,
  caller: readonly unknown[],
  request: ChatRequest,
  within?: string,
): Continuation {
  const { messages, tools } = request;
  const historyLength = messages.findLastIndex((message) => message.role === "assistant") + 1;
  const hash = createHash("sha256").update(`${JSON.stringify(caller)}${tools.length};${tools.map(toolKey).join("")}`);
  const history = digest(absorb(hash, messages.slice(0, historyLength)).copy());
  absorb(hash, messages.slice(historyLength));
  const after = (reply: Message): Uint8Array => digest(absorb(hash.copy(), [reply]));

  if (historyLength === 0) return { after };
  if (within !== undefined && continuesTrace(store, history, within)) return { after, traceId: within };
  const [traceId, other] = tracesContinuedBy(store, history);
  if (traceId === undefined) return { after, origin: { cause: "unknown_history" } };
  return other === undefined ? { after, traceId } : { after, origin: { cause: "ambiguous_history" } };
}

function absorb(hash: Hash, messages: readonly Message[]): Hash {
  return hash.update(messages.map(messageKey).join(""));
}

function digest(hash: Hash): Uint8Array {
  return hash.digest().subarray(0, 16);
}
