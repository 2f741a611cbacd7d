import type { DatabaseSyncInstance } from "@photostructure/sqlite";
import { explained } from "./store-error.ts";

/** Runs `write` atomically, under the lock that all processes share. */
export function transaction<T>(db: DatabaseSyncInstance, write: () => T): T {
  try {
    db.exec("BEGIN IMMEDIATE");
    const result = write();
    db.exec("COMMIT");
    return result;
  } catch (error) {
    if (db.isTransaction) db.exec("ROLLBACK");
    throw explained(error);
  }
}
