import { type Command, Option } from "commander";
import { ADAPTER_FORMATS, type AdapterFormat, MERGED_TYPES, type MergedType } from "../../engines/export/formats.ts";
import { UsageError } from "../../trace/errors.ts";
import { command, type HomeFlags, type ReportFlags, report, withJson } from "../options.ts";
import { downloadBar } from "../progress.ts";

interface ExportFlags extends HomeFlags, ReportFlags {
  format: AdapterFormat;
  dtype?: MergedType;
  out?: string;
  learnerUrl?: string;
}

export function adaptersExportCommand(): Command {
  const made = command(
    "export <name[@version]>",
    "Write a version as a PEFT folder, a merged model or a GGUF adapter",
    "turnloom adapters export default --format gguf --out default.gguf",
    "turnloom adapters export sql@3 --format merged --out sql-model",
  )
    .addOption(new Option("--format <name>", "what to write").choices(ADAPTER_FORMATS).default("peft"))
    .option("--out <path>", "a new folder, or for gguf a new file")
    .option("--learner-url <url>", "the Tinker server that holds the weights, if it has moved")
    .addOption(new Option("--dtype <type>", "of a merged model's weights (default: float32)").choices(MERGED_TYPES));
  return withJson(made).action(exportVersion);
}

async function exportVersion(reference: string, flags: ExportFlags): Promise<void> {
  const { home, format, dtype, out, learnerUrl } = flags;
  if (!out) throw new UsageError("Say where to write with --out.");
  if (dtype && format !== "merged") throw new UsageError("--dtype applies only to --format merged.");
  const [{ withExistingStore }, { findAdapter, findVersion, parseReference }, { exportAdapter }] = await Promise.all([
    import("../../store/with-store.ts"),
    import("../../store/adapters.ts"),
    import("../../engines/export/export-adapter.ts"),
  ]);
  const { version, baseModel } = await withExistingStore(home, (store) => {
    const adapter = findAdapter(store, parseReference(reference).name);
    const found = adapter && findVersion(store, reference, adapter.baseModel);
    if (found) return { version: found, baseModel: adapter.baseModel };
    const fault = adapter ? `"${reference}" names no version with weights` : `There is no adapter "${reference}"`;
    throw new UsageError(`${fault} in ${store.home}. \`turnloom adapters list\` shows what there is.`);
  });
  const files = await exportAdapter({ version, baseModel, format, dtype, learnerUrl, onDownload: downloadBar() }, out);
  const megabytes = files.reduce((total, { bytes }) => total + bytes, 0) / 1e6;
  report(
    flags,
    { adapter: version.adapter, version: version.number, baseModel, format, out, files },
    () =>
      `Wrote ${version.adapter}@${version.number} of ${baseModel} to ${out} (${format}, ${megabytes.toFixed(1)} MB).`,
  );
}
