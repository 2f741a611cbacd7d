// A small reward beside the answer's. No call earns anything for running, and only the last query's result counts,
// so more calls can only cost.
import { keyOfCell } from "./answer.ts";
import type { Gold } from "./match.ts";
import type { Rows } from "./sandbox/protocol.ts";

const CLOSENESS_REWARD = 0.15;
const EXTRA_CALL_COST = 0.005;
const REPEAT_COST = 0.01;
const MAX_COST = 0.2;

interface Attempt {
  correct: boolean;
  /** Each call before the answer, as its tool and argument. */
  calls: string[];
  /** The result of the last query that ran. */
  last: Rows | undefined;
}

/** From -0.2 to 0.15, and 0 for the ideal trajectory. */
export function shapingOf(gold: Gold, { correct, calls, last }: Attempt): number {
  // Describing each table and asking once are free, so that trying never scores below giving up at once.
  const extra = Math.max(0, calls.length - gold.tables.length - 1);
  const repeats = calls.length - new Set(calls).size;
  const cost = Math.min(MAX_COST, EXTRA_CALL_COST * extra + REPEAT_COST * repeats);
  return (correct || !last ? 0 : CLOSENESS_REWARD * closeness(gold, last)) - cost;
}

/** The share of values in common, rounded down to quarters, so that dumping a table earns nothing. */
function closeness(gold: Gold, { rows, tables }: Rows): number {
  if (!tables.some((table) => gold.tables.includes(table))) return 0;
  const wanted = new Set(gold.rows.flat().map(keyOfCell));
  const found = new Set(rows.flat().map(keyOfCell));
  const shared = [...found].filter((key) => wanted.has(key)).length;
  return Math.floor((4 * shared) / (wanted.size + found.size - shared)) / 4;
}
