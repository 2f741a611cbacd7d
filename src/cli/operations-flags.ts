// The flags of `serve` for those who run it as a service, and how it ends.
import { type Command, Option } from "commander";
import { LOG_LEVELS, type LogLevel } from "../server/operations/log.ts";
import type { Server } from "../server/serve.ts";
import { numberBetween } from "./options.ts";

/** An update that outlasts this is left pending, for the next start. */
const CLOSING_MS = 3000;

export interface OperationsFlags {
  logLevel: LogLevel;
  drainSeconds: number;
}

export function withOperationsFlags(command: Command): Command {
  return command
    .addOption(new Option("--log-level <level>", "JSON lines on standard error").choices(LOG_LEVELS).default("warn"))
    .option("--drain-seconds <n>", "how long open requests get to end after SIGTERM", numberBetween(0, 86_400), 25);
}

/** The first SIGTERM or SIGINT drains the server and then ends the process. A second ends the wait. */
export function stopOnSignal(server: Server, drainSeconds: number): void {
  let deadline: AbortController | undefined;
  async function stop(): Promise<void> {
    if (deadline) return deadline.abort();
    deadline = new AbortController();
    setTimeout(stop, drainSeconds * 1000).unref();
    await server.drain(deadline.signal);
    setTimeout(() => process.exit(), CLOSING_MS).unref();
    await server.close();
  }
  process.on("SIGTERM", stop).on("SIGINT", stop);
}
