import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { backup, DatabaseSync, type DatabaseSyncInstance, type StatementSyncInstance } from "@photostructure/sqlite";
import { messageOf, UsageError } from "../trace/errors.ts";
import { knownVersion, MIGRATIONS, migrate } from "./schema.ts";
import { explained, StoreError } from "./store-error.ts";
import { transaction } from "./transaction.ts";

export const DEFAULT_HOME = ".turnloom";
export const DATABASE_FILE = "turnloom.db";

/** How long a write waits for another process's. */
export const LOCK_WAIT_MS = 30_000;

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
  /** Copies the database, as this connection sees it, to a new file. */
  copyTo(file: string): Promise<unknown>;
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

  function underLock<T>(write: () => T): T {
    return transaction(db, () => {
      if (sql("PRAGMA user_version").get().user_version === MIGRATIONS.length) return write();
      throw new StoreError("a newer Turnloom has upgraded it since this one started.", 503);
    });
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
      return () => reject(explained(error));
    } finally {
      if (db.isTransaction) sql("RELEASE alone").run();
    }
  }

  function flush(): void {
    const group = waiting;
    if (group.length === 0) return;
    waiting = [];
    try {
      for (const settle of underLock(() => group.map(writeAlone))) settle();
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
        return underLock(write);
      } finally {
        db.exec("PRAGMA synchronous = NORMAL");
      }
    },
    copyTo(file): Promise<unknown> {
      createPrivately(file);
      return backup(db, file, { rate: 4096 });
    },
    close(): void {
      flush();
      if (db.isTransaction) db.exec("ROLLBACK");
      if (sql("SELECT total_changes() AS count").get().count > 0) emptyLog(db);
      db.close();
    },
  };
}

/** SQLite would do this on closing, but the binding keeps a connection until its statements are garbage collected. */
function emptyLog(db: DatabaseSyncInstance): void {
  try {
    db.exec("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)");
  } catch {
    // The disk may be full. Nothing is lost: the log is read when the store is next opened.
  }
}

/** What the database and its log take on disk. */
export function databaseBytes(home: string): number {
  const sizeOf = (name: string): number => statSync(join(home, name), { throwIfNoEntry: false })?.size ?? 0;
  return sizeOf(DATABASE_FILE) + sizeOf(`${DATABASE_FILE}-wal`);
}

function openDatabase(home: string): DatabaseSyncInstance {
  const file = join(home, DATABASE_FILE);
  let db: DatabaseSyncInstance | undefined;
  try {
    mkdirSync(home, { recursive: true, mode: 0o700 });
    createPrivately(file);
    if (existsSync(`${file}-wal`)) refuseNewerInLog(file);
    db = new DatabaseSync(file, { timeout: LOCK_WAIT_MS });
    // So that `prune` can give space back a little at a time, without the room or the long lock that VACUUM needs.
    if (knownVersion(db) === 0) db.exec("PRAGMA auto_vacuum = INCREMENTAL");
    useWriteAheadLog(db);
    // A checkpoint holds up every call while the disk syncs, so one comes every 32 MB of log instead of every 4.
    db.exec("PRAGMA wal_autocheckpoint = 8000");
    // The log grows for as long as anything reads, such as a backup. This shrinks it afterwards.
    db.exec(`PRAGMA journal_size_limit = ${64 * 2 ** 20}`);
    migrate(db);
    return db;
  } catch (error) {
    db?.close();
    throw new UsageError(`Cannot open the store ${file}: ${messageOf(error)}`, { cause: error });
  }
}

/** Traces hold private text, and their folder may have been there already. SQLite gives its log the file's mode. */
function createPrivately(file: string): void {
  // Closing a file that is in use would drop this process's locks on it.
  if (!existsSync(file)) writeFileSync(file, "", { flag: "a", mode: 0o600 });
}

/** Closing a connection that can write would move the log that a killed process left into the file. */
function refuseNewerInLog(file: string): void {
  const reader = new DatabaseSync(file, { timeout: LOCK_WAIT_MS, readOnly: true });
  try {
    knownVersion(reader);
  } finally {
    reader.close();
  }
}

/** Of two processes that switch a new file together, SQLite refuses one at once, whatever the timeout. */
function useWriteAheadLog(db: DatabaseSyncInstance): void {
  for (const deadline = Date.now() + LOCK_WAIT_MS; ; ) {
    try {
      db.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
      return;
    } catch (error) {
      if (messageOf(error) !== "database is locked" || Date.now() > deadline) throw error;
      // This does wait for the other.
      transaction(db, () => {});
    }
  }
}
