import { openStore, type Store } from "../store/store.ts";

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
