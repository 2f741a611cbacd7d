import { resolve } from "node:path";
import { createJiti } from "jiti";
import * as zod from "zod";
import * as turnloom from "../index.ts";
import { messageOf, UsageError } from "../trace/errors.ts";

/** Loads a user's TypeScript or JavaScript. Its `turnloom` and `zod` are this process's, so it needs no node_modules. */
export async function importUserModule(file: string): Promise<Record<string, unknown>> {
  const jiti = createJiti(import.meta.url, { virtualModules: { turnloom, zod }, fsCache: false });
  try {
    return await jiti.import(resolve(file));
  } catch (error) {
    throw new UsageError(`Cannot load ${file}: ${messageOf(error)}`, { cause: error });
  }
}
