// An adapter is a line of numbered versions, each a PEFT folder at HOME/adapters/NAME/NUMBER. A version exists once
// its row does; a folder without a row is what a crash left, and is replaced.
import { randomUUID } from "node:crypto";
import { closeSync, fsyncSync, mkdirSync, openSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { CallError } from "../trace/errors.ts";
import type { Version } from "../trace/trace.ts";
import type { Store } from "./store.ts";

/** Answers requests that name no other adapter, once it has a version. */
export const DEFAULT_ADAPTER = "default";

const ADAPTER_NAME = /^[a-z0-9]([\w.-]{0,78}[a-z0-9])?$/i;

/** A save in progress: ours, or the one that a learner makes beside it. */
const STAGING_NAME = /^\.new-|^\..*\.partial$/;
/** A save takes seconds, so one this old has no process behind it. */
const ABANDONED_AFTER_MS = 24 * 60 * 60 * 1000;

export interface Adapter {
  name: string;
  baseModel: string;
  /** The number of the version that answers requests. */
  serving: number;
}

/** What made a version. */
export type Origin = { feedback: string[] } | { lesson: string };

export interface Publication {
  adapter: string;
  baseModel: string;
  /** The version that was serving when training began. If another has taken its place, nothing is published. */
  replaces: Version | undefined;
  origin: Origin;
  /** Writes the PEFT folder. */
  save(folder: string): Promise<void>;
  /** Further writes, which happen if and only if the version is published. */
  alongside?(version: Version): void;
}

export function listAdapters(store: Store): Adapter[] {
  const rows = store.sql("SELECT name, base_model, serving FROM adapters ORDER BY name").all();
  return rows.map((row) => ({ name: row.name, baseModel: row.base_model, serving: row.serving }));
}

/** The serving version of `NAME`, or version 3 of `NAME@3`. Undefined if there is no such adapter or version. */
export function findVersion(store: Store, reference: string, baseModel: string): Version | undefined {
  const [, name = reference, number] = /^(.+)@(\d{1,9})$/.exec(reference) ?? [];
  const row = store
    .sql(
      `SELECT name, base_model, number FROM adapters JOIN versions ON adapter = name
       WHERE name = ? AND number = coalesce(?, serving)`,
    )
    .get(name, number === undefined ? null : Number(number));
  if (!row) return undefined;
  if (row.base_model !== baseModel) {
    throw new CallError(
      "invalid_request",
      `The adapter "${row.name}" was trained on ${row.base_model}, not on ${baseModel}. ` +
        "Use that model, or another adapter or home folder.",
    );
  }
  return versionAt(store, row.name, row.number);
}

/** Why `name` cannot name an adapter, if it cannot. */
export function faultInAdapterName(name: string): string | undefined {
  if (ADAPTER_NAME.test(name)) return undefined;
  return (
    `${JSON.stringify(name)} cannot name an adapter. ` +
    'Use up to 80 letters, digits, ".", "_" and "-", with a letter or digit at each end.'
  );
}

/**
 * Adds a version and puts it in service; once this resolves, it survives a power cut. Resolves to undefined if another
 * process has published to the adapter in the meantime, since serving these weights would undo its update.
 */
export async function publishVersion(store: Store, publication: Publication): Promise<Version | undefined> {
  const { adapter, baseModel, replaces, origin } = publication;
  const fault = faultInAdapterName(adapter);
  if (fault) throw new CallError("invalid_request", fault);
  const staging = join(store.home, "adapters", `.new-${randomUUID()}`);
  mkdirSync(dirname(staging), { recursive: true });
  try {
    await publication.save(staging);
    // The transaction's lock is what stops two processes from claiming one number.
    return store.commitDurably(() => {
      const serving = findVersion(store, adapter, baseModel);
      if (serving?.number !== replaces?.number) return undefined;
      const { last } = store
        .sql("SELECT coalesce(max(number), 0) AS last FROM versions WHERE adapter = ?")
        .get(adapter);
      const version = versionAt(store, serving?.adapter ?? adapter, last + 1);
      store
        .sql("INSERT INTO adapters VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET serving = excluded.serving")
        .run(version.adapter, baseModel, version.number);
      store
        .sql("INSERT INTO versions VALUES (?, ?, ?)")
        .run(version.adapter, version.number, JSON.stringify({ createdAt: Date.now(), origin }));
      publication.alongside?.(version);
      moveDurably(staging, version.folder);
      removeAbandonedSaves(dirname(staging));
      return version;
    });
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}

function versionAt(store: Store, adapter: string, number: number): Version {
  return { adapter, number, folder: join(store.home, "adapters", adapter, String(number)) };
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
  // Windows cannot open a folder to flush it.
  if (process.platform === "win32") return;
  for (const folder of [dirname(to), dirname(from), dirname(dirname(from))]) {
    const descriptor = openSync(folder, "r");
    try {
      fsyncSync(descriptor);
    } finally {
      closeSync(descriptor);
    }
  }
}
