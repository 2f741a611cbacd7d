// Removing weights. A version's row stays, so that the history still says what made it.
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Version } from "../trace/trace.ts";
import { type Adapter, versionAt } from "./adapters.ts";
import { listVersions, requireAdapter, type VersionRecord } from "./history.ts";
import type { Store } from "./store.ts";

export const KEPT = { newest: 10, refused: 3, days: 30 };
const DAY_MS = 24 * 60 * 60 * 1000;

/** Frees what a version holds outside its folder. If it throws, the folder stays, and the next pruning tries again. */
export type Discard = (version: Version) => Promise<void>;

export interface PruneOptions {
  /** How many of the newest versions stay. */
  newest?: number;
  discard?: Discard;
  now?: number;
}

/**
 * Only versions that feedback made are pruned. Of those, the serving one and the head stay, with the newest that passed
 * the gate, the last of each recent day (UTC), and the newest few that were refused. Returns the numbers pruned.
 */
export async function pruneVersions(store: Store, name: string, options: PruneOptions = {}): Promise<number[]> {
  const { newest = KEPT.newest, now = Date.now() } = options;
  const choose = (versions: VersionRecord[]): VersionRecord[] => {
    const candidates = versions.filter(({ origin }) => "feedback" in origin);
    const refused = candidates.filter(({ verdict }) => verdict?.passed === false);
    const passed = candidates.filter(({ verdict }) => verdict?.passed !== false);
    const dayOf = ({ createdAt }: VersionRecord): number => Math.floor(createdAt / DAY_MS);
    const endsRecentDay = (version: VersionRecord, index: number): boolean =>
      now - version.createdAt < KEPT.days * DAY_MS && dayOf(version) !== dayOf(passed[index - 1]!);
    const old = passed.filter((version, index) => index >= Math.max(newest, 1) && !endsRecentDay(version, index));
    return [...old, ...refused.slice(KEPT.refused)];
  };
  return remove(store, name, choose, options.discard);
}

/** Removes the weights of these versions, but for the serving one and the head. */
export function removeVersions(store: Store, name: string, numbers: number[], discard?: Discard): Promise<number[]> {
  return remove(store, name, (versions) => versions.filter(({ number }) => numbers.includes(number)), discard);
}

/** Removes an adapter with its aliases and all its weights. Its name can be used again. */
export async function deleteAdapter(store: Store, name: string, discard?: Discard): Promise<void> {
  const adapter = store.commitDurably(() => {
    const adapter = requireAdapter(store, name);
    store.sql("UPDATE adapters SET deleted = 1, head = 0, pinned = NULL WHERE name = ?").run(adapter.name);
    store.sql("UPDATE versions SET pruned = 1 WHERE adapter = ?").run(adapter.name);
    store.sql("DELETE FROM aliases WHERE adapter = ?").run(adapter.name);
    return adapter;
  });
  await sweep(store, adapter, discard);
}

async function remove(
  store: Store,
  name: string,
  choose: (versions: VersionRecord[]) => VersionRecord[],
  discard: Discard | undefined,
): Promise<number[]> {
  const numbers = store.commitDurably(() => {
    const { serving, head } = requireAdapter(store, name);
    const chosen = choose(listVersions(store, name).filter(({ pruned }) => !pruned));
    const doomed = chosen.filter(({ number }) => number !== serving && number !== head);
    const mark = store.sql("UPDATE versions SET pruned = 1 WHERE adapter = ? AND number = ?");
    for (const { adapter, number } of doomed) mark.run(adapter, number);
    return doomed.map(({ number }) => number);
  });
  await sweep(store, requireAdapter(store, name), discard);
  return numbers;
}

/** Rows change first and folders second, so this also finishes what a killed process began. */
async function sweep(store: Store, { name }: Adapter, discard: Discard | undefined): Promise<void> {
  for (const { number } of store.sql("SELECT number FROM versions WHERE adapter = ? AND pruned").all(name)) {
    const version = versionAt(store, name, number);
    if (!existsSync(version.folder)) continue;
    await discard?.(version);
    await rm(version.folder, { recursive: true, force: true });
  }
}
