// A backup is a home folder of its own: the database as it was at one moment, and all the weights that it names.
import { existsSync, readdirSync } from "node:fs";
import { cp, mkdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { messageOf, UsageError } from "../trace/errors.ts";
import { versionAt } from "./adapters.ts";
import { bytesIn, flush, pathsIn } from "./folders.ts";
import { DATABASE_FILE, openStore, type Store } from "./store.ts";
import { listTrainings } from "./trainings.ts";

const MOST_TRIES = 20;
const REMOVE = { recursive: true, force: true };
/** The database gets its name last, so that a backup that was cut short is never taken for a home. */
const PARTIAL = `${DATABASE_FILE}.partial`;

export interface Backup {
  folder: string;
  traces: number;
  feedback: number;
  versions: number;
  bytes: number;
  /** Folders of weights that the store names and the home lacked. */
  missing: string[];
}

/** Other processes go on writing meanwhile. `to` must be new or empty. */
export async function backUp(store: Store, to: string): Promise<Backup> {
  const folder = resolve(to);
  if (existsSync(folder) && !((await stat(folder)).isDirectory() && readdirSync(folder).length === 0)) {
    throw new UsageError(`${folder} is in the way. A backup goes into a new or empty folder.`);
  }
  const snapshot = openStore(store.home);
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    const missing = await copyWeights(store, snapshot, folder);
    const count = (rows: string): number => snapshot.sql(`SELECT count(*) AS count FROM ${rows}`).get().count;
    const counts = {
      traces: count("traces"),
      feedback: count("feedback"),
      versions: count("versions WHERE NOT pruned"),
    };
    await copyDatabase(snapshot, folder);
    return { folder, ...counts, bytes: bytesIn(folder), missing };
  } catch (cause) {
    const made = ["adapters", "trainings", PARTIAL].map((name) => join(folder, name));
    await Promise.allSettled(made.map((path) => rm(path, REMOVE)));
    throw new Error(`Cannot back up to ${folder}: ${messageOf(cause)}`, { cause });
  } finally {
    snapshot.close();
  }
}

/**
 * The folders of weights that the store names, below its home. Each has a stamp, and nothing that it needs is changed
 * or removed until the store has given it another, or has ceased to name it.
 */
function weightFolders(store: Store): Map<string, number> {
  const stamps = new Map<string, number>();
  for (const { adapter, number } of store.sql("SELECT adapter, number FROM versions WHERE NOT pruned").all()) {
    stamps.set(relative(store.home, versionAt(store, adapter, number).folder), number);
  }
  for (const { id, checkpoint, chosen } of listTrainings(store)) {
    if (checkpoint > 0 && !chosen) stamps.set(join("trainings", id), checkpoint);
  }
  return stamps;
}

/**
 * Leaves `snapshot` reading at a moment whose weights have all been copied, and returns those that were not there.
 * If some go while they are being copied, it moves on to a later moment, for which most are copied already.
 */
async function copyWeights(store: Store, snapshot: Store, to: string): Promise<string[]> {
  const copied = new Map<string, number>();
  async function dropOutdated(current: Map<string, number>): Promise<void> {
    for (const [path, stamp] of copied) {
      if (current.get(path) === stamp) continue;
      copied.delete(path);
      await rm(join(to, path), REMOVE);
    }
  }

  for (let tries = 0; tries < MOST_TRIES; tries++) {
    snapshot.sql("BEGIN").run();
    const wanted = weightFolders(snapshot);
    await dropOutdated(wanted);
    const missing: string[] = [];
    for (const [path, stamp] of wanted) {
      if (copied.has(path)) continue;
      if (await copyFolder(join(store.home, path), join(to, path))) copied.set(path, stamp);
      else if (!existsSync(join(store.home, path))) missing.push(path);
    }
    const current = weightFolders(store);
    await dropOutdated(current);
    const lost = missing.filter((path) => current.get(path) === wanted.get(path));
    if (copied.size + lost.length === wanted.size) return lost;
    snapshot.sql("ROLLBACK").run();
  }
  throw new Error("weights are being replaced faster than they can be copied. Try again when training has slowed.");
}

/** False if it is not there, or part of it went meanwhile. */
async function copyFolder(from: string, to: string): Promise<boolean> {
  try {
    await cp(from, to, { recursive: true, dereference: true });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
    await rm(to, REMOVE);
    return false;
  }
}

async function copyDatabase(snapshot: Store, to: string): Promise<void> {
  await snapshot.copyTo(join(to, PARTIAL));
  snapshot.sql("ROLLBACK").run();
  refuseDamaged(snapshot, join(to, PARTIAL));
  for (const path of pathsIn(to)) flush(path);
  await rename(join(to, PARTIAL), join(to, DATABASE_FILE));
  for (const path of [to, dirname(to)]) flush(path);
}

/** A connection of its own would keep the file open until it was garbage collected. */
function refuseDamaged(store: Store, file: string): void {
  store.sql("ATTACH ? AS copy").run(file);
  try {
    const { quick_check: verdict } = store.sql("PRAGMA copy.quick_check(1)").get();
    if (verdict !== "ok") throw new Error(`the database is damaged: ${verdict}`);
  } finally {
    store.sql("DETACH copy").run();
  }
}
