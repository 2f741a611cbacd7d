// Tasks from a file, one row at a time. Each parser is loaded only for its own format.
import { extname } from "node:path";
import { pipeline } from "node:stream";
import { fileURLToPath } from "node:url";
import type { z } from "zod";
import { messageOf, UsageError } from "../trace/errors.ts";
import { isRecord, issuesOf } from "./checks.ts";
import { jsonRows, textLines } from "./json-rows.ts";
import { parquetRows } from "./parquet-rows.ts";
import { fitted } from "./task-fields.ts";
import { textOfFile } from "./text-file.ts";

interface Row {
  value: unknown;
  /** For an error message, such as `line 3`. */
  place: string;
}

const READERS: Record<string, (path: string) => AsyncIterable<Row>> = {
  ".jsonl": json,
  ".ndjson": json,
  ".json": json,
  ".csv": delimited,
  ".tsv": delimited,
  ".parquet": parquet,
};

/**
 * Streams tasks from JSONL, a JSON array, CSV, TSV or Parquet, and checks each against `schema`.
 * A field may be named in another letter case than the schema's. A CSV cell is a string, or missing if it is empty.
 * Read a number with `z.coerce.number()`.
 *
 * @example
 * tasks: taskFile(new URL("./quiz.jsonl", import.meta.url), z.object({ question: z.string(), answer: z.string() }))
 */
export function taskFile<Schema extends z.ZodType>(
  file: string | URL,
  schema: Schema,
): AsyncIterable<z.output<Schema>> {
  const path = typeof file === "string" ? file : fileURLToPath(file);
  if (!schema?.safeParse) throw new UsageError(`taskFile needs a zod schema for the rows of ${path}, such as z.any().`);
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
  const parsed = schema.safeParse(fitted(value, schema));
  if (parsed.success) return parsed.data;
  const fields = isRecord(value) ? ` Its fields are ${JSON.stringify(Object.keys(value))}.` : "";
  throw new Error(`${place}: ${issuesOf(parsed.error)}.${fields}`);
}

async function* json(path: string): AsyncGenerator<Row> {
  for await (const { text, line } of jsonRows(path)) {
    const place = `line ${line}`;
    yield { value: parseRow(text, place), place };
  }
}

function parseRow(text: string, place: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${place}: ${messageOf(error)}. Give one array of tasks, or one task a line.`);
  }
}

/** The header alone decides. The parser's `delimiter_auto` counts characters in the cells too, and prose misleads it. */
async function layoutOf(path: string): Promise<{ delimiter: string; ltrim: boolean }> {
  let header = "";
  for await (const { text } of textLines(path)) {
    header = text;
    break;
  }
  const delimiter = ["\t", ",", ";"].find((one) => header.includes(one)) ?? (/\.tsv$/i.test(path) ? "\t" : ",");
  return { delimiter, ltrim: delimiter !== "\t" && header.includes(`${delimiter} `) };
}

async function* delimited(path: string): AsyncGenerator<Row> {
  const { parse } = await import("csv-parse");
  const layout = await layoutOf(path);
  const parser = parse({ ...layout, record_delimiter: ["\r\n", "\n", "\r"], relax_column_count: true, info: true });
  // An error reaches the loop below, through the parser.
  pipeline(textOfFile(path), parser, () => {});
  let recordOf: ((cells: string[], place: string) => object) | undefined;
  for await (const { record, info } of parser) {
    // A line break inside a cell is part of the prompt and of the task's id, whichever system saved it.
    const cells = (record as string[]).map((cell) => cell.replace(/\r\n?/g, "\n"));
    const place = `line ${info.lines}`;
    if (cells.every((cell) => !cell.trim())) continue;
    if (recordOf) yield { value: recordOf(cells, place), place };
    else recordOf = recordReader(cells, layout.ltrim);
  }
}

function recordReader(header: string[], isSpaced: boolean): (cells: string[], place: string) => object {
  const names = columnNames(header);
  // A header such as "a, b" shows that spaces around cells are layout.
  const padded = isSpaced || header.some((name, at) => name !== names[at]);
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
  if (names.length === 1 && names[0]!.includes("|")) {
    throw new Error(
      `its header is one cell, ${JSON.stringify(names[0])}. Separate the cells by commas, semicolons or tabs.`,
    );
  }
  const repeated = names.find((name, at) => name !== "" && names.indexOf(name) !== at);
  if (repeated) throw new Error(`two columns are named "${repeated}".`);
  return names;
}

async function* parquet(path: string): AsyncGenerator<Row> {
  let done = 0;
  for await (const row of parquetRows(path)) yield { value: plain(row), place: `row ${++done}` };
}

/** Parquet's 64-bit integers and dates, as JSON would hold them. An integer too large for a number becomes text. */
function plain(value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (value instanceof Date) return value.toISOString();
  if (Array.isArray(value)) return value.map(plain);
  return isRecord(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, plain(item)])) : value;
}
