// Words, numbers and tables for a terminal.
import { stripVTControlCharacters } from "node:util";

export type Row = [label: string, text: string];

/** People's text on a terminal: one line, with no control characters, and cut after `most` characters. */
export function oneLine(text: string, most: number): string {
  const line = stripVTControlCharacters(text)
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim();
  return line.length > most ? `${line.slice(0, most).toWellFormed()}…` : line;
}

/** Rows of cells, each column as wide as its widest. */
export function columns(rows: string[][]): string {
  const widths = (rows[0] ?? []).map((_, at) => rows.reduce((widest, row) => Math.max(widest, row[at]!.length), 0));
  const lines = rows.map((row) => row.map((cell, at) => cell.padEnd(widths[at]!)).join("  "));
  return lines.map((line) => line.trimEnd()).join("\n");
}

export function count(value: number): string {
  return value.toLocaleString("en-US");
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

export function counts(tally: Record<string, number>): string {
  return Object.entries(tally)
    .map(([name, times]) => `${count(times)} ${name}`)
    .join(", ");
}

export function table(rows: Row[]): string {
  const width = Math.max(...rows.map(([label]) => label.length));
  return rows.map(([label, text]) => `  ${label.padEnd(width)}  ${text}`).join("\n");
}

/** As `counts`, with each name first. */
export function byName(tally: Partial<Record<string, number>>): string {
  return Object.entries(tally)
    .map(([name, times]) => `${name} ${times}`)
    .join(", ");
}
