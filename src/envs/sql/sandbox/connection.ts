// One guarded SQLite connection, inside a worker thread.
import { closeSync, openSync, readSync } from "node:fs";
import initSqlite from "@sqlite.org/sqlite-wasm";
import { quoteName } from "../sql-text.ts";
import { type Cell, type Database, type Job, LIMITS, type QueryResult, type Row, timedOut } from "./protocol.ts";
import { installReadOnlyVfs, READ_ONLY_VFS } from "./read-only-vfs.ts";

export interface Connection {
  /** Throws where the file is damaged or cannot be read. */
  run(job: Job): QueryResult;
  close(): void;
}

const sqlite = await initSqlite();
const { capi, wasm, oo1 } = sqlite;
installReadOnlyVfs(sqlite);

const READING_ACTIONS = new Set<number>([
  capi.SQLITE_SELECT,
  capi.SQLITE_READ,
  capi.SQLITE_FUNCTION,
  capi.SQLITE_RECURSIVE,
]);
const STEPS_BETWEEN_CLOCK_READS = 5000;
/** Roughly what JavaScript spends on a cell, apart from its text. */
const CELL_OVERHEAD_BYTES = 16;
const ONLY_SELECT: QueryResult = { kind: "error", message: "only SELECT is allowed" };
const ONLY_ONE: QueryResult = { kind: "error", message: "only one statement is allowed" };
const VIRTUAL_TABLES = `SELECT name FROM sqlite_schema
  WHERE sql LIKE 'CREATE VIRTUAL%USING fts5%' OR sql LIKE 'CREATE VIRTUAL%USING rtree%'`;

export function heapBytes(): number {
  return wasm.heap8u().length;
}

export function connect(database: Database): Connection {
  const db = open(database);
  const handle = db.pointer!;
  let deadline = 0;
  let allowPragmas = false;
  let denied = false;
  const tables = new Set<string>();

  capi.sqlite3_progress_handler(handle, STEPS_BETWEEN_CLOCK_READS, () => Number(performance.now() > deadline), 0);
  capi.sqlite3_set_authorizer(
    handle,
    (_context, action, subject) => {
      if (action === capi.SQLITE_READ && subject) tables.add(subject.toLowerCase());
      if (READING_ACTIONS.has(action)) return capi.SQLITE_OK;
      // Full-text tables ask for data_version on every search.
      if (action === capi.SQLITE_PRAGMA && (allowPragmas || subject === "data_version")) return capi.SQLITE_OK;
      denied = true;
      return capi.SQLITE_DENY;
    },
    0,
  );

  function failure(code: number, { timeoutMs }: Job): QueryResult {
    if (code === capi.SQLITE_INTERRUPT) return timedOut(timeoutMs);
    if (code === capi.SQLITE_CORRUPT) throw new Error(capi.sqlite3_errmsg(handle));
    return denied ? ONLY_SELECT : { kind: "error", message: capi.sqlite3_errmsg(handle) };
  }

  function collect(statement: number, job: Job): QueryResult {
    const width = capi.sqlite3_column_count(statement);
    if (width === 0) return ONLY_SELECT;
    const columns = Array.from({ length: width }, (_, column) => capi.sqlite3_column_name(statement, column));
    const rows: Row[] = [];
    let bytes = 0;
    let code: number = wasm.exports.sqlite3_step(statement);
    while (code === capi.SQLITE_ROW && rows.length < LIMITS.rows) {
      const row: Row = [];
      for (let column = 0; column < width && bytes <= LIMITS.resultBytes; column++) {
        const cell = readCell(statement, column);
        bytes += CELL_OVERHEAD_BYTES + (typeof cell === "string" || cell instanceof Uint8Array ? cell.length : 0);
        row.push(cell);
      }
      if (bytes > LIMITS.resultBytes) break;
      rows.push(row);
      // A few slow steps a row can pass the deadline long before the progress handler runs.
      if (performance.now() > deadline) return timedOut(job.timeoutMs);
      code = wasm.exports.sqlite3_step(statement);
    }
    if (code !== capi.SQLITE_ROW && code !== capi.SQLITE_DONE) return failure(code, job);
    return { kind: "rows", columns, rows, capped: code === capi.SQLITE_ROW, tables: [...tables] };
  }

  function run(job: Job): QueryResult {
    if (job.sql.trim() === "") return { kind: "error", message: "there is no SQL" };
    if (job.sql.includes("\0")) return { kind: "error", message: "the SQL holds a NUL character" };
    if (Buffer.byteLength(job.sql) > LIMITS.sqlBytes) return { kind: "error", message: "the SQL is too long" };
    deadline = performance.now() + job.timeoutMs;
    allowPragmas = job.allowPragmas ?? false;
    denied = false;
    tables.clear();
    const scope = wasm.scopedAllocPush();
    const first = prepare(handle, wasm.scopedAllocCString(job.sql, false));
    try {
      if (first.code !== capi.SQLITE_OK) return failure(first.code, job);
      const second = prepare(handle, first.rest);
      capi.sqlite3_finalize(second.statement);
      if (second.code !== capi.SQLITE_OK || second.statement) return ONLY_ONE;
      return collect(first.statement, job);
    } finally {
      capi.sqlite3_finalize(first.statement);
      wasm.scopedAllocPop(scope);
    }
  }

  return { run, close: () => db.close() };
}

