/** People's text on a terminal: one line, with no control characters, and cut after `most` characters. */
export function oneLine(text: string, most: number): string {
  const line = text.replace(/[\s\p{Cc}]+/gu, " ").trim();
  return line.length > most ? `${line.slice(0, most).toWellFormed()}…` : line;
}

/** Rows of cells, each column as wide as its widest. */
export function columns(rows: string[][]): string {
  const widths = (rows[0] ?? []).map((_, at) => rows.reduce((widest, row) => Math.max(widest, row[at]!.length), 0));
  const lines = rows.map((row) => row.map((cell, at) => cell.padEnd(widths[at]!)).join("  "));
  return lines.map((line) => line.trimEnd()).join("\n");
}
