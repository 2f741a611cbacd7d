// A database's tables, in few tokens.
import type { Database, Row } from "./sandbox/protocol.ts";
import { runSql } from "./sandbox/sandbox.ts";
import { clip, showCell, showResult } from "./show.ts";
import { quoteName } from "./sql-text.ts";

const TIMEOUT_MS = 30_000;
const EXAMPLE_ROWS = 50;

async function rowsOf(database: Database, sql: string): Promise<Row[]> {
  const result = await runSql({ database, sql, timeoutMs: TIMEOUT_MS, allowPragmas: true });
  if (result.kind !== "rows") throw new Error(`Cannot read the schema (${sql}): ${result.message}`);
  return result.rows;
}

/** A name as SQL must spell it. */
function showName(name: string): string {
  return /^[\p{L}_][\p{L}\d_]*$/u.test(name) ? name : quoteName(name);
}

/** After a quote, a name has the tokens that it will have in a tool call. A small model misspells it otherwise. */
export function listTables(names: string[]): string {
  return names.map(quoteName).join(", ");
}

/** Tables and views, in the order that they were made. */
export async function tableNames(database: Database): Promise<string[]> {
  const shadows = (await rowsOf(database, "PRAGMA table_list")).filter((row) => row[2] === "shadow");
  const sql = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'";
  const names = (await rowsOf(database, sql)).map(([name]) => String(name));
  return names.filter((name) => !shadows.some((shadow) => shadow[1] === name));
}

/** `books (30 rows): id INTEGER key, title TEXT, author_id INTEGER -> authors.id`, with example values if asked. */
export async function describeTable(database: Database, table: string, withExamples = false): Promise<string> {
  const quoted = quoteName(table);
  const first = `SELECT * FROM ${quoted} LIMIT ${withExamples ? EXAMPLE_ROWS : 0}`;
  const sample = await runSql({ database, sql: first, timeoutMs: TIMEOUT_MS });
  // Such as a view of a table that is gone.
  if (sample.kind !== "rows") return `${showName(table)}: ${showResult(sample)}`;
  const infos = await rowsOf(database, `PRAGMA table_xinfo(${quoted})`);
  const foreignKeys = await rowsOf(database, `PRAGMA foreign_key_list(${quoted})`);
  const count = await runSql({ database, sql: `SELECT COUNT(*) FROM ${quoted}`, timeoutMs: TIMEOUT_MS });

  const columns = sample.columns.map((name, column) => {
    const [, , type, , , isKey] = infos.find((info) => info[1] === name) ?? [];
    const [, , parent, , parentColumn] = foreignKeys.find((key) => key[3] === name) ?? [];
    const target = [parent, parentColumn].flatMap((part) => (part ? [showName(String(part))] : [])).join(".");
    const values = sample.rows.flatMap((row) => (row[column] === null ? [] : [clip(showCell(row[column]!), 30)]));
    const examples = [...new Set(values)].slice(0, 2).join(", ");
    const parts = [showName(name), type, isKey && "key", target && `-> ${target}`, examples && `(${examples})`];
    return parts.filter(Boolean).join(" ");
  });
  const size = count.kind === "rows" ? ` (${count.rows[0]![0]} rows)` : "";
  return `${showName(table)}${size}: ${columns.join(", ")}`;
}
