// What became of an adapter's versions, and which of them serves. Each change here is durable, and a server that is
// running sees it at its next request. A name or number that does not exist throws a `CallError`.
import { CallError } from "../trace/errors.ts";
import { type Adapter, findAdapter, type Origin, type Verdict } from "./adapters.ts";
import { type Feedback, findFeedback } from "./feedback.ts";
import type { Store } from "./store.ts";

export interface VersionRecord {
  adapter: string;
  number: number;
  createdAt: number;
  /** The version of this adapter that it was trained from. 0 is the base model, or the `from` of its origin. */
  parent: number;
  /** The version whose place it took, where that is not its parent. */
  replaced?: number;
  origin: Origin;
  /** Absent where no gate judged it. */
  verdict?: Verdict;
  /** Its weights are gone. */
  pruned: boolean;
}

export type VersionWithFeedback = VersionRecord & { feedback: Feedback[] };

interface VersionRow {
  adapter: string;
  number: number;
  pruned: number;
  data: string;
}

function recordOf({ adapter, number, pruned, data }: VersionRow): VersionRecord {
  return { adapter, number, ...JSON.parse(data), pruned: pruned === 1 };
}

export function requireAdapter(store: Store, name: string): Adapter {
  const adapter = findAdapter(store, name);
  if (!adapter) throw new CallError("not_found", `There is no adapter "${name}".`);
  return adapter;
}

/** Newest first, those that were refused or pruned included. */
export function listVersions(store: Store, name: string): VersionRecord[] {
  const rows = store.sql("SELECT * FROM versions WHERE adapter = ? ORDER BY number DESC");
  return rows.all(requireAdapter(store, name).name).map(recordOf);
}

/** Of every adapter, those that were deleted included, in the order that they were made. */
export function allVersions(store: Store): VersionRecord[] {
  return store.sql("SELECT * FROM versions ORDER BY rowid").all().map(recordOf);
}

export function findVersionRecord(store: Store, adapter: string, number: number): VersionRecord | undefined {
  const row = store.sql("SELECT * FROM versions WHERE adapter = ? AND number = ?").get(adapter, number);
  return row && recordOf(row);
}

/** With the feedback that made it, less any that has been deleted. */
export function withFeedback(store: Store, version: VersionRecord): VersionWithFeedback {
  const ids = "feedback" in version.origin ? version.origin.feedback : [];
  return { ...version, feedback: ids.flatMap((id) => findFeedback(store, id) ?? []) };
}

/** A version, then the one that it was trained from, and so on. */
export function* lineageOf(store: Store, adapter: string, number: number): Generator<VersionRecord> {
  for (let at = findVersionRecord(store, adapter, number); at; at = findVersionRecord(store, adapter, at.parent)) {
    yield at;
  }
}

/** Serves a version, even one that the gate refused, and has later updates build on it. 0 is the base model. */
export function useVersion(store: Store, name: string, number: number): Adapter {
  return change(store, name, (adapter) => moveTo(store, adapter, number));
}

/** Goes back to the version that the serving one replaced, or to the nearest before it that still has weights. */
export function rollBack(store: Store, name: string): Adapter {
  return change(store, name, (adapter) => {
    if (adapter.serving === 0) throw new CallError("conflict", `"${adapter.name}" already serves the base model.`);
    let record = findVersionRecord(store, adapter.name, adapter.serving);
    do record = findVersionRecord(store, adapter.name, record!.replaced ?? record!.parent);
    while (record?.pruned);
    moveTo(store, adapter, record?.number ?? 0);
  });
}

/** Holds a version in service, by default the one that is. Updates go on behind it, and it is never pruned. */
export function pinVersion(store: Store, name: string, number?: number): Adapter {
  return change(store, name, (adapter) => {
    const pinned = number ?? adapter.serving;
    requireWeights(store, adapter.name, pinned);
    store.sql("UPDATE adapters SET pinned = ? WHERE name = ?").run(pinned, adapter.name);
  });
}

/** Serves the head again. */
export function unpinVersion(store: Store, name: string): Adapter {
  return change(store, name, (adapter) => {
    store.sql("UPDATE adapters SET pinned = NULL WHERE name = ?").run(adapter.name);
  });
}

function change(store: Store, name: string, write: (adapter: Adapter) => void): Adapter {
  return store.commitDurably(() => {
    write(requireAdapter(store, name));
    return requireAdapter(store, name);
  });
}

/** A pin moves along. */
function moveTo(store: Store, { name, pinned }: Adapter, number: number): void {
  requireWeights(store, name, number);
  store.sql("UPDATE adapters SET head = ?, pinned = ? WHERE name = ?").run(number, pinned ? number : null, name);
}

function requireWeights(store: Store, adapter: string, number: number): void {
  if (number === 0) return;
  const record = findVersionRecord(store, adapter, number);
  if (!record) throw new CallError("not_found", `There is no version "${adapter}@${number}".`);
  if (record.pruned) throw new CallError("conflict", `The weights of "${adapter}@${number}" have been pruned.`);
  if (record.verdict?.checks.some(({ name, passed }) => name === "finite" && !passed)) {
    throw new CallError("conflict", `"${adapter}@${number}" cannot answer: its weights are not finite.`);
  }
}