function open(database: Database): InstanceType<typeof oo1.DB> {
  if ("path" in database && isUtf16(database.path)) throw new Error("it stores text as UTF-16; only UTF-8 is read");
  const db = "path" in database ? new oo1.DB(database.path, "r", READ_ONLY_VFS) : new oo1.DB(":memory:");
  try {
    // Spider's SQL, and many a model's, puts strings in double quotes.
    capi.sqlite3_db_config(db, capi.SQLITE_DBCONFIG_DQS_DML, 1, 0);
    capi.sqlite3_db_config(db, capi.SQLITE_DBCONFIG_DQS_DDL, 1, 0);
    capi.sqlite3_limit(db, capi.SQLITE_LIMIT_LENGTH, LIMITS.valueBytes);
    // In exclusive mode SQLite indexes a write-ahead log in its own memory, and needs no -shm file.
    db.exec(`PRAGMA locking_mode = EXCLUSIVE; PRAGMA hard_heap_limit = ${LIMITS.heapBytes}`);
    db.exec("PRAGMA temp_store = MEMORY; PRAGMA cache_size = -2048");
    if ("script" in database) db.exec(database.script);
    // A virtual table's first use looks like a write to the authorizer, so each is used once before it is set.
    for (const name of ["json_each", "json_tree", ...db.selectValues(VIRTUAL_TABLES)]) {
      db.exec(`SELECT 1 FROM ${quoteName(String(name))} LIMIT 0`);
    }
    db.exec("PRAGMA query_only = ON");
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}

/** This build has no UTF-16 support, and would only call the schema malformed. */
function isUtf16(path: string): boolean {
  const header = Buffer.alloc(60);
  const descriptor = openSync(path, "r");
  try {
    readSync(descriptor, header);
  } finally {
    closeSync(descriptor);
  }
  return header.toString("latin1").startsWith("SQLite format 3") && header.readUInt32BE(56) > 1;
}

/** Compiles the statement at `sql`, within the current allocation scope. `statement` is 0 where there is none. */
function prepare(handle: number, sql: number): { code: number; statement: number; rest: number } {
  const out = wasm.scopedAlloc(8);
  const code: number = wasm.exports.sqlite3_prepare_v2(handle, sql, -1, out, out + 4);
  return { code, statement: wasm.peekPtr(out), rest: wasm.peekPtr(out + 4) };
}

function readCell(statement: number, column: number): Cell {
  const api = wasm.exports;
  const type: number = api.sqlite3_column_type(statement, column);
  if (type === capi.SQLITE_NULL) return null;
  if (type === capi.SQLITE_FLOAT) return api.sqlite3_column_double(statement, column);
  if (type === capi.SQLITE_INTEGER) {
    const integer: bigint = api.sqlite3_column_int64(statement, column);
    return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
  }
  const start: number = api.sqlite3_column_blob(statement, column);
  const length: number = api.sqlite3_column_bytes(statement, column);
  const bytes = Buffer.from(wasm.heap8u().buffer, start, length);
  return type === capi.SQLITE_TEXT ? bytes.toString() : new Uint8Array(bytes);
}
