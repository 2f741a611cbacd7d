// Results as a model reads them: a line to a row, and ` | ` between cells. An answer is written the same way.
import type { Cell, QueryResult, Row, Rows } from "./sandbox/protocol.ts";

/** The answer that stands for every row of the last query that ran, seen or not. */
export const ALL_ROWS = "@rows";

const SHOWN_ROWS = 20;
const SHOWN_CELL_LENGTH = 120;
const SHOWN_LENGTH = 2000;

export function showCell(cell: Cell): string {
  if (cell === null) return "NULL";
  if (cell instanceof Uint8Array) return `x'${Buffer.from(cell).toString("hex")}'`;
  if (typeof cell !== "string") return String(typeof cell === "number" ? rounded(cell) : cell);
  // Stray spaces must be seen, or a model cannot write the WHERE that finds the value.
  const isPlain = cell !== "" && cell === cell.trim() && cell !== "NULL";
  const text = cell.replaceAll("|", "\\|").replace(/\r\n?|\n/g, "\\n");
  return isPlain ? text : `'${text}'`;
}

/** Six digits, or two decimals if that is more. Each further digit is a token to read and a token to copy. */
function rounded(value: number): number {
  if (Number.isInteger(value) || !Number.isFinite(value)) return value;
  return Number(Math.abs(value) < 10_000 ? value.toPrecision(6) : value.toFixed(2));
}

export function clip(text: string, length: number = SHOWN_CELL_LENGTH): string {
  return text.length > length ? `${text.slice(0, length).toWellFormed()}...` : text;
}

/** The header and the first rows. `whole` says that nothing was left out or shortened. */
function showRows({ columns, rows, capped }: Rows): { lines: string[]; whole: boolean } {
  let whole = !capped;
  function line(row: Row): string {
    const cells = row.map(showCell);
    const text = clip(cells.map((cell) => clip(cell)).join(" | "), SHOWN_LENGTH);
    if (text !== cells.join(" | ")) whole = false;
    return text;
  }
  const lines = [clip(columns.map((name) => clip(showCell(name))).join(" | "), SHOWN_LENGTH)];
  let length = 0;
  for (const row of rows.slice(0, SHOWN_ROWS)) {
    if (length > SHOWN_LENGTH) break;
    lines.push(line(row));
    length += lines.at(-1)!.length;
  }
  return { lines, whole: whole && lines.length > rows.length };
}

/** `hint` follows the count of rows where the result is cut. */
export function showResult(result: QueryResult, hint = ""): string {
  if (result.kind !== "rows") return `Error: ${clip(result.message, 300)}`;
  if (result.rows.length === 0 && !result.capped) return "No rows.";
  const { lines, whole } = showRows(result);
  if (result.capped) lines.push(`(Cut: too large, over ${result.rows.length} rows.)`);
  else if (!whole) lines.push(`(Cut: ${result.rows.length} rows in all.${hint})`);
  return lines.join("\n");
}
