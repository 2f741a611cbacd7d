import type { Command } from "commander";
import type { ImportReport } from "../../datasets/import.ts";
import { command, type HomeFlags, type ReportFlags, report, withJson } from "../options.ts";
import { byName } from "../text.ts";

export function importCommand(): Command {
  const made = command(
    "import <file>",
    "Store the traces of a verifiers traces.jsonl, or of an OpenAI-format conversation log",
    "turnloom import traces.jsonl",
  );
  return withJson(made).action(async (file: string, flags: HomeFlags & ReportFlags) => {
    const [{ withStore }, { importFile }] = await Promise.all([
      import("../../store/with-store.ts"),
      import("../../datasets/import.ts"),
    ]);
    report(flags, await withStore(flags.home, (store) => importFile(store, file)), describe);
  });
}

function describe({ rows, traces, duplicates }: ImportReport): string {
  return `Read: ${byName(rows)}. Traces imported: ${traces}. Already stored: ${duplicates}.`;
}
