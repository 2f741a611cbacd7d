// A file is read twice: once to check every row, and once to store it in short transactions. So a bad row imports
// nothing, and a large file never locks a running gateway out of the store.
import { createHash } from "node:crypto";
import { stat } from "node:fs/promises";
import { isObject } from "../dialects/json-text.ts";
import { jsonRows } from "../envs/json-rows.ts";
import type { Store } from "../store/store.ts";
import { loadHead, loadTrace, saveTrace } from "../store/traces.ts";
import { messageOf, UsageError } from "../trace/errors.ts";
import { messageKey } from "../trace/identity.ts";
import type { JsonText } from "../trace/json.ts";
import type { Trace, TraceNode } from "../trace/trace.ts";
import { conversationTrace, exchangeTrace } from "./conversation-log.ts";
import { importEpisode } from "./verifiers/episode.ts";

type RowKind = "episodes" | "conversations" | "calls";

export interface ImportReport {
  rows: Partial<Record<RowKind, number>>;
  /** Newly stored. */
  traces: number;
  /** In the store already, or earlier in the file. */
  duplicates: number;
}

interface Row {
  kind: RowKind;
  traces: Trace[];
}

const BATCH_CHARACTERS = 2 ** 21;

export async function importFile(store: Store, path: string): Promise<ImportReport> {
  const now = Date.now();
  try {
    await checkFile(store, path, now);
  } catch (error) {
    throw new UsageError(`Cannot import ${path}: ${messageOf(error)}`, { cause: error });
  }

  const report: ImportReport = { rows: {}, traces: 0, duplicates: 0 };
  const batch: Trace[] = [];
  let characters = 0;
  function saveBatch(): void {
    characters = 0;
    for (const trace of batch.splice(0)) {
      const known = loadHead(store, trace.info.id) !== undefined;
      if (!known) saveTrace(store, trace);
      report[known ? "duplicates" : "traces"]++;
    }
  }
  for await (const { text } of jsonRows(path)) {
    const { kind, traces } = readRow(text, now);
    report.rows[kind] = (report.rows[kind] ?? 0) + 1;
    batch.push(...traces);
    characters += text.length;
    if (characters > BATCH_CHARACTERS) await store.commit(saveBatch);
  }
  store.commitDurably(saveBatch);
  return report;
}

async function checkFile(store: Store, path: string, now: number): Promise<void> {
  if (!(await stat(path)).isFile()) throw new Error("it must be a file, not a folder or a pipe.");
  const digests = new Map<string, string>();
  let empty = true;
  for await (const { text, line } of jsonRows(path)) {
    empty = false;
    try {
      const { kind, traces } = readRow(text, now);
      // The id of any other trace is a hash of its content.
      if (kind === "episodes") for (const trace of traces) checkId(store, trace, digests);
    } catch (error) {
      throw new Error(`line ${line}: ${messageOf(error)}`, { cause: error });
    }
  }
  if (empty) throw new Error("it has no rows.");
}

function readRow(text: JsonText, now: number): Row {
  const row: unknown = JSON.parse(text);
  if (!isObject(row)) throw new Error("a row must be a JSON object.");
  if (row.messages) return { kind: "conversations", traces: [conversationTrace(text, now)] };
  if (row.traces || row.nodes) return { kind: "episodes", traces: importEpisode(text, row) };
  if (row.request || row.response) return { kind: "calls", traces: [exchangeTrace(text, row, now)] };
  const keys = JSON.stringify(Object.keys(row));
  throw new Error(`a row needs "traces", "messages", or "request" and "response". This one has ${keys}.`);
}

/** Passing over a trace whose id is taken would lose it, unless the other one holds all its turns. */
function checkId(store: Store, { info: { id }, nodes }: Trace, digests: Map<string, string>): void {
  const digest = digestOf(nodes);
  const stored = loadTrace(store, id);
  if (stored && digestOf(stored.nodes.slice(0, nodes.length)) !== digest) {
    throw new Error(`the store has a trace "${id}" with other turns. Import into another --home.`);
  }
  if ((digests.get(id) ?? digest) !== digest) throw new Error(`an earlier trace with other turns has the id "${id}".`);
  digests.set(id, digest);
}

function digestOf(nodes: TraceNode[]): string {
  const hash = createHash("sha256");
  for (const { parent, message, tokens } of nodes) hash.update(`${parent} ${messageKey(message)}`).update(tokens);
  return hash.digest("base64");
}
