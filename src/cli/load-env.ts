import { statSync } from "node:fs";
import type { EnvSource } from "../envs/build-env.ts";
import { UsageError } from "../trace/errors.ts";

const BUILT_IN = new Map<string, () => Promise<EnvSource>>([
  ["sql", async () => (await import("../envs/sql/sql-env.ts")).sqlEnv],
  ["sql-pipeline", async () => (await import("../envs/sql/pipeline-env.ts")).sqlPipelineEnv],
]);

export function isBuiltInEnv(name: string): boolean {
  return BUILT_IN.has(name);
}

/** A built-in environment by name, or the default export of a file. */
export async function loadEnv(reference: string): Promise<EnvSource> {
  const builtIn = BUILT_IN.get(reference);
  if (builtIn) return builtIn();
  if (!statSync(reference, { throwIfNoEntry: false })?.isFile()) {
    const names = [...BUILT_IN.keys()].join(", ");
    throw new UsageError(`"${reference}" is no file and no built-in environment (${names}). Try: turnloom init`);
  }
  const { importUserModule } = await import("./user-module.ts");
  const { default: env } = await importUserModule(reference);
  if (typeof env === "object" && env !== null && ("tasks" in env || "build" in env)) return env as EnvSource;
  throw new UsageError(`${reference} must have: export default defineEnv({ name, tasks, ... })`);
}
