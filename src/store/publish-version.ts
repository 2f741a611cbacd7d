// How saved weights become a version. A version exists once its row does; a folder without a row is what a crash left,
// and is replaced.
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { CallError } from "../trace/errors.ts";
import type { Version } from "../trace/trace.ts";
import {
  addAdapter,
  faultInAdapterName,
  findAdapter,
  type Origin,
  parseReference,
  type Verdict,
  versionAt,
} from "./adapters.ts";
import { flush } from "./folders.ts";
import type { Store } from "./store.ts";

/** A save in progress: ours, or the one that a learner makes beside it. */
const STAGING_NAME = /^\.new-|^\..*\.partial$/;
/** A save takes seconds, so one this old has no process behind it. */
const ABANDONED_AFTER_MS = 24 * 60 * 60 * 1000;

export interface Publication {
  adapter: string;
  baseModel: string;
  /** The head when the work began. If it is no longer the head, nothing is published. */
  replaces: Version | undefined;
  origin: Origin;
  /** Writes the PEFT folder. */
  save(folder: string): Promise<void>;
  /** Judges the saved weights. A version that fails is kept, with its verdict, and is not served. */
  gate?(candidate: Version): Promise<Verdict>;
  /** Called before a saved folder that did not become a version is removed. */
  discard?(saved: { folder: string }): Promise<void>;
  /** Further writes, which happen if and only if the version is stored. */
  alongside?(version: Version, verdict: Verdict | undefined): void;
}

/**
 * Adds a version and makes it the head; once this resolves, it survives a power cut. Resolves to undefined if the head
 * has moved in the meantime, since serving these weights would undo another process's update or a rollback.
 */
export async function publishVersion(store: Store, publication: Publication): Promise<Version | undefined> {
  const { baseModel, replaces, origin } = publication;
  const name = findAdapter(store, publication.adapter, baseModel)?.name ?? publication.adapter;
  const fault = faultInAdapterName(name);
  if (fault) throw new CallError("invalid_request", fault);
  const staging = join(store.home, "adapters", `.new-${randomUUID()}`);
  mkdirSync(dirname(staging), { recursive: true });
  try {
    await publication.save(staging);
    const verdict = await publication.gate?.({ adapter: name, number: 0, folder: staging });
    // The transaction's lock is what stops two processes from claiming one number.
    return store.commitDurably(() => {
      const replaced = replaces?.number ?? 0;
      if ((findAdapter(store, name, baseModel)?.head ?? 0) !== replaced) return undefined;
      const adapter = addAdapter(store, name, baseModel).name;
      const { last } = store
        .sql("SELECT coalesce(max(number), 0) AS last FROM versions WHERE adapter = ?")
        .get(adapter);
      const version = versionAt(store, adapter, last + 1);
      const parent = "training" in origin ? numberIn(adapter, origin.from) : replaced;
      const record = { createdAt: Date.now(), parent, ...(replaced !== parent && { replaced }), origin, verdict };
      store
        .sql("INSERT INTO versions (adapter, number, data) VALUES (?, ?, ?)")
        .run(adapter, version.number, JSON.stringify(record));
      if (verdict?.passed !== false) {
        store.sql("UPDATE adapters SET head = ? WHERE name = ?").run(version.number, adapter);
      }
      publication.alongside?.(version, verdict);
      moveDurably(staging, version.folder);
      removeAbandonedSaves(dirname(staging));
      return version;
    });
  } finally {
    if (existsSync(staging)) await publication.discard?.({ folder: staging });
    rmSync(staging, { recursive: true, force: true });
  }
}

/** 0 unless `reference` is a version of `adapter`. */
function numberIn(adapter: string, reference = ""): number {
  const { name, number = 0 } = parseReference(reference);
  return name === adapter ? number : 0;
}

/** Call it under the store's lock, so that no process can publish a folder that is half removed. */
function removeAbandonedSaves(parent: string): void {
  for (const name of readdirSync(parent).filter((entry) => STAGING_NAME.test(entry))) {
    const folder = join(parent, name);
    try {
      if (Date.now() - statSync(folder).mtimeMs > ABANDONED_AFTER_MS) rmSync(folder, { recursive: true });
    } catch {
      // It has just been renamed, or cannot be removed. Neither is a reason to lose the new version.
    }
  }
}

function moveDurably(from: string, to: string): void {
  rmSync(to, { recursive: true, force: true });
  mkdirSync(dirname(to), { recursive: true });
  renameSync(from, to);
  for (const folder of [dirname(to), dirname(from), dirname(dirname(from))]) flush(folder);
}
