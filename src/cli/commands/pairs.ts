import { statSync } from "node:fs";
import type { Command } from "commander";
import type { PairsReport } from "../../datasets/pairs/write-pairs.ts";
import { messageOf, UsageError } from "../../trace/errors.ts";
import { command, type HomeFlags, type ReportFlags, report, wholeNumber, withJson } from "../options.ts";
import { byName } from "../text.ts";

interface PairsFlags extends HomeFlags, ReportFlags {
  out?: string;
  hf: boolean;
  seed: number;
  samePrompt?: boolean;
  localReward?: string;
  rollouts?: string;
  output_dir?: string;
  no_hf?: boolean;
}

export function pairsCommand(): Command {
  const made = command(
    "pairs [file-or-run]",
    "Make preference pairs from a rollouts file or a run",
    "turnloom pairs rollouts.jsonl --out pairs",
  )
    .option("--out <dir>", "the folder to write to")
    .option("--no-hf", "write JSON Lines only, and no Hugging Face folders")
    .option("--same-prompt", "leave out a file's pairs whose two sides answered different prompts")
    .option("--local-reward <name>", "the reward or metric of a run that ranks its independent sets")
    .option("--seed <n>", "decides which questions go to the test split", wholeNumber(0), 42)
    .option("--rollouts <file>", "another way to name the file")
    .option("--output_dir <dir>", "the same as --out")
    .option("--no_hf", "the same as --no-hf");
  return withJson(made).action(makePairs);
}

async function makePairs(named: string | undefined, flags: PairsFlags, running: Command): Promise<void> {
  const isTyped = (name: string): boolean => running.getOptionValueSource(name) === "cli";
  if (named !== undefined && isTyped("rollouts")) throw new UsageError("Name one file or run, not also --rollouts.");
  if (isTyped("out") && isTyped("output_dir")) throw new UsageError("Give --out or --output_dir, not both.");
  const input = named ?? flags.rollouts;
  const out = isTyped("out") ? flags.out : (flags.output_dir ?? flags.out);
  if (input === undefined) throw new UsageError("Name a rollouts file or a run.");
  if (out === undefined) throw new UsageError("Name the folder to write to with --out.");

  const options = { out, hf: flags.hf && !flags.no_hf, seed: flags.seed };
  const { writePairs } = await import("../../datasets/pairs/write-pairs.ts");
  // A folder may have a run's name, as when an earlier --out was named after it.
  if (statSync(input, { throwIfNoEntry: false })?.isDirectory() === false) {
    if (isTyped("localReward")) throw new UsageError("--local-reward is for a run. A file has its own labels.");
    const { fileSource } = await import("../../datasets/pairs/file-source.ts");
    return report(flags, await writePairs(fileSource(input, flags.samePrompt ?? false), options), describe);
  }

  const [{ withExistingStore }, { assertRun }, { runSource }] = await Promise.all([
    import("../../store/with-store.ts"),
    import("../../datasets/pairs/run-pairs.ts"),
    import("../../datasets/pairs/run-source.ts"),
  ]);
  await withExistingStore(flags.home, (store) => assertRun(store, input)).catch((error) => {
    throw error instanceof UsageError ? new UsageError(`There is no file ${input}. ${messageOf(error)}`) : error;
  });
  const result = await withExistingStore(flags.home, (store) =>
    writePairs(runSource(store, input, flags.localReward), options),
  );
  report(flags, result, describe);
}

function describe({ out, questions, trajectories, mixed, sets, absent, leftFolders }: PairsReport): string {
  const entries = Object.entries(sets);
  const percent = ((100 * mixed) / Math.max(1, questions)).toFixed(1);
  const width = Math.max(...entries.map(([name]) => name.length));
  const line = (name: string, cells: (string | number)[], last: string): string =>
    `${name.padEnd(width)}${cells.map((cell) => String(cell).padStart(11)).join("")}  ${last}`.trimEnd();
  const lines = [
    `Questions: ${questions}. Trajectories: ${trajectories}. Questions with mixed outcomes: ${mixed} (${percent}%).`,
    "",
    line("Set", ["Pairs", "Borrowed", "train_dpo", "test_dpo"], "Skipped"),
    ...entries.map(([name, set]) =>
      line(name, [set.pairs, set.borrowed, set.train_dpo ?? "-", set.test_dpo ?? "-"], byName(set.skipped)),
    ),
    "",
    ...Object.entries(absent).map(([name, why]) => `There is no ${name}: ${why}.`),
  ];
  if (entries.some(([, { borrowed }]) => borrowed > 0)) {
    lines.push(
      "A borrowed pair files a loser under the winner's prompt, which it never saw. --same-prompt leaves those out.",
    );
  }
  if (leftFolders.length > 0) lines.push(`Left as they were, with earlier pairs: ${leftFolders.join(", ")}.`);
  return [...lines, `Written to ${out}.`].join("\n");
}
