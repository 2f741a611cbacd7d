import { createWriteStream, existsSync, statSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { type Command, Option } from "commander";
import type { ExportFormat, ExportReport } from "../../datasets/export.ts";
import type { Selection } from "../../store/selection.ts";
import { UsageError } from "../../trace/errors.ts";
import { command, type HomeFlags, type ReportFlags, withJson } from "../options.ts";

interface ExportFlags extends HomeFlags, ReportFlags, Selection {
  format: ExportFormat;
  out?: string;
}

export function exportCommand(): Command {
  const made = command(
    "export",
    "Write recorded traces as JSON Lines",
    "turnloom export --format samples --out samples.jsonl",
    "turnloom export --format verifiers --tag nightly > traces.jsonl",
  )
    .addOption(new Option("--format <name>", "what to write").choices(["samples", "verifiers"]).default("samples"))
    .option("--out <file>", "write here instead of to standard output")
    .option("--run <id>", "only this run's traces")
    .option("--trace <id>", "only this trace")
    .option("--tag <tag>", "only traces with this tag");
  return withJson(made).action(exportStore);
}

async function exportStore(flags: ExportFlags): Promise<void> {
  const { home, format, out, json } = flags;
  if (json && out === undefined) throw new UsageError("--json needs --out, since the rows take standard output.");
  if (!existsSync(join(home, "turnloom.db"))) {
    throw new UsageError(`Nothing is recorded in ${resolve(home)}. Name another folder with --home.`);
  }
  const [{ withStore }, { exportTraces }] = await Promise.all([
    import("../../envs/with-store.ts"),
    import("../../datasets/export.ts"),
  ]);
  await withStore(home, async (store) => {
    const { lines, report } = exportTraces(store, format, flags);
    await (out === undefined ? pipeline(lines, process.stdout) : writeWhole(out, lines));
    if (json) console.log(JSON.stringify({ format, out, ...report }, null, 2));
    else console.error(describe(report));
  });
}

async function writeWhole(file: string, lines: Iterable<string>): Promise<void> {
  if (statSync(file, { throwIfNoEntry: false })?.isFile() === false) {
    throw new UsageError(`--out must name a file, and ${file} is not one.`);
  }
  const partial = `${file}.${process.pid}.partial`;
  await mkdir(dirname(file), { recursive: true });
  try {
    await pipeline(lines, createWriteStream(partial, { flush: true }));
    await rename(partial, file);
  } finally {
    await rm(partial, { force: true });
  }
}

function describe({ rows, traces, skipped }: ExportReport): string {
  const reasons = Object.entries(skipped).map(([reason, count]) => `${reason} ${count}`);
  return `Rows written: ${rows}. Traces read: ${traces}.${reasons.length > 0 ? ` Skipped: ${reasons.join(", ")}.` : ""}`;
}
