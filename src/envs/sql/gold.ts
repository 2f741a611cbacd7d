// Runs a gold query, and finds out which other results are just as right.
import { exactKey, executionMatch, type Gold, type Span, Tally } from "./match.ts";
import type { QueryResult, Row } from "./sandbox/protocol.ts";
import { type Ordering, orderingOf } from "./sql-text.ts";

export type RunQuery = (sql: string) => Promise<QueryResult>;

/** Why a gold query cannot tell right from wrong. Each is a reason for leaving its task out. */
export type GoldFault = "gold_fails" | "gold_timeout" | "gold_too_large" | "gold_empty" | "gold_null";

/** How far past a LIMIT a tie is followed. */
const TIE_WINDOW = 5000;

export function faultOf(result: QueryResult): GoldFault | undefined {
  if (result.kind !== "rows") return result.kind === "timeout" ? "gold_timeout" : "gold_fails";
  if (result.capped) return "gold_too_large";
  if (result.rows.length === 0) return "gold_empty";
  // Such as an aggregate over no rows, which any query that finds nothing would match.
  return result.rows.every((row) => row.every((cell) => cell === null)) ? "gold_null" : undefined;
}

/** Throws where the query fails, since that must never count against a model. */
export async function runGold(run: RunQuery, sql: string): Promise<Gold> {
  const result = await run(sql);
  if (result.kind !== "rows") throw new Error(`The gold SQL fails (${result.message}): ${sql}`);
  if (result.capped) throw new Error(`The gold SQL returns too many rows: ${sql}`);
  const { rows, tables } = result;
  const ordering = rows.length > 0 ? orderingOf(sql) : undefined;
  if (!ordering) return { rows, tables, ordered: false, spans: [{ count: rows.length, pool: rows }] };
  const strict = { rows, tables, ordered: true, spans: rows.map((row) => ({ count: 1, pool: [row] })) };
  const withTies = { ...strict, spans: (await tiesOf(run, ordering, rows)) ?? strict.spans };
  // A column that is neither grouped nor aggregated can change with the sort terms. The gold rows must stay right.
  return executionMatch(withTies, rows, "spider") ? withTies : strict;
}

/**
 * The sort keys need not be among the columns, so ties are found by breaking them both ways: the query runs with
 * every column added to its ORDER BY, ascending and then descending. A tie ends wherever both runs have given the
 * same rows so far. With `b` and `c` tied, `a b c d` against `a c b d` gives the groups `a`, `b c` and `d`.
 */
async function tiesOf(run: RunQuery, { sorted, offset }: Ordering, rows: Row[]): Promise<Span[] | undefined> {
  if (offset === undefined) return undefined;
  const end = offset + rows.length;
  const [up, down] = await Promise.all(
    ["ASC", "DESC"].map((direction) => {
      const terms = rows[0]!.map((_, column) => `${column + 1} COLLATE BINARY ${direction}`);
      return run(`${sorted}, ${terms.join(", ")} LIMIT ${end + TIE_WINDOW}`);
    }),
  );
  if (up?.kind !== "rows" || down?.kind !== "rows") return undefined;

  const spans: Span[] = [];
  const difference = new Tally();
  const keyOf = (row: Row): string => JSON.stringify(row.map(exactKey));
  let start = 0;
  for (let index = 0; index < Math.min(up.rows.length, down.rows.length) && start < end; index++) {
    difference.add(keyOf(up.rows[index]!), 1);
    difference.add(keyOf(down.rows[index]!), -1);
    if (difference.size > 0) continue;
    const count = Math.min(index + 1, end) - Math.max(start, offset);
    if (count > 0) spans.push({ count, pool: up.rows.slice(start, index + 1) });
    start = index + 1;
  }
  // A tie that outlasts the window has only the gold query's own rows to choose from.
  const rest = rows.slice(Math.max(0, start - offset));
  if (rest.length > 0) spans.push({ count: rest.length, pool: rest });
  return spans;
}
