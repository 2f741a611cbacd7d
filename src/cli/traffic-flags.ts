// The flags that choose recorded traffic and redact it. Keep the imports light: `--help` loads this file.
import { type Command, InvalidArgumentError } from "commander";
import type { Redact } from "../datasets/training-data/redaction.ts";
import type { Traffic } from "../datasets/training-data/traffic.ts";
import { UsageError } from "../trace/errors.ts";

export interface TrafficFlags extends Omit<Traffic, "redact"> {
  redact?: string;
}

const DATE = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?(Z|[+-]\d\d:\d\d)?$/;

export function withTrafficFlags(command: Command): Command {
  return command
    .option("--tag <tag>", "only traces with this tag")
    .option("--since <date>", "only traces begun at or after this, such as 2026-05-01 or 2026-05-01T09:30 (UTC)", date)
    .option("--until <date>", "only traces begun before this", date)
    .option("--min-reward <n>", "only traces with at least this reward", reward)
    .option("--redact <file>", "a module whose default export turns each text into the text to keep");
}

export async function trafficOf({ run, trace, tag, since, until, minReward, redact }: TrafficFlags): Promise<Traffic> {
  return {
    run,
    trace,
    tag,
    since,
    until,
    minReward,
    redact: redact === undefined ? undefined : await loadHook(redact),
  };
}

async function loadHook(file: string): Promise<Redact> {
  const { importUserModule } = await import("./user-module.ts");
  const { default: hook } = await importUserModule(file);
  if (typeof hook === "function") return hook as Redact;
  throw new UsageError(`${file} must have: export default (text: string) => text.replace(…)`);
}

function date(text: string): number {
  const [, day, time = "T00:00", zone = "Z"] = DATE.exec(text) ?? [];
  const parsed = Date.parse(`${day}${time}${zone}`);
  // Date.parse takes 30 February for a day in March.
  if (!Number.isNaN(parsed) && new Date(day!).toISOString().startsWith(day!)) return parsed;
  throw new InvalidArgumentError("Give a date such as 2026-05-01, or 2026-05-01T09:30+02:00.");
}

function reward(text: string): number {
  if (text.trim() !== "" && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError("Give a number.");
}
