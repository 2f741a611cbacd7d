// Reading and writing traces. Run the writers inside `store.commit` or `store.commitDurably`.
import { CallError } from "../trace/errors.ts";
import { lastReply } from "../trace/graph.ts";
import type { Call, Routing, Trace, TraceInfo, TraceNode } from "../trace/trace.ts";
import { insertNode, NODE_COLUMNS, type NodeRow, rowToNode, updateRouting, WHOLE_NODES } from "./node-rows.ts";
import type { Store } from "./store.ts";

function insertTrace(store: Store, info: TraceInfo): number {
  const insert = store.sql("INSERT INTO traces (id, run, info) VALUES (?, ?, ?)");
  return Number(insert.run(info.id, info.run ?? null, JSON.stringify(info)).lastInsertRowid);
}

/** Creates the trace, or replaces its info. */
export function saveInfo(store: Store, info: TraceInfo): void {
  store
    .sql(
      `INSERT INTO traces (id, run, info) VALUES (?, ?, ?)
       ON CONFLICT (id) DO UPDATE SET run = excluded.run, info = excluded.info`,
    )
    .run(info.id, info.run ?? null, JSON.stringify(info));
}

/** Changes the stored info, which may be newer than any copy in memory. `fallback` stands in for a new trace's. */
export function updateInfo(store: Store, fallback: TraceInfo, change: (info: TraceInfo) => TraceInfo): TraceInfo {
  const info = change(loadHead(store, fallback.id)?.info ?? fallback);
  saveInfo(store, info);
  return info;
}

/** Writes the parts of one trace, which is created from `info` if it is new. */
export interface TraceWriter {
  /** What the store had when the writer was made. */
  stored: { nodes: number; calls: number; startedAt: number };
  addNode(position: number, node: TraceNode): void;
  replaceRouting(position: number, routing: Routing): void;
  addCall(position: number, call: Call, digests?: { continuation?: Uint8Array; said?: Uint8Array }): void;
  /** Lets `findReplyId` resolve a provider's id for a part of a reply. */
  addItem(itemId: string, call: Call): void;
}

/**
 * A trace that has `begun` is not created again: it was deleted, and what follows would hang from nothing. Nor is
 * another that has taken its name written to.
 */
export function traceWriter(store: Store, info: TraceInfo, begun = false): TraceWriter {
  const row = store
    .sql(`SELECT seq, info ->> 'startedAt' AS startedAt, info ->> 'endedAt' AS endedAt, info ->> 'keyName' AS keyName,
         (SELECT max(position) FROM nodes WHERE trace = seq) AS lastNode,
         (SELECT max(position) FROM calls WHERE trace = seq) AS lastCall FROM traces WHERE id = ?`)
    .get(info.id);
  const overtaken = (how: string): CallError =>
    new CallError("conflict", `The trace "${info.id}" was ${how} during this call.`);
  if (begun && row?.startedAt !== info.startedAt) throw overtaken("deleted");
  if (row && (row.keyName ?? undefined) !== info.keyName) throw overtaken("begun by another key");
  if (row?.endedAt != null) throw overtaken("closed");
  const seq: number = row?.seq ?? insertTrace(store, info);
  return {
    stored: {
      nodes: (row?.lastNode ?? -1) + 1,
      calls: (row?.lastCall ?? -1) + 1,
      startedAt: row?.startedAt ?? info.startedAt,
    },
    addNode: (position, node) => insertNode(store, seq, position, node),
    replaceRouting: (position, routing) => updateRouting(store, seq, position, routing),
    addCall(position, call, digests) {
      store
        .sql("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)")
        .run(seq, position, call.id, digests?.continuation ?? null, digests?.said ?? null, JSON.stringify(call));
    },
    addItem(itemId, call) {
      store.sql("REPLACE INTO reply_items VALUES (?, ?, ?)").run(itemId, seq, call.id);
    },
  };
}

/** Writes a whole trace that the store does not have yet. */
export function saveTrace(store: Store, { info, nodes, calls }: Trace): void {
  const writer = traceWriter(store, info);
  for (const [position, node] of nodes.entries()) writer.addNode(position, node);
  for (const [position, call] of calls.entries()) writer.addCall(position, call);
}

export function deleteTrace(store: Store, id: string): void {
  store.sql("DELETE FROM traces WHERE id = ?").run(id);
}

