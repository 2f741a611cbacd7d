import { mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { DatabaseSync, type DatabaseSyncInstance, type StatementSyncInstance } from "@photostructure/sqlite";
import { messageOf, UsageError } from "../trace/errors.ts";
import { LEARNING_TABLES } from "./tables/learning.ts";
import { RUN_TABLES } from "./tables/runs.ts";
import { SEARCH_TABLES } from "./tables/search.ts";
import { TRACE_TABLES } from "./tables/traces.ts";
import { TRAINING_TABLES } from "./tables/trainings.ts";

export const DEFAULT_HOME = ".turnloom";

/** Entry `i` takes a store from schema version `i` to `i + 1`. */
const MIGRATIONS: readonly string[] = [TRACE_TABLES + SEARCH_TABLES + LEARNING_TABLES + RUN_TABLES + TRAINING_TABLES];

/** Everything under one home folder. The modules beside this one hold the queries. */
export interface Store {
  readonly home: string;
  /** A prepared statement, cached by its text. */
  sql(text: string): StatementSyncInstance;
  /**
   * Runs `write` atomically, and resolves once it would survive a killed process. Writes of one turn of the event
   * loop share a transaction; one that throws is undone alone.
   */
  commit<T>(write: () => T): Promise<T>;
  /** Runs `write` atomically, after those that are waiting, and returns once it would survive a power cut. */
  commitDurably<T>(write: () => T): T;
  close(): void;
}

interface WaitingWrite {
  write(): unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

export function openStore(home: string = DEFAULT_HOME): Store {
  const db = openDatabase(home);
  const statements = new Map<string, StatementSyncInstance>();
  let waiting: WaitingWrite[] = [];

  function sql(text: string): StatementSyncInstance {
    if (!statements.has(text)) statements.set(text, db.prepare(text));
    return statements.get(text)!;
  }

  function writeAlone({ write, resolve, reject }: WaitingWrite): () => void {
    sql("SAVEPOINT alone").run();
    try {
      const result = write();
      return () => resolve(result);
    } catch (error) {
      // Some errors, such as a full disk, have undone the whole transaction already.
      if (!db.isTransaction) throw error;
      sql("ROLLBACK TO alone").run();
      return () => reject(error);
    } finally {
      if (db.isTransaction) sql("RELEASE alone").run();
    }
  }

  function flush(): void {
    const group = waiting;
    if (group.length === 0) return;
    waiting = [];
    try {
      for (const settle of transaction(db, () => group.map(writeAlone))) settle();
    } catch (error) {
      for (const { reject } of group) reject(error);
    }
  }

  return {
    home: resolve(home),
    sql,
    commit: <T>(write: () => T) =>
      new Promise<T>((resolve, reject) => {
        if (waiting.push({ write, resolve, reject }) === 1) setImmediate(flush);
      }),
    commitDurably<T>(write: () => T): T {
      flush();
      db.exec("PRAGMA synchronous = FULL");
      try {
        return transaction(db, write);
      } finally {
        db.exec("PRAGMA synchronous = NORMAL");
      }
    },
    close(): void {
      flush();
      db.close();
    },
  };
}

function transaction<T>(db: DatabaseSyncInstance, write: () => T): T {
  db.exec("BEGIN IMMEDIATE");
  try {
    const result = write();
    db.exec("COMMIT");
    return result;
  } catch (error) {
    if (db.isTransaction) db.exec("ROLLBACK");
    throw error;
  }
}

function openDatabase(home: string): DatabaseSyncInstance {
  const file = join(home, "turnloom.db");
  let db: DatabaseSyncInstance | undefined;
  try {
    // Traces hold private text.
    mkdirSync(home, { recursive: true, mode: 0o700 });
    db = new DatabaseSync(file, { timeout: 30_000 });
    migrate(db);
    return db;
  } catch (error) {
    db?.close();
    throw new UsageError(`Cannot open the store ${file}: ${messageOf(error)}`, { cause: error });
  }
}

function migrate(db: DatabaseSyncInstance): void {
  const schemaVersion = (): number => db.prepare("PRAGMA user_version").get().user_version;
  if (schemaVersion() > MIGRATIONS.length) {
    throw new Error(`a newer Turnloom wrote it (schema ${schemaVersion()}). Upgrade Turnloom, or use another --home.`);
  }
  db.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
  // A checkpoint holds up every call while the disk syncs, so one comes every 32 MB of log instead of every 4.
  db.exec("PRAGMA wal_autocheckpoint = 8000");
  if (schemaVersion() === MIGRATIONS.length) return;
  transaction(db, () => {
    for (const migration of MIGRATIONS.slice(schemaVersion())) db.exec(migration);
    db.exec(`PRAGMA user_version = ${MIGRATIONS.length}`);
  });
}
