// What passes between the sandbox and its worker threads.

/** An integer is a bigint only where a number would round it. */
export type Cell = null | number | bigint | string | Uint8Array;
export type Row = Cell[];

/** A SQLite file, or the statements that build a small database in memory. */
export type Database = { path: string } | { script: string };

export interface Rows {
  kind: "rows";
  columns: string[];
  rows: Row[];
  /** True where the statement had more rows than one result may hold. */
  capped: boolean;
  /** The tables that the statement read, in lower case. */
  tables: string[];
}

export type QueryResult = Rows | { kind: "error" | "timeout"; message: string };

export interface Job {
  database: Database;
  sql: string;
  timeoutMs: number;
  /** Lets our own statements read PRAGMAs. Never set for SQL from a model or a task. */
  allowPragmas?: boolean;
}

export interface JobReply {
  /** `unreadable` is the database's fault, and so never the model's. */
  result: QueryResult | { kind: "unreadable"; message: string };
  /** The worker must be ended: it is stuck or damaged, or its memory, which never shrinks, has grown. */
  spent: boolean;
}

const MEBIBYTE = 2 ** 20;

export const LIMITS = {
  heapBytes: 256 * MEBIBYTE,
  valueBytes: 16 * MEBIBYTE,
  resultBytes: 32 * MEBIBYTE,
  rows: 100_000,
  sqlBytes: 100_000,
} as const;

export function timedOut(timeoutMs: number): QueryResult {
  return { kind: "timeout", message: `stopped after ${timeoutMs / 1000} s` };
}
