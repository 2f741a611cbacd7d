// Checks a written answer by the types of the gold values: integers exactly, other numbers within 1%, text without
// regard to case, and rows in any order unless the gold query sorts them.
import { asSet, distinct, fitsSomeColumnOrder, type Gold, keyed } from "./match.ts";
import type { Cell, Row } from "./sandbox/protocol.ts";
import { showCell } from "./show.ts";
import type { Rules } from "./task.ts";

const TOLERANCE = 0.01;
const NUMBER = /^[+-]?(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/;

/** `answer` is what a model wrote, or the rows of a query that it pointed to. */
export function isRightAnswer(gold: Gold, answer: string | Row[], rules: Rules): boolean {
  const keyOfWritten = writtenKeys(gold);
  const ignoresRepeats = rules === "bird" && !gold.ordered;
  const spans = ignoresRepeats ? asSet(gold.rows, keyOfCell) : keyed(gold.spans, keyOfCell);
  const readings = typeof answer === "string" ? readingsOf(answer, gold.rows[0]?.length ?? 1) : [shown(answer)];
  return readings.some((rows) => {
    const keys = rows.map((row) => row.map(keyOfWritten));
    return fitsSomeColumnOrder(spans, ignoresRepeats ? distinct(keys) : keys);
  });
}

export function keyOfCell(cell: Cell): string {
  return normalised(showCell(cell));
}

function normalised(text: string): string {
  return unquoted(text.trim()).trim().normalize().toLowerCase();
}

export function unquoted(text: string): string {
  let rest = text;
  while (rest.length > 1 && `'"\``.includes(rest[0]!) && rest.at(-1) === rest[0]) rest = rest.slice(1, -1);
  return rest;
}

/** Gives a written cell the key of the gold value that it stands for, if there is one. */
function writtenKeys({ spans }: Gold): (text: string) => string {
  const cells = spans.flatMap((span) => span.pool.flat());
  const keys = new Set(cells.map(keyOfCell));
  const fractions = Float64Array.from(cells.filter(isFraction)).sort();
  return (text) => {
    const key = normalised(text);
    if (keys.has(key) || !NUMBER.test(key)) return key;
    const digits = key.replaceAll(",", "");
    const whole = /^([+-]?\d+)(?:\.0*)?$/.exec(digits)?.[1];
    const exact = String(whole ? BigInt(whole) : Number(digits));
    if (keys.has(exact)) return exact;
    const near = nearest(fractions, Number(digits));
    return Math.abs(Number(digits) - near) <= TOLERANCE * Math.abs(near) ? keyOfCell(near) : exact;
  };
}

function isFraction(cell: Cell): cell is number {
  return typeof cell === "number" && Number.isFinite(cell) && !Number.isInteger(cell);
}

/** NaN where `sorted` is empty. */
function nearest(sorted: Float64Array, value: number): number {
  let low = 0;
  let high = sorted.length - 1;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (value - sorted[middle]! <= sorted[middle + 1]! - value) high = middle;
    else low = middle + 1;
  }
  return sorted[low] ?? Number.NaN;
}

/** The tables that an answer could mean. Commas, for one, may part values or be part of one. */
function readingsOf(answer: string, width: number): string[][][] {
  const texts = new Set([answer.trim(), peeled(answer)]);
  return [...texts].flatMap((text) => {
    if (text === "") return [];
    const lines = text.split(/\r?\n/).filter((line) => line.trim() !== "");
    const cellsOf = (line: string): string[] => line.split(/(?<!\\)\|/);
    const listed = lines.flatMap((line) => line.split(",")).map(cellsOf);
    const commaCells = lines.map((line) => line.split(","));
    return [[[showCell(text)]], lines.map(cellsOf), listed, commaCells, ...jsonReadings(text, width)];
  });
}

/** Without a code fence, quotes, or a lead-in such as "Answer:". */
export function peeled(answer: string): string {
  const inFence = /```(?:[a-z]*\r?\n)?([\s\S]*?)```/i.exec(answer)?.[1] ?? answer;
  const afterLeadIn = inFence.trim().replace(/^(?:the )?(?:final )?answer(?: is\b:?|:)/i, "");
  return unquoted(afterLeadIn.trim().replace(/\.$/, ""));
}

function jsonReadings(text: string, width: number): string[][][] {
  if (!text.startsWith("[")) return [];
  const cellOf = (value: unknown): Cell =>
    value === null || typeof value === "number" || typeof value === "string" ? value : JSON.stringify(value);
  const isRow = (item: unknown): item is object => typeof item === "object" && item !== null;
  try {
    const items: unknown[] = JSON.parse(text);
    const rows = width > 1 && !items.some(isRow) ? [items] : items;
    return [shown(rows.map((row) => (isRow(row) ? Object.values(row) : [row]).map(cellOf)))];
  } catch {
    // Not JSON, or nested too deeply. An error here would take a wrong answer out of the mean.
    return [];
  }
}

function shown(rows: Row[]): string[][] {
  return rows.map((row) => row.map(showCell));
}
