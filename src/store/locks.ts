// What a process is using, for other processes to see. Each lock is SQLite's on an empty file under HOME/locks, so the
// system lets go of it when its process is killed.
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { UsageError } from "../trace/errors.ts";
import type { Version } from "../trace/trace.ts";
import { findVersionRecord } from "./history.ts";
import type { Store } from "./store.ts";

export type Release = () => void;

const LOCKS = { sole: "BEGIN EXCLUSIVE", shared: "BEGIN; SELECT * FROM sqlite_schema" };
const SQLITE_BUSY = 5;

/** Undefined if another lock is in the way. */
function tryLock(file: string, kind: keyof typeof LOCKS): Release | undefined {
  mkdirSync(dirname(file), { recursive: true });
  const lock = new DatabaseSync(file);
  try {
    lock.exec(`PRAGMA journal_mode = OFF; ${LOCKS[kind]}`);
    return () => {
      if (lock.isOpen) lock.close();
    };
  } catch (error) {
    lock.close();
    if ((error as { errcode?: number }).errcode === SQLITE_BUSY) return undefined;
    throw error;
  }
}

function lockFile({ home }: Store, name: string): string {
  return join(home, "locks", name);
}

/** Keeps other processes off a run. */
export function lockRun(store: Store, id: string): Release {
  const release = tryLock(lockFile(store, id), "sole");
  if (!release) throw new UsageError(`The run ${id} is still going in another process.`);
  return release;
}

/** Keeps any process from pruning a version. Many may hold the same one. */
export function holdVersion(store: Store, { adapter, number }: Version): Release {
  // Pruning looks for holds under the store's lock too, so it comes wholly before this or wholly after.
  return store.commitDurably(() => {
    if (findVersionRecord(store, adapter, number)?.pruned) {
      throw new UsageError(`The weights of "${adapter}@${number}" have been pruned.`);
    }
    return tryLock(lockFile(store, `${adapter}@${number}`), "shared")!;
  });
}

/** Call it inside `store.commitDurably`. It also removes the file of holds that have all ended. */
export function isHeld(store: Store, { adapter, number }: Pick<Version, "adapter" | "number">): boolean {
  const file = lockFile(store, `${adapter}@${number}`);
  if (!existsSync(file)) return false;
  const release = tryLock(file, "sole");
  if (!release) return true;
  release();
  rmSync(file);
  return false;
}
