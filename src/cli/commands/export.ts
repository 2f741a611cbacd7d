import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { type Command, Option } from "commander";
import type { ExportReport } from "../../datasets/export.ts";
import type { ParquetLayout } from "../../datasets/parquet.ts";
import { UsageError } from "../../trace/errors.ts";
import { command, type HomeFlags, type ReportFlags, withJson } from "../options.ts";
import { byName } from "../text.ts";
import { type TrafficFlags, trafficOf, withTrafficFlags } from "../traffic-flags.ts";

const FORMATS = ["samples", "verifiers", "trl-sft", "trl-preference", "openai", "parquet"] as const;

interface ExportFlags extends HomeFlags, ReportFlags, TrafficFlags {
  format: (typeof FORMATS)[number];
  out?: string;
  pairBy: string;
}

export function exportCommand(): Command {
  const made = command(
    "export",
    "Write recorded traces as JSON Lines or Parquet",
    "turnloom export --format samples --out samples.jsonl",
    "turnloom export --format trl-sft --min-reward 1 --out sft.parquet",
    "turnloom export --format verifiers --tag nightly > traces.jsonl",
  )
    .addOption(
      new Option("--format <name>", "what to write; parquet is samples as Parquet").choices(FORMATS).default("samples"),
    )
    .option("--out <file>", "write here instead of to standard output; as Parquet if the name ends in .parquet")
    .option("--pair-by <reward>", "for trl-preference: final, local, or the name of a reward or a metric", "final")
    .option("--run <id>", "only this run's traces")
    .option("--trace <id>", "only this trace");
  return withJson(withTrafficFlags(made)).action(exportStore);
}

async function exportStore(flags: ExportFlags): Promise<void> {
  const { home, out, json } = flags;
  const format = flags.format === "parquet" ? "samples" : flags.format;
  const keepsIds = format === "samples" || format === "verifiers";
  const layout = parquetLayout(flags);
  if (json && out === undefined) throw new UsageError("--json needs --out, since the rows take standard output.");
  if (keepsIds && flags.redact !== undefined) {
    throw new UsageError(`${format} holds the sampled ids, which --redact cannot change. Choose a format of text.`);
  }
  const [traffic, { withExistingStore }, { writeWhole }, { exportTraces }, { exportConversations }] = await Promise.all(
    [
      trafficOf(flags),
      import("../../store/with-store.ts"),
      import("../../envs/text-file.ts"),
      import("../../datasets/export.ts"),
      import("../../datasets/export-conversations.ts"),
    ],
  );
  const pairBy = flags.pairBy === "final" || flags.pairBy === "local" ? flags.pairBy : { name: flags.pairBy };
  await withExistingStore(home, async (store) => {
    const { lines, report } = keepsIds
      ? exportTraces(store, format, traffic)
      : exportConversations(store, format, { ...traffic, pairBy });
    const pieces = layout ? (await import("../../datasets/parquet.ts")).parquetOf(lines, layout) : lines;
    const output = Readable.from(pieces, { objectMode: false });
    await (out === undefined ? pipeline(output, process.stdout) : writeWhole(out, output));
    if (json) console.log(JSON.stringify({ format: flags.format, out, ...report }, null, 2));
    else console.error(describe(report));
  });
}

/** Undefined for JSON Lines. */
function parquetLayout({ format, out }: ExportFlags): ParquetLayout | undefined {
  if (format === "parquet" && out === undefined) throw new UsageError("Parquet is not text, so it needs --out.");
  if (format === "parquet") return "samples";
  if (!out?.toLowerCase().endsWith(".parquet")) return undefined;
  if (format === "verifiers" || format === "openai") {
    throw new UsageError(`Whatever reads ${format} takes only JSON Lines. Give --out another ending.`);
  }
  return format;
}

function describe({ rows, traces, skipped }: ExportReport): string {
  const reasons = byName(skipped);
  return `Rows written: ${rows}. Traces read: ${traces}.${reasons && ` Skipped: ${reasons}.`}`;
}