/** A trace's info and how many calls it has, without the cost of its graph. */
export function loadHead(store: Store, id: string): { info: TraceInfo; calls: number } | undefined {
  const row = store
    .sql("SELECT info, (SELECT max(position) FROM calls WHERE trace = seq) AS last FROM traces WHERE id = ?")
    .get(id);
  return row && { info: JSON.parse(row.info), calls: (row.last ?? -1) + 1 };
}

export function loadTrace(store: Store, id: string): Trace | undefined {
  const row = store.sql("SELECT seq, info FROM traces WHERE id = ?").get(id);
  if (!row) return undefined;
  // Calls first: if another process adds a turn in between, no call points at a node that is missing.
  const calls: { data: string }[] = store.sql("SELECT data FROM calls WHERE trace = ? ORDER BY position").all(row.seq);
  const nodes: NodeRow[] = store
    .sql(`SELECT ${NODE_COLUMNS} FROM ${WHOLE_NODES} WHERE trace = ? ORDER BY position`)
    .all(row.seq);
  return { info: JSON.parse(row.info), nodes: nodes.map(rowToNode), calls: calls.map(({ data }) => JSON.parse(data)) };
}

/** One node of the trace with this id, without the cost of the others. */
export function loadNode(store: Store, id: string, position: number): TraceNode | undefined {
  const row = store
    .sql(`SELECT ${NODE_COLUMNS} FROM ${WHOLE_NODES}
       WHERE trace = (SELECT seq FROM traces WHERE traces.id = ?) AND position = ?`)
    .get(id, position);
  return row && rowToNode(row);
}

/** The traces that hold a call with this id. A provider's ids need not be unique. */
export function tracesWithCall(store: Store, callId: string): string[] {
  return idsOfTraces(store, "calls.id = ?", callId);
}

/** The trace of each stored reply that has this digest. */
export function tracesContinuedBy(store: Store, continuation: Uint8Array): string[] {
  return idsOfTraces(store, "continuation = ?", continuation);
}

export function continuesTrace(store: Store, continuation: Uint8Array, id: string): boolean {
  const query = "SELECT 1 FROM calls JOIN traces ON seq = trace WHERE traces.id = ? AND +continuation = ?";
  return store.sql(query).get(id, continuation) !== undefined;
}

/** Two are enough to know that there are several. */
function idsOfTraces(store: Store, condition: string, value: string | Uint8Array): string[] {
  const rows: { id: string }[] = store
    .sql(`SELECT traces.id FROM calls JOIN traces ON seq = trace WHERE ${condition} LIMIT 2`)
    .all(value);
  return rows.map(({ id }) => id);
}

/** The id of the reply that a provider's item belongs to. */
export function findReplyId(store: Store, itemId: string): string | undefined {
  return store.sql("SELECT call FROM reply_items WHERE id = ?").get(itemId)?.call;
}

export interface FoundCall {
  trace: Trace;
  call: Call & { node: number };
}

/** For an id that is known to be a trace's. Callers name traces, so `findTrace` could take it for another's reply. */
export function requireTrace(store: Store, id: string): Trace {
  const trace = loadTrace(store, id);
  if (!trace) throw new CallError("not_found", `No trace has the id "${id}".`, { param: "id" });
  return trace;
}

/** The trace with this id, or the one that holds the reply with this id. It throws a `CallError` if there is none. */
export function findTrace(store: Store, id: string): Trace {
  const [holder = id, other] = tracesWithCall(store, id);
  if (other !== undefined) throw new CallError("conflict", `Several replies have the id "${id}". Give a trace's id.`);
  const trace = loadTrace(store, holder);
  if (!trace) throw new CallError("not_found", `No reply or trace has the id "${id}".`, { param: "id" });
  return trace;
}

/**
 * The reply with this id, or the last reply of the trace with this id. It throws a `CallError` if there is none.
 * `within` is the reply's trace, where that is known: an import may since have brought a reply with the same id.
 */
export function findCall(store: Store, id: string, within?: string): FoundCall {
  const trace = within === undefined ? findTrace(store, id) : requireTrace(store, within);
  const call = trace.calls.find((call) => call.id === id) ?? lastReply(trace);
  if (call?.node === undefined) throw new CallError("conflict", `"${id}" has no finished reply.`, { param: "id" });
  return { trace, call: { ...call, node: call.node } };
}
