// Removing weights. A version's row stays, so that the history still says what made it.
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Version } from "../trace/trace.ts";
import { type Adapter, versionAt } from "./adapters.ts";
import { pendingFeedback, settleFeedback } from "./feedback.ts";
import { listVersions, requireAdapter, type VersionRecord } from "./history.ts";
import { isHeld } from "./locks.ts";
import type { Store } from "./store.ts";

const KEPT = { newest: 10, refused: 3, days: 30 };
const DAY_MS = 24 * 60 * 60 * 1000;

/** A learner, which frees what a version holds outside its folder. */
export interface Discarder {
  discard?(version: Version): Promise<void>;
}

export interface PruneOptions {
  /** How many of the newest versions stay. */
  newest?: number;
  learner?: Discarder;
}

/**
 * Only versions that feedback made are pruned. Of those, the serving one, the head and any that a process holds stay,
 * with the newest that passed the gate, the last of each recent day (UTC), and the newest few that were refused.
 * Returns the numbers pruned.
 */
export async function pruneVersions(store: Store, name: string, options: PruneOptions = {}): Promise<number[]> {
  const { adapter, numbers } = store.commitDurably(() => {
    const adapter = requireAdapter(store, name);
    const numbers = outdated(listVersions(store, name), options)
      .filter(
        (version) => version.number !== adapter.serving && version.number !== adapter.head && !isHeld(store, version),
      )
      .map(({ number }) => number);
    const mark = store.sql("UPDATE versions SET pruned = 1 WHERE adapter = ? AND number = ?");
    for (const number of numbers) mark.run(adapter.name, number);
    return { adapter, numbers };
  });
  await sweep(store, adapter, options.learner);
  return numbers;
}

function outdated(versions: VersionRecord[], { newest = KEPT.newest }: PruneOptions): VersionRecord[] {
  const now = Date.now();
  const candidates = versions.filter(({ origin, pruned }) => "feedback" in origin && !pruned);
  const refused = candidates.filter(({ verdict }) => verdict?.passed === false);
  const passed = candidates.filter(({ verdict }) => verdict?.passed !== false);
  const dayOf = ({ createdAt }: VersionRecord): number => Math.floor(createdAt / DAY_MS);
  const endsRecentDay = (version: VersionRecord, index: number): boolean =>
    now - version.createdAt < KEPT.days * DAY_MS && dayOf(version) !== dayOf(passed[index - 1]!);
  const old = passed.filter((version, index) => index >= Math.max(newest, 1) && !endsRecentDay(version, index));
  return [...old, ...refused.slice(KEPT.refused)];
}

/** Removes an adapter with its aliases and all its weights. Its name can be used again. */
export async function deleteAdapter(store: Store, name: string, learner?: Discarder): Promise<void> {
  const adapter = store.commitDurably(() => {
    const adapter = requireAdapter(store, name);
    store.sql("UPDATE adapters SET deleted = 1, head = 0, pinned = NULL WHERE name = ?").run(adapter.name);
    store.sql("UPDATE versions SET pruned = 1 WHERE adapter = ?").run(adapter.name);
    store.sql("UPDATE aliases SET deleted = 1 WHERE adapter = ?").run(adapter.name);
    for (const feedback of pendingFeedback(store).filter((feedback) => feedback.adapter === adapter.name)) {
      settleFeedback(store, feedback, { status: "stored", reason: "Its adapter was deleted first." });
    }
    return adapter;
  });
  await sweep(store, adapter, learner);
}

/** Rows change first and folders second, so this also finishes what a killed process began. */
async function sweep(store: Store, { name }: Adapter, learner: Discarder | undefined): Promise<void> {
  for (const { number } of store.sql("SELECT number FROM versions WHERE adapter = ? AND pruned").all(name)) {
    const version = versionAt(store, name, number);
    if (!existsSync(version.folder)) continue;
    await learner?.discard?.(version);
    await rm(version.folder, { recursive: true, force: true });
  }
}
