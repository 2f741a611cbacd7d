import { type Command, InvalidArgumentError, Option } from "commander";
import type { Pruned, PruneRequest } from "../../store/prune/request.ts";
import { UsageError } from "../../trace/errors.ts";
import { command, type HomeFlags, type ReportFlags, report, withJson } from "../options.ts";

const HOUR_MS = 60 * 60 * 1000;
const UNIT_MS = { h: HOUR_MS, d: 24 * HOUR_MS, w: 7 * 24 * HOUR_MS };

interface PruneFlags extends HomeFlags, ReportFlags, Omit<PruneRequest, "before"> {
  olderThan?: number;
}

export function pruneCommand(): Command {
  const prune = command(
    "prune",
    "Delete old traces, runs and checkpoints, and give their disk space back. Adapters stay",
    "turnloom prune --older-than 30d --dry-run",
    "turnloom prune --older-than 2w --only runs",
  )
    .option("--older-than <age>", "how long it must have been idle, such as 12h, 30d or 8w", age)
    .addOption(new Option("--only <kind>", "evals and trainings, or the other traces").choices(["runs", "traces"]))
    .option("--dry-run", "say what would go, and delete nothing");
  return withJson(prune).action(run);
}

/** The unit is never guessed, and `m` is left out since it could be minutes or months. */
function age(text: string): number {
  const [, count, unit] = /^(\d+(?:\.\d+)?)([hdw])$/.exec(text.toLowerCase()) ?? [];
  if (!unit) throw new InvalidArgumentError("Give hours, days or weeks, such as 12h, 30d or 8w.");
  return Number(count) * UNIT_MS[unit as keyof typeof UNIT_MS];
}

async function run(flags: PruneFlags): Promise<void> {
  const { olderThan, only, dryRun = false } = flags;
  // Commander would ask for it before turnloom.toml has been read.
  if (olderThan === undefined) throw new UsageError("Say what to prune, as in --older-than 30d.");
  const [{ withExistingStore }, { pruneStore }] = await Promise.all([
    import("../../store/with-store.ts"),
    import("../../store/prune/prune.ts"),
  ]);
  const before = Date.now() - olderThan;
  const pruned = await withExistingStore(flags.home, (store) => pruneStore(store, { before, only, dryRun }));
  report(flags, { dryRun, ...pruned }, describe);
}

function describe(pruned: Pruned & { dryRun: boolean }): string {
  const { dryRun, traces, feedback, runs, trainings, keptTraces, bytesFreed } = pruned;
  const lines = [
    `${dryRun ? "Would delete" : "Deleted"} ${traces} traces, ${feedback} pieces of feedback and ${runs.length} runs.`,
    ...runs.map((id) => `  run ${id}`),
    ...trainings.map((id) => `  the checkpoints of ${id}, which had not finished`),
  ];
  if (keptTraces > 0) lines.push(`${keptTraces} old traces stay, since feedback or an unfinished training needs them.`);
  if (bytesFreed !== undefined) lines.push(`Freed ${(bytesFreed / 1e6).toFixed(1)} MB.`);
  return lines.join("\n");
}
