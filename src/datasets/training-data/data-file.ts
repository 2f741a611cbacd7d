// Examples from a file, one row at a time.
import { extname } from "node:path";
import { z } from "zod";
import { jsonRows } from "../../envs/json-rows.ts";
import { taskFile } from "../../envs/task-file.ts";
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

export function isDataFile(name: string): boolean {
  return extname(name).toLowerCase() in READERS;
}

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
function withoutNullKeys(_key: string, value: unknown): unknown {
  return value ?? undefined;
}

async function* parquet(path: string): AsyncGenerator<Row> {
  let number = 0;
  try {
    for await (const row of taskFile(path, z.unknown())) {
      yield { text: JSON.stringify(row, withoutNullKeys), place: `row ${++number}` };
    }
  } catch (error) {
    throw (error instanceof UsageError && error.cause) || error;
  }
}
