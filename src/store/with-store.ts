import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { UsageError } from "../trace/errors.ts";
import { DATABASE_FILE, DEFAULT_HOME, openStore, type Store } from "./store.ts";

/** A folder's store is opened for `use` and then closed. A store that is open already is left open. */
export async function withStore<T>(
  home: string | Store | undefined,
  use: (store: Store) => T | Promise<T>,
): Promise<T> {
  if (typeof home === "object") return use(home);
  const store = openStore(home);
  try {
    return await use(store);
  } finally {
    store.close();
  }
}

/** For a job that only reads, and so must not make a store where `home` is mistyped. */
export async function withExistingStore<T>(
  home: string | Store = DEFAULT_HOME,
  use: (store: Store) => T | Promise<T>,
): Promise<T> {
  if (typeof home === "string" && !existsSync(join(home, DATABASE_FILE))) {
    throw new UsageError(`Nothing is recorded in ${resolve(home)}. Name another folder with --home.`);
  }
  return withStore(home, use);
}
