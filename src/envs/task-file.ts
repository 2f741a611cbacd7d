// Tasks from a file, one row at a time. Each parser is loaded only for its own format.
import { createReadStream } from "node:fs";
import { extname } from "node:path";
import { createInterface } from "node:readline";
import { pipeline, Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import type { z } from "zod";
import { messageOf, UsageError } from "../trace/errors.ts";
import { isRecord, issuesOf } from "./checks.ts";

interface Row {
  value: unknown;
  /** For an error message, such as `line 3`. */
  place: string;
}

const READERS: Record<string, (path: string) => AsyncIterable<Row>> = {
  ".jsonl": jsonLines,
  ".ndjson": jsonLines,
  ".json": jsonArray,
  ".csv": (path) => delimited(path, ","),
  ".tsv": (path) => delimited(path, "\t"),
  ".parquet": parquet,
};

/**
 * Streams tasks from JSONL, a JSON array, CSV, TSV or Parquet, and checks each against `schema`.
 * A CSV cell is a string, or missing if it is empty. Read a number with `z.coerce.number()`.
 *
 * @example
 * tasks: taskFile(new URL("./quiz.jsonl", import.meta.url), z.object({ question: z.string(), answer: z.string() }))
 */
export function taskFile<Schema extends z.ZodType>(
  file: string | URL,
  schema: Schema,
): AsyncIterable<z.output<Schema>> {
  const path = typeof file === "string" ? file : fileURLToPath(file);
  return {
    async *[Symbol.asyncIterator]() {
      try {
        const read = READERS[extname(path).toLowerCase()];
        if (!read) throw new Error(`its name must end in one of ${Object.keys(READERS).join(", ")}.`);
        for await (const row of read(path)) yield checkRow(row, schema);
      } catch (error) {
        throw new UsageError(`Cannot read tasks from ${path}: ${messageOf(error)}`, { cause: error });
      }
    },
  };
}

function checkRow<Schema extends z.ZodType>({ value, place }: Row, schema: Schema): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const fields = isRecord(value) ? ` Its fields are ${JSON.stringify(Object.keys(value))}.` : "";
  throw new Error(`${place}: ${issuesOf(parsed.error)}.${fields}`);
}

/** Drops a byte order mark, and refuses what is not UTF-8. */
async function* textOfFile(path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  for await (const bytes of createReadStream(path)) yield decoder.decode(bytes, { stream: true });
  yield decoder.decode();
}

async function* jsonLines(path: string): AsyncGenerator<Row> {
  const input = Readable.from(textOfFile(path));
  let number = 0;
  try {
    for await (const line of createInterface({ input, crlfDelay: Infinity })) {
      const place = `line ${++number}`;
      if (line.trim()) yield { value: parseLine(line, place), place };
    }
  } finally {
    input.destroy();
  }
}

function parseLine(line: string, place: string): unknown {
  try {
    return JSON.parse(line);
  } catch (error) {
    throw new Error(`${place}: ${messageOf(error)}`);
  }
}

async function* jsonArray(path: string): AsyncGenerator<Row> {
  const { JSONParser } = await import("@streamparser/json");
  const parser = new JSONParser({ paths: ["$.*"], keepStack: false });
  const rows: Row[] = [];
  let items = 0;
  parser.onError = (error) => {
    throw new Error(`after ${items} items: ${error.message}`);
  };
  parser.onValue = ({ value, key }) => {
    if (typeof key !== "number") throw new Error("it must hold one array of tasks. For a task a line, name it .jsonl.");
    rows.push({ value, place: `item ${++items}` });
  };
  for await (const text of textOfFile(path)) {
    parser.write(text);
    yield* rows.splice(0);
  }
  if (!parser.isEnded) throw new Error("it ends before its array does.");
}

async function* delimited(path: string, delimiter: string): AsyncGenerator<Row> {
  const { parse } = await import("csv-parse");
  const parser = parse({ delimiter, record_delimiter: ["\r\n", "\n", "\r"], relax_column_count: true, info: true });
  // An error reaches the loop below, through the parser.
  pipeline(textOfFile(path), parser, () => {});
  let recordOf: ((cells: string[], place: string) => object) | undefined;
  for await (const { record, info } of parser) {
    const cells: string[] = record;
    const place = `line ${info.lines}`;
    if (cells.every((cell) => !cell.trim())) continue;
    if (recordOf) yield { value: recordOf(cells, place), place };
    else recordOf = recordReader(cells);
  }
}

function recordReader(header: string[]): (cells: string[], place: string) => object {
  const names = columnNames(header);
  // A header such as "a, b" shows that spaces around cells are layout.
  const padded = header.some((name, at) => name !== names[at]);
  return (cells, place) => {
    if (cells.length !== names.length) {
      throw new Error(`${place} has ${cells.length} cells, but the header is ${JSON.stringify(names)}.`);
    }
    const entries = cells.map((cell, at) => [names[at], padded ? cell.trim() : cell]);
    // An empty cell is a missing value, which a schema would otherwise coerce to 0.
    return Object.fromEntries(entries.filter(([, cell]) => cell !== ""));
  };
}

function columnNames(header: string[]): string[] {
  const names = header.map((name) => name.trim());
  if (names.length === 1 && /[;|\t,]/.test(names[0]!)) {
    throw new Error(
      `its header is one cell, ${JSON.stringify(names[0])}. Separate a .csv by commas, and a .tsv by tabs.`,
    );
  }
  const repeated = names.find((name, at) => name !== "" && names.indexOf(name) !== at);
  if (repeated) throw new Error(`two columns are named "${repeated}".`);
  return names;
}

async function* parquet(path: string): AsyncGenerator<Row> {
  const { asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects } = await import("hyparquet");
  const { compressors } = await import("hyparquet-compressors");
  const file = await asyncBufferFromFile(path);
  const metadata = await parquetMetadataAsync(file);
  let done = 0;
  for (const group of metadata.row_groups) {
    const range = { rowStart: done, rowEnd: done + Number(group.num_rows) };
    for (const row of await parquetReadObjects({ file, metadata, compressors, ...range })) {
      yield { value: plain(row), place: `row ${++done}` };
    }
  }
}

/** Parquet's 64-bit integers and dates, as JSON would hold them. An integer too large for a number becomes text. */
function plain(value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (value instanceof Date) return value.toISOString();
  if (Array.isArray(value)) return value.map(plain);
  return isRecord(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, plain(item)])) : value;
}
