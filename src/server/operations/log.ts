// Structured logs. A line holds ids, counts, times and words of our own: never a header, a path as it was requested,
// or an error's message that could quote a conversation.
import type { Logger } from "pino";

export const LOG_LEVELS = ["silent", "error", "warn", "info"] as const;

export type LogLevel = (typeof LOG_LEVELS)[number];

export type Log = Pick<Logger, "info" | "warn" | "error">;

const MOST_WAITING_BYTES = 16 * 2 ** 20;

function ignore(): void {}

/** JSON Lines on standard error. Where that is full or nobody reads it, lines are dropped and serving goes on. */
export async function openLog(level: LogLevel): Promise<Log | undefined> {
  if (level === "silent") return undefined;
  const { default: pino } = await import("pino");
  const { stderr } = process;
  stderr.off("error", ignore).on("error", ignore);
  // Pino's own destination never lets the process exit while the disk is full.
  const destination = { write: (line: string) => stderr.writableLength < MOST_WAITING_BYTES && stderr.write(line) };
  const formatters = { level: (name: string) => ({ level: name }) };
  return pino<never>(
    { level, formatters, timestamp: pino.stdTimeFunctions.isoTime, base: { pid: process.pid } },
    destination,
  );
}

/** Where an error was thrown, without what it said. */
export function framesOf(error: unknown): string[] {
  if (!(error instanceof Error)) return [];
  const lines = error.stack?.split("\n").slice(error.message.split("\n").length) ?? [];
  return lines.filter((line) => line.startsWith("    at ")).map((line) => line.trim());
}
