// Flags of the commands that play an environment. Keep the imports light: `--help` loads this file.
import { resolve } from "node:path";
import type { Command } from "commander";
import { assignment, numberBetween, wholeNumber } from "./options.ts";

export interface EnvFlags {
  data?: string;
  set?: Record<string, unknown>;
}

export function withEnvFlags(command: Command): Command {
  return command
    .option("--data <path>", "the environment's data")
    .option("--set <name=value>", "an option of the environment; repeatable", envOption)
    .option("--timeout <seconds>", "for each episode (default: 600)", numberBetween(0, Infinity))
    .option(
      "--retries <n>",
      "further tries after any failure (default: 2 after a failed call or scorer)",
      wholeNumber(0),
    );
}

export function envOptionsOf({ data, set }: EnvFlags): EnvFlags["set"] {
  return data === undefined ? set : { ...set, data: resolve(data) };
}

/** The value stays text, since only the environment knows whether `1.10` is a number. */
export function envOption(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [[name, value]] = Object.entries(assignment(text)) as [[string, unknown]];
  return { ...earlier, [name]: typeof value === "string" ? value : text.slice(name.length + 1) };
}

/**
 * Until `arm` is called there is no agent to wind up, so a signal simply ends the process. After that the first one
 * aborts `signal`, and a second still ends the process.
 */
export function interruption(): { signal: AbortSignal; arm(): void } {
  const controller = new AbortController();
  let armed = false;
  return {
    signal: controller.signal,
    arm() {
      if (!armed) for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(name, () => controller.abort());
      armed = true;
    },
  };
}

/** An agent that ran past its deadline may never let go of the event loop. */
export function exitSoon(): void {
  setTimeout(() => process.stdout.write("", () => process.exit()), 1000).unref();
}
