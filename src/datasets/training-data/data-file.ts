// Examples from a file, one row at a time.
import { extname } from "node:path";
import { isObject, RawJson, stringify } from "../../dialects/json-text.ts";
import { jsonRows } from "../../envs/json-rows.ts";
import { parquetRows } from "../../envs/parquet-rows.ts";
import { messageOf, UsageError } from "../../trace/errors.ts";
import type { JsonText } from "../../trace/json.ts";
import type { Example } from "./example.ts";
import { examplesIn } from "./layouts.ts";

interface Row {
  text: JsonText;
  place: string;
}

const READERS: Record<string, (path: string) => AsyncIterable<Row>> = {
  ".jsonl": json,
  ".ndjson": json,
  ".json": json,
  ".parquet": parquet,
};

/** Each row may be in any layout that `docs/check.md` lists. A bad one is an error that names its place. */
export async function* readExamples(path: string): AsyncGenerator<Example> {
  const now = Date.now();
  try {
    const read = READERS[extname(path).toLowerCase()];
    if (!read) throw new Error(`its name must end in one of ${Object.keys(READERS).join(", ")}.`);
    let empty = true;
    for await (const row of read(path)) {
      empty = false;
      yield* examplesAt(row, now);
    }
    if (empty) throw new Error("it has no rows.");
  } catch (error) {
    throw new UsageError(`Cannot read ${path}: ${messageOf(error)}`, { cause: error });
  }
}

function examplesAt({ text, place }: Row, now: number): Example[] {
  try {
    return examplesIn(text, place, now);
  } catch (error) {
    throw new Error(`${place}: ${messageOf(error)}`, { cause: error });
  }
}

async function* json(path: string): AsyncGenerator<Row> {
  for await (const { text, line } of jsonRows(path)) yield { text, place: `line ${line}` };
}

/** A column of objects gives each of them the keys of all, such as one tool's arguments in a call to another. */
function withoutNullKeys(value: unknown): unknown {
  if (typeof value === "bigint") return new RawJson(String(value));
  if (Array.isArray(value)) return value.map(withoutNullKeys);
  if (!isObject(value) || value instanceof RawJson) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withoutNullKeys(item) ?? undefined]));
}

/** A cell of JSON stays as it was spelled, with its nulls. */
function jsonFromBytes(bytes: Uint8Array | undefined): RawJson | undefined {
  return bytes && new RawJson(new TextDecoder().decode(bytes));
}

async function* parquet(path: string): AsyncGenerator<Row> {
  let number = 0;
  for await (const row of parquetRows(path, { jsonFromBytes })) {
    yield { text: stringify(withoutNullKeys(row)), place: `row ${++number}` };
  }
}
