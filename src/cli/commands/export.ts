import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { type Command, Option } from "commander";
import { command, type HomeFlags } from "../options.ts";

export function exportCommand(): Command {
  return command(
    "export",
    "Write recorded traces as JSON Lines",
    "turnloom export --format samples --out samples.jsonl",
  )
    .addOption(new Option("--format <name>", "what to write").choices(["samples"]).default("samples"))
    .option("--out <file>", "write here instead of to standard output")
    .action(async (flags: HomeFlags & { out?: string }) => {
      const { openStore } = await import("../../store/store.ts");
      const { listTraces } = await import("../../store/traces.ts");
      const { sampleRow, samplesOf } = await import("../../datasets/samples.ts");
      const store = openStore(flags.home);
      function* lines(): Generator<string> {
        for (const trace of listTraces(store)) {
          for (const sample of samplesOf(trace).samples) yield `${JSON.stringify(sampleRow(trace, sample))}\n`;
        }
      }
      await pipeline(lines, flags.out ? createWriteStream(flags.out) : process.stdout);
    });
}
