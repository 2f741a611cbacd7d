import { type Command, InvalidArgumentError, Option } from "commander";
import type { EvaluateOptions } from "../../envs/evaluate.ts";
import type { Prices } from "../../envs/spend.ts";
import type { Summary } from "../../envs/summary.ts";
import { UsageError } from "../../trace/errors.ts";
import { type EnvFlags, envOptionsOf, exitSoon, interruption, withEnvFlags } from "../env-flags.ts";
import {
  command,
  type HomeFlags,
  type LimitFlags,
  limitsOf,
  type ModelFlags,
  modelChoice,
  numberBetween,
  overridesOf,
  type ReportFlags,
  report,
  type SamplingFlags,
  wholeNumber,
  withJson,
  withLimitFlags,
  withModelFlags,
  withSamplingFlags,
} from "../options.ts";

type RunFlags = "policy" | "split" | "limit" | "shard" | "rollouts" | "concurrency" | "timeout" | "retries";

interface EvalFlags
  extends HomeFlags,
    ReportFlags,
    ModelFlags,
    SamplingFlags,
    LimitFlags,
    EnvFlags,
    Pick<EvaluateOptions, RunFlags | "prices" | "resume" | "rescore" | "export"> {
  seed?: number;
  show?: string;
}

export function evalCommand(): Command {
  const evaluation = command(
    "eval [env]",
    "Roll an environment out and score it; env is a file, sql or sql-pipeline",
    "turnloom eval ./my-env.ts --rollouts 4",
    "turnloom eval sql --policy gold --limit 50",
  )
    .addOption(new Option("--policy <name>", "gold plays the ideal turns, with no model").choices(["model", "gold"]))
    .addOption(new Option("--split <name>", "which tasks to take").choices(["train", "validation", "test", "all"]))
    .option("--limit <n>", "take only the first tasks", wholeNumber(1))
    .option("--shard <i/n>", "take one of n disjoint parts of the tasks, from 1/n to n/n")
    .option("--rollouts <n>", "episodes for each task (default: 1)", wholeNumber(1))
    .option("--concurrency <n>", "episodes at once (default: 16)", wholeNumber(1))
    .option("--seed <n>", "seeds each call that is made in process", wholeNumber(0))
    .option("--prices <in,cached,out>", "dollars for a million tokens of each kind, such as 2,0.5,8", prices)
    .option("--resume [run]", "finish a run, by default the latest with these flags")
    .option("--rescore [run]", "score a run again with no new rollouts, by default the latest")
    .option("--export <file>", "write a JSON line for each task afterwards")
    .option("--show <runs>", "only print the summary of a stored run, or of shards joined by commas");
  return withJson(withLimitFlags(withSamplingFlags(withModelFlags(withEnvFlags(evaluation))))).action(runEval);
}

function prices(text: string): Prices {
  const parts = text.split(",");
  if (parts.length !== 3) throw new InvalidArgumentError("Give three prices, for input, cached input and output.");
  const [input, cached, output] = parts.map(numberBetween(0, Infinity)) as [number, number, number];
  return { input, cached, output };
}

async function runEval(reference: string | undefined, flags: EvalFlags): Promise<void> {
  const { describeSummary } = await import("../eval-report.ts");
  if (flags.show) return report(flags, await storedSummary(flags.home, flags.show), describeSummary);
  if (!reference) throw new UsageError("Name an environment: a file, sql or sql-pipeline. turnloom init writes one.");

  const summary = await evaluateInView(reference, flags);
  report(flags, summary, describeSummary);
  if (summary.errors + summary.unfinished > 0) {
    console.error(`To try the failed and unfinished episodes, run this again with --resume ${summary.run}`);
    process.exitCode = 1;
  }
  exitSoon();
}

async function evaluateInView(reference: string, flags: EvalFlags): Promise<Summary> {
  const [{ evaluate }, { loadEnv }, { evalView }] = await Promise.all([
    import("../../envs/evaluate.ts"),
    import("../load-env.ts"),
    import("../eval-view.ts"),
  ]);
  const view = evalView(flags);
  const { signal, arm } = interruption();
  try {
    return await evaluate(await loadEnv(reference), {
      ...flags,
      ...modelChoice(flags),
      set: envOptionsOf(flags),
      settings: { ...overridesOf(flags), seed: flags.seed },
      limits: limitsOf(flags),
      signal,
      onProgress(progress) {
        arm();
        view.update(progress);
      },
    });
  } finally {
    view.stop();
  }
}

async function storedSummary(home: string, runs: string): Promise<Summary> {
  const [{ withExistingStore }, { summarize }] = await Promise.all([
    import("../../store/with-store.ts"),
    import("../../envs/summary.ts"),
  ]);
  return withExistingStore(home, (store) => summarize(store, runs));
}
