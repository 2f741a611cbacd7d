import { readFileSync } from "node:fs";
import { z } from "zod";
import { messageOf, UsageError } from "../../trace/errors.ts";

export function readJsonFile(path: string): unknown {
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(path)));
  } catch (error) {
    throw new UsageError(`Cannot read ${path}: ${messageOf(error)}`, { cause: error });
  }
}

export function parseAs<Parsed>(schema: z.ZodType<Parsed>, value: unknown, what: string): Parsed {
  const result = schema.safeParse(value);
  if (!result.success) throw new UsageError(`${what} is not valid:\n${z.prettifyError(result.error)}`);
  return result.data;
}

export function jsonFile(value: object): Uint8Array[] {
  return [Buffer.from(`${JSON.stringify(value, null, 2)}\n`)];
}
