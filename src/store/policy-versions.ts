// What a trainer outside Turnloom last said of a model's weights. It outlives a restart, as a server's caches may.
import type { Store } from "./store.ts";

export function announcePolicyVersion(store: Store, model: string, version: string): void {
  store.commitDurably(() => store.sql("REPLACE INTO policy_versions VALUES (?, ?)").run(model, version));
}

export function policyVersionOf(store: Store, model: string): string | undefined {
  return store.sql("SELECT version FROM policy_versions WHERE model = ?").get(model)?.version;
}
