// An adapter is a line of numbered versions, each a PEFT folder at HOME/adapters/NAME/NUMBER. A version exists once
// its row does; a folder without a row is what a crash left, and is replaced.
import { randomUUID } from "node:crypto";
import {
  closeSync,
  existsSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { CallError, UsageError } from "../trace/errors.ts";
import type { Version } from "../trace/trace.ts";
import type { Store } from "./store.ts";

/** Answers requests that name no other adapter, once it has a version. */
export const DEFAULT_ADAPTER = "default";

const ADAPTER_NAME = /^[a-z0-9]([\w.-]{0,78}[a-z0-9])?$/i;
/** Windows takes these for devices, in any folder. */
const DEVICE_NAME = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;

/** A save in progress: ours, or the one that a learner makes beside it. */
const STAGING_NAME = /^\.new-|^\..*\.partial$/;
/** A save takes seconds, so one this old has no process behind it. */
const ABANDONED_AFTER_MS = 24 * 60 * 60 * 1000;

export interface Adapter {
  name: string;
  baseModel: string;
  /** The number of the version that answers requests. 0 is the base model. */
  serving: number;
  /** The version that the next update builds on. It differs from `serving` only while that is pinned. */
  head: number;
  pinned: boolean;
  /** Of its first version, where that was chosen. */
  shape?: { rank: number; alpha: number; targets?: readonly string[] };
}

/** What made a version. */
export type Origin =
  | { feedback: string[]; update: string }
  /** `prompts` are some that it was taught on, for later updates to rehearse. */
  | { lesson: string; prompts?: string[] }
  /** `from` is the `NAME@VERSION` that it began with, of this adapter or another. Absent for the base model. */
  | { training: string; from?: string };

/** One thing that the gate measured. */
export interface GateCheck {
  name: "finite" | "drift" | "entropy" | "repetition" | "eval";
  passed: boolean;
  /** Both are absent where the check is not a comparison of numbers. */
  value?: number;
  limit?: number;
  /** What was found, as a sentence. */
  detail: string;
}

export interface Verdict {
  passed: boolean;
  /** The details of the checks that failed. */
  reason?: string;
  checks: GateCheck[];
}

export interface Publication {
  adapter: string;
  baseModel: string;
  /** The head when the work began. If it is no longer the head, a version that is to serve is not published. */
  replaces: Version | undefined;
  origin: Origin;
  /** False only stores the version, as for a checkpoint. `useVersion` can put it in service later. */
  serve?: boolean;
  /** Writes the PEFT folder. */
  save(folder: string): Promise<void>;
  /** Judges the saved weights. A version that fails is kept, with its verdict, and is not served. */
  gate?(candidate: Version): Promise<Verdict>;
  /** Called before a saved folder that did not become a version is removed. */
  discard?(saved: { folder: string }): Promise<void>;
  /** Further writes, which happen if and only if the version is stored. */
  alongside?(version: Version, verdict: Verdict | undefined): void;
}

const ADAPTERS = "SELECT *, coalesce(pinned, head) AS serving FROM adapters WHERE NOT deleted";

interface AdapterRow {
  name: string;
  base_model: string;
  serving: number;
  head: number;
  pinned: number | null;
  shape: string | null;
}

function adapterOf({ name, base_model, serving, head, pinned, shape }: AdapterRow): Adapter {
  const adapter = { name, baseModel: base_model, serving, head, pinned: pinned !== null };
  return shape === null ? adapter : { ...adapter, shape: JSON.parse(shape) };
}

export function listAdapters(store: Store): Adapter[] {
  return store.sql(`${ADAPTERS} ORDER BY name`).all().map(adapterOf);
}

/** How CLaaS's clients spell an adapter's id as a request's `model`. */
export function dashed(id: string): string {
  return id.replace(/[^\w.-]+/g, "-").replace(/^-+|(?<!-)-+$/g, "");
}

/** By its name or an alias. With `baseModel`, an adapter of another model is an error. */
export function findAdapter(store: Store, name: string, baseModel?: string): Adapter | undefined {
  const row: AdapterRow | undefined =
    store.sql(`${ADAPTERS} AND name = ?`).get(name) ??
    store
      .sql(
        `${ADAPTERS} AND name = (SELECT adapter FROM aliases WHERE name = ? AND ? IN (name, spelling) AND NOT deleted)`,
      )
      .get(dashed(name), name);
  if (row && baseModel !== undefined && row.base_model !== baseModel) {
    throw new CallError(
      "invalid_request",
      `The adapter "${row.name}" was trained on ${row.base_model}, not on ${baseModel}. ` +
        "Use that model, or another adapter or home folder.",
    );
  }
  return row && adapterOf(row);
}

/** Splits `NAME` or `NAME@3`. */
export function parseReference(reference: string): { name: string; number: number | undefined } {
  const [, name = reference, number] = /^(.+)@(\d{1,9})$/.exec(reference) ?? [];
  return { name, number: number === undefined ? undefined : Number(number) };
}

/** The serving version of `NAME`, or version 3 of `NAME@3`. Undefined if there is no such version, or it was pruned. */
export function findVersion(store: Store, reference: string, baseModel: string): Version | undefined {
  const { name, number } = parseReference(reference);
  const adapter = findAdapter(store, name, baseModel);
  return adapter && storedVersion(store, adapter.name, number ?? adapter.serving);
}

/** As `findVersion`, for a reference that a user gave. */
export function requireVersion(store: Store, reference: string, baseModel: string): Version {
  const version = findVersion(store, reference, baseModel);
  if (!version) throw new UsageError(`There is no adapter "${reference}" in ${store.home}.`);
  return version;
}

/** The version that the next update of an adapter builds on. */
export function findHead(store: Store, name: string, baseModel: string): Version | undefined {
  const adapter = findAdapter(store, name, baseModel);
  return adapter && storedVersion(store, adapter.name, adapter.head);
}

function storedVersion(store: Store, adapter: string, number: number): Version | undefined {
  const row = store.sql("SELECT 1 FROM versions WHERE adapter = ? AND number = ? AND NOT pruned").get(adapter, number);
  return row && versionAt(store, adapter, number);
}

/** Why `name` cannot name an adapter, if it cannot. */
export function faultInAdapterName(name: string): string | undefined {
  if (DEVICE_NAME.test(name)) return `"${name}" cannot name an adapter, since Windows reserves it.`;
  if (ADAPTER_NAME.test(name)) return undefined;
  return (
    `${JSON.stringify(name)} cannot name an adapter. ` +
    'Use up to 80 letters, digits, ".", "_" and "-", with a letter or digit at each end.'
  );
}

/** An adapter with no version yet, which answers as the base model does. Run it inside `store.commitDurably`. */
export function addAdapter(store: Store, name: string, baseModel: string, shape?: Adapter["shape"]): Adapter {
  const fault = faultInAdapterName(name);
  if (fault) throw new CallError("invalid_request", fault);
  store
    .sql(
      `INSERT INTO adapters (name, base_model, shape) VALUES (?, ?, ?)
       ON CONFLICT DO UPDATE SET base_model = excluded.base_model, shape = excluded.shape, deleted = 0 WHERE deleted`,
    )
    .run(name, baseModel, shape ? JSON.stringify(shape) : null);
  return findAdapter(store, name, baseModel)!;
}

/**
 * Adds a version and makes it the head; once this resolves, it survives a power cut. Resolves to undefined if the head
 * has moved in the meantime, since serving these weights would undo another process's update or a rollback.
 */
export async function publishVersion(store: Store, publication: Publication): Promise<Version | undefined> {
  const { baseModel, replaces, origin, serve = true } = publication;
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
      if (serve && (findAdapter(store, name, baseModel)?.head ?? 0) !== replaced) return undefined;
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
      if (serve && verdict?.passed !== false) {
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

export function versionAt(store: Store, adapter: string, number: number): Version {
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
