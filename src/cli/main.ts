#!/usr/bin/env node
// Whatever is imported here delays `--help`. A command loads what does its work when it runs.
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { CallError, messageOf, UsageError } from "../trace/errors.ts";
import { adaptersCommand } from "./commands/adapters.ts";
import { backupCommand } from "./commands/backup.ts";
import { checkCommand } from "./commands/check.ts";
import { compareCommand } from "./commands/compare.ts";
import { evalCommand } from "./commands/eval.ts";
import { exportCommand } from "./commands/export.ts";
import { forgetCommand } from "./commands/forget.ts";
import { importCommand } from "./commands/import.ts";
import { initCommand } from "./commands/init.ts";
import { keysCommand } from "./commands/keys.ts";
import { pairsCommand } from "./commands/pairs.ts";
import { pruneCommand } from "./commands/prune.ts";
import { runCommand } from "./commands/run.ts";
import { serveCommand } from "./commands/serve.ts";
import { teachCommand } from "./commands/teach.ts";
import { trainCommand } from "./commands/train.ts";

const { version, description } = createRequire(import.meta.url)("../../package.json");

const program = new Command("turnloom")
  .description(description)
  .version(version)
  .exitOverride()
  .enablePositionalOptions()
  .addHelpText(
    "after",
    "\nExample:\n  turnloom serve\n\nAny flag can also come from turnloom.toml in the current folder.",
  )
  .hook("preAction", async (root, running) => (await import("./config-file.ts")).applyConfigFile(root, running));

for (const command of [
  serveCommand(),
  runCommand(),
  teachCommand(),
  evalCommand(),
  trainCommand(),
  compareCommand(),
  adaptersCommand(),
  forgetCommand(),
  keysCommand(),
  backupCommand(),
  pruneCommand(),
  initCommand(),
  pairsCommand(),
  checkCommand(),
  exportCommand(),
  importCommand(),
])
  program.addCommand(command.exitOverride());

// A reader such as `head` may leave before the output ends.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

try {
  await program.parseAsync();
} catch (error) {
  // Commander has printed its own message.
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : 2);
  console.error(`turnloom: ${messageOf(error)}`);
  if (process.env.TURNLOOM_DEBUG) console.error(error);
  process.exit(error instanceof UsageError || (error instanceof CallError && error.kind === "invalid_request") ? 2 : 1);
}
