import { withScratchFolder } from "../engines/scratch-folder.ts";
import type { Store } from "../store/store.ts";
import { withStore } from "../store/with-store.ts";

/** For episodes that are no part of the user's record. */
export function withScratchStore<T>(use: (store: Store) => Promise<T>): Promise<T> {
  return withScratchFolder((home) => withStore(home, use));
}
