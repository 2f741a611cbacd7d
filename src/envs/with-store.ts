import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { withScratchFolder } from "../engines/scratch-folder.ts";
import { DEFAULT_HOME, openStore, type Store } from "../store/store.ts";
import { UsageError } from "../trace/errors.ts";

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
  if (typeof home === "string" && !existsSync(join(home, "turnloom.db"))) {
    throw new UsageError(`Nothing is recorded in ${resolve(home)}. Name another folder with --home.`);
  }
  return withStore(home, use);
}

/** For episodes that are no part of the user's record. */
export function withScratchStore<T>(use: (store: Store) => Promise<T>): Promise<T> {
  return withScratchFolder((home) => withStore(home, use));
}
