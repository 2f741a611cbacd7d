// The store's schema version, and how a store of an earlier release is brought up to it.
import type { DatabaseSyncInstance } from "@photostructure/sqlite";
import { KEY_TABLES } from "./tables/keys.ts";
import { LEARNING_TABLES } from "./tables/learning.ts";
import { RUN_TABLES } from "./tables/runs.ts";
import { SEARCH_TABLES } from "./tables/search.ts";
import { TRACE_TABLES } from "./tables/traces.ts";
import { TRAINING_TABLES } from "./tables/trainings.ts";
import { transaction } from "./transaction.ts";

/** Entry `i` takes a store from schema version `i` to `i + 1`. One that has been released never changes. */
export const MIGRATIONS: readonly string[] = [
  TRACE_TABLES + SEARCH_TABLES + LEARNING_TABLES + RUN_TABLES + TRAINING_TABLES + KEY_TABLES,
];

/** The store's schema version. It throws if that is past the last of `migrations`. */
export function knownVersion(db: DatabaseSyncInstance, migrations = MIGRATIONS): number {
  const version: number = db.prepare("PRAGMA user_version").get().user_version;
  if (version <= migrations.length) return version;
  throw new Error(
    `a newer Turnloom wrote it (schema ${version}, and this one knows up to ${migrations.length}). ` +
      "Upgrade Turnloom, or use another --home.",
  );
}

/** All the steps happen or none does, and they happen once however many processes start together. */
export function migrate(db: DatabaseSyncInstance, migrations = MIGRATIONS): void {
  if (knownVersion(db, migrations) === migrations.length) return;
  // A table is reshaped by dropping it, which would otherwise delete every row that refers to it.
  db.exec("PRAGMA foreign_keys = OFF");
  try {
    transaction(db, () => {
      for (const migration of migrations.slice(knownVersion(db, migrations))) db.exec(migration);
      const orphan = db.prepare("PRAGMA foreign_key_check").get();
      if (orphan) throw new Error(`upgrading it would leave rows of ${orphan.table} without their ${orphan.parent}.`);
      db.exec(`PRAGMA user_version = ${migrations.length}`);
    });
  } finally {
    db.exec("PRAGMA foreign_keys = ON");
  }
}
