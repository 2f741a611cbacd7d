// An adapter is a line of numbered versions, each a PEFT folder at HOME/adapters/NAME/NUMBER.
import { join } from "node:path";
import { CallError, UsageError } from "../trace/errors.ts";
import type { Version } from "../trace/trace.ts";
import type { Store } from "./store.ts";

/** Answers requests that name no other adapter, once it has a version. */
export const DEFAULT_ADAPTER = "default";

const ADAPTER_NAME = /^[a-z0-9]([\w.-]{0,78}[a-z0-9])?$/i;
/** Windows takes these for devices, in any folder. */
const DEVICE_NAME = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;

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
  name: "finite" | "drift" | "entropy" | "repetition" | "facts" | "eval";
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

export function versionAt(store: Store, adapter: string, number: number): Version {
  return { adapter, number, folder: join(store.home, "adapters", adapter, String(number)) };
}
