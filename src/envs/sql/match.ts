// Whether a result is the gold result. Cells are compared by key, so each caller says what makes two cells equal.
import type { Cell, Row } from "./sandbox/protocol.ts";
import type { Rules } from "./task.ts";

/** The next `count` rows may be any `count` of `pool`, in any order: rows that tie, or all the rows. */
export interface Span<R = Row> {
  count: number;
  pool: R[];
}

export interface Gold {
  rows: Row[];
  /** True where the query sorts its own result. */
  ordered: boolean;
  /** Every result that is as right as `rows`. */
  spans: Span[];
  /** The tables that the query reads, in lower case. */
  tables: string[];
}

type KeyOf = (cell: Cell) => string;

/** As Python compares what SQLite returns: 1 is 1.0 but not '1', and NULL is only NULL. */
export function exactKey(cell: Cell): string {
  if (typeof cell === "string") return `'${cell}`;
  if (cell instanceof Uint8Array) return `x${Buffer.from(cell).toString("hex")}`;
  return String(typeof cell === "number" && Number.isInteger(cell) ? BigInt(cell) : cell);
}

export function executionMatch(gold: Gold, rows: Row[], rules: Rules): boolean {
  const keys = rows.map((row) => row.map(exactKey));
  if (rules === "spider") return fitsSomeColumnOrder(keyed(gold.spans, exactKey), keys);
  // BIRD ignores order, but a tie at a LIMIT still leaves a choice of rows.
  return fits(asSet(gold.rows, exactKey), distinct(keys)) || fits(keyed(gold.spans, exactKey), keys);
}

export function keyed(spans: Span[], keyOf: KeyOf): Span<string[]>[] {
  return spans.map(({ count, pool }) => ({ count, pool: pool.map((row) => row.map(keyOf)) }));
}

export function asSet(rows: Row[], keyOf: KeyOf): Span<string[]>[] {
  const pool = distinct(rows.map((row) => row.map(keyOf)));
  return [{ count: pool.length, pool }];
}

export function distinct(rows: string[][]): string[][] {
  return [...new Map(rows.map((row) => [JSON.stringify(row), row])).values()];
}

function lengthOf(spans: Span<string[]>[]): number {
  return spans.reduce((sum, span) => sum + span.count, 0);
}

function fits(spans: Span<string[]>[], rows: string[][]): boolean {
  if (rows.length !== lengthOf(spans)) return false;
  let next = 0;
  return spans.every(({ count, pool }) => {
    const surplus = new Tally();
    for (const row of pool) surplus.add(JSON.stringify(row), 1);
    next += count;
    return rows.slice(next - count, next).every((row) => surplus.add(JSON.stringify(row), -1) >= 0);
  });
}

/** Places one column at a time, and goes on only while the columns so far fit. */
export function fitsSomeColumnOrder(spans: Span<string[]>[], rows: string[][]): boolean {
  if (fits(spans, rows)) return true;
  const width = spans[0]?.pool[0]?.length ?? 0;
  if (width < 2 || rows.length !== lengthOf(spans) || rows.some((row) => row.length !== width)) return false;
  const contents = Array.from({ length: width }, (_, column) => JSON.stringify(rows.map((row) => row[column])));

  function extend(placed: number[]): boolean {
    if (placed.length === width) return true;
    const wanted = spans.map(({ count, pool }) => ({
      count,
      pool: pool.map((row) => row.slice(0, placed.length + 1)),
    }));
    // Trying each of several equal columns would take factorial time.
    const tried = new Set<string>();
    return contents.some((content, column) => {
      if (placed.includes(column) || tried.has(content)) return false;
      tried.add(content);
      const order = [...placed, column];
      const reordered = rows.map((row) => order.map((from) => row[from]!));
      return fits(wanted, reordered) && extend(order);
    });
  }
  return extend([]);
}

/** Signed counts. A key whose count is 0 is absent, so `size` is 0 when all has cancelled out. */
export class Tally extends Map<string, number> {
  add(key: string, amount: number): number {
    const count = (this.get(key) ?? 0) + amount;
    if (count === 0) this.delete(key);
    else this.set(key, count);
    return count;
  }
}
