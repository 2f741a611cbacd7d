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
  const [{ withExistingStore }, { writeWhole }, { exportTraces }] = await Promise.all([
    import("../../envs/with-store.ts"),
    import("../../envs/text-file.ts"),
    import("../../datasets/export.ts"),
  ]);
  await withExistingStore(home, async (store) => {
    const { lines, report } = exportTraces(store, format, flags);
    await (out === undefined ? pipeline(lines, process.stdout) : writeWhole(out, lines));
    if (json) console.log(JSON.stringify({ format, out, ...report }, null, 2));
    else console.error(describe(report));
  });
}

function describe({ rows, traces, skipped }: ExportReport): string {
  const reasons = Object.entries(skipped).map(([reason, count]) => `${reason} ${count}`);
  return `Rows written: ${rows}. Traces read: ${traces}.${reasons.length > 0 ? ` Skipped: ${reasons.join(", ")}.` : ""}`;
}
