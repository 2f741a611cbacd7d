// The keys that callers present. A server that is running sees each change at its next request.
import { createHash, randomBytes } from "node:crypto";
import { UsageError } from "../trace/errors.ts";
import type { Permit, Scope } from "../trace/permit.ts";
import { faultInAdapterName, findAdapter } from "./adapters.ts";
import type { Store } from "./store.ts";

const KEY_NAME = /^[a-z0-9][\w.@-]{0,63}$/i;

export interface NewKey {
  name: string;
  scopes: readonly Scope[];
  adapters?: readonly string[];
  /** Another key, whose traces and feedback this one shares. */
  tracesOf?: string;
}

export interface KeyRecord extends Omit<Permit, "keyName"> {
  name: string;
  /** Its own name, unless it shares another key's traces. */
  tracesOf: string;
  createdAt: number;
  revokedAt?: number;
}

interface KeyRow {
  name: string;
  permit: string;
  created_at: number;
  revoked_at: number | null;
}

export function newSecret(): string {
  return `tl-key-${randomBytes(32).toString("hex")}`;
}

/** A secret has 256 random bits, so a fast hash with no salt is enough. */
export function digestOfSecret(secret: string): Buffer {
  return createHash("sha256").update(secret).digest();
}

/** Returns the secret as `key`. It cannot be had again. */
export function createKey(
  store: Store,
  { name, scopes, adapters = [], tracesOf }: NewKey,
): KeyRecord & { key: string } {
  if (!KEY_NAME.test(name)) {
    throw new UsageError("A key's name has up to 64 letters, digits and the signs . _ - @, and begins with no sign.");
  }
  if (scopes.includes("admin") && adapters.length > 0) {
    throw new UsageError("An admin key reaches everything, so it cannot be tied to adapters.");
  }
  const key = newSecret();
  return store.commitDurably(() => {
    if (findKeyRecord(store, name)) {
      throw new UsageError(`The name "${name}" is taken. To replace that key, use a new name and --traces-of ${name}.`);
    }
    const permit: Permit = {
      keyName: tracesOf === undefined ? name : requireKey(store, tracesOf).tracesOf,
      scopes: [...new Set(scopes)],
      adapters: [...new Set(adapters.map((adapter) => tie(store, adapter)))],
    };
    store
      .sql("INSERT INTO keys VALUES (?, ?, ?, ?, NULL)")
      .run(name, digestOfSecret(key), JSON.stringify(permit), Date.now());
    return { ...requireKey(store, name), key };
  });
}

/** The adapter need not exist yet. An alias is resolved now, since it may later be deleted. */
function tie(store: Store, adapter: string): string {
  const name = findAdapter(store, adapter)?.name ?? adapter;
  const fault = faultInAdapterName(name);
  if (fault) throw new UsageError(fault);
  store.sql("INSERT OR IGNORE INTO tied_adapters VALUES (?)").run(name);
  return name;
}

export function revokeKey(store: Store, name: string): KeyRecord {
  return store.commitDurably(() => {
    store.sql("UPDATE keys SET revoked_at = coalesce(revoked_at, ?) WHERE name = ?").run(Date.now(), name);
    return requireKey(store, name);
  });
}

/** Oldest first, revoked ones included. */
export function listKeys(store: Store): KeyRecord[] {
  return store.sql("SELECT * FROM keys ORDER BY rowid").all().map(recordOf);
}

/** Revoked ones count, so that revoking the last key does not open a server to everyone. */
export function hasKeys(store: Store): boolean {
  return store.sql("SELECT 1 FROM keys LIMIT 1").get() !== undefined;
}

/** Undefined for a key that is unknown or revoked. */
export function findPermit(store: Store, digest: Uint8Array): Permit | undefined {
  const row = store.sql("SELECT permit FROM keys WHERE digest = ? AND revoked_at IS NULL").get(digest);
  return row && JSON.parse(row.permit);
}

export function isTied(store: Store, adapter: string): boolean {
  return store.sql("SELECT 1 FROM tied_adapters WHERE name = ?").get(adapter) !== undefined;
}

function findKeyRecord(store: Store, name: string): KeyRecord | undefined {
  const row = store.sql("SELECT * FROM keys WHERE name = ?").get(name);
  return row && recordOf(row);
}

/** The message leaves the name out, since people paste the secret in its place. */
function requireKey(store: Store, name: string): KeyRecord {
  const record = findKeyRecord(store, name);
  if (!record) throw new UsageError("No key has that name. See: turnloom keys list");
  return record;
}

function recordOf({ name, permit, created_at, revoked_at }: KeyRow): KeyRecord {
  const { keyName, scopes, adapters } = JSON.parse(permit);
  return { name, scopes, adapters, tracesOf: keyName, createdAt: created_at, revokedAt: revoked_at ?? undefined };
}
