import type { Command } from "commander";
import type { Backup } from "../../store/backup.ts";
import { command, type HomeFlags, type ReportFlags, report, withJson } from "../options.ts";

export function backupCommand(): Command {
  const backup = command(
    "backup <folder>",
    "Copy the store and its weights, even while a server runs. The copy is a home folder",
    "turnloom backup backups/monday",
    "turnloom serve --home backups/monday",
  );
  return withJson(backup).action(run);
}

async function run(folder: string, flags: HomeFlags & ReportFlags): Promise<void> {
  const [{ withExistingStore }, { backUp }] = await Promise.all([
    import("../../store/with-store.ts"),
    import("../../store/backup.ts"),
  ]);
  const backup = await withExistingStore(flags.home, (store) => backUp(store, folder));
  report(flags, backup, describe);
  if (backup.missing.length > 0) process.exitCode = 1;
}

function describe({ folder, traces, feedback, versions, bytes, missing }: Backup): string {
  const megabytes = (bytes / 1e6).toFixed(1);
  return [
    `Copied ${traces} traces, ${feedback} pieces of feedback and ${versions} versions (${megabytes} MB) to ${folder}.`,
    ...missing.map((path) => `The home folder lacks ${path}, and so does the backup.`),
  ].join("\n");
}
