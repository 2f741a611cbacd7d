// Finding a reply by what it said, for clients that keep no ids.
import { createHash } from "node:crypto";
import { hasScope, type Permit } from "../trace/permit.ts";
import type { Call, TraceNode } from "../trace/trace.ts";
import type { Store } from "./store.ts";
import { loadNode } from "./traces.ts";

/** Of the replies that say the same, only the newest are looked at, so that "OK." takes no longer as the store grows. */
const MOST_ALIKE = 1000;

/** The text without its thinking, and with each run of white space as one space. */
export function visibleText(text: string): string {
  const spoken = text.replace(/<think>.*?(<\/think>|$)/gs, "");
  const close = spoken.indexOf("</think>");
  return (close < 0 ? spoken : spoken.slice(close + "</think>".length)).replace(/\s+/g, " ").trim();
}

export function digestOfReply(text: string): Uint8Array {
  return createHash("sha256").update(visibleText(text)).digest().subarray(0, 16);
}

export interface SaidReply {
  trace: string;
  call: Call & { node: number };
  /** The nodes before the reply, from its parent up to the root. Each is read only when it is asked for. */
  history(): Iterable<TraceNode>;
}

/**
 * The replies with this visible text, newest first, in the traces that `permit` reaches, and of `owner` if one is
 * given. Those of evals and training runs are not among them.
 */
export function repliesSaying(store: Store, text: string, permit: Permit, owner?: string): SaidReply[] {
  const rows: { id: string; data: string }[] = store
    .sql(
      `SELECT traces.id, data FROM calls JOIN traces ON seq = trace
       WHERE said = ?1 AND (?2 IS NULL OR info ->> 'owner' = ?2) AND (?3 OR info ->> 'keyName' IS ?4)
       ORDER BY calls.rowid DESC LIMIT ${MOST_ALIKE}`,
    )
    .all(digestOfReply(text), owner ?? null, Number(hasScope(permit, "admin")), permit.keyName ?? null);
  return rows.map(({ id, data }) => {
    const call = JSON.parse(data);
    return { trace: id, call, history: () => nodesAbove(store, id, call.node) };
  });
}

function* nodesAbove(store: Store, trace: string, position: number): Generator<TraceNode> {
  const nodeAt = (at: number | undefined): TraceNode | undefined =>
    at === undefined ? at : loadNode(store, trace, at);
  for (let node = nodeAt(nodeAt(position)?.parent); node; node = nodeAt(node.parent)) yield node;
}
