import type { Command } from "commander";
import type { Comparison } from "../../envs/compare.ts";
import { command, type HomeFlags, numberBetween, type ReportFlags, report, withJson } from "../options.ts";

interface CompareFlags extends HomeFlags, ReportFlags {
  metric: string;
  margin: number;
}

const UNPAIRED: Record<keyof Comparison["unpaired"], string> = {
  onlyInBaseline: "only in the baseline",
  onlyInCandidate: "only in the candidate",
  changed: "with the same id but other content",
  unscored: "with no score in one run",
};

export function compareCommand(): Command {
  const comparison = command(
    "compare <baseline> <candidate>",
    "Pair two runs task by task: is the candidate better, no worse, worse or undecided?",
    "turnloom compare sql-1f3a9c20 sql-7be04d11 --metric accuracy --margin 0.02",
  )
    .option("--metric <name>", "any mean in a run's summary; higher is better", "reward")
    .option("--margin <n>", "a loss up to this size counts as no worse", numberBetween(0, Infinity), 0);
  return withJson(comparison).action(runCompare);
}

async function runCompare(baseline: string, candidate: string, flags: CompareFlags): Promise<void> {
  const [{ compare }, { withInterval }] = await Promise.all([
    import("../../envs/compare.ts"),
    import("../eval-report.ts"),
  ]);

  function describe(result: Comparison): string {
    const { verdict, metric, difference, interval, tasks, clusters, wins, losses, unpaired } = result;
    const left = Object.entries(UNPAIRED).flatMap(([key, why]) => {
      const count = unpaired[key as keyof typeof UNPAIRED];
      return count ? [`  Left out: ${count} ${why}.`] : [];
    });
    return [
      `${verdict}: ${metric} went from ${result.baseline.toFixed(3)} to ${result.candidate.toFixed(3)}`,
      `  Difference ${withInterval({ mean: difference, interval })}, ${interval ? "at 95%" : "with no interval from one cluster"}.`,
      `  ${tasks} paired tasks in ${clusters} clusters: ${wins} up, ${losses} down, ${tasks - wins - losses} level.`,
      ...left,
      ...result.changes.map((change) => `  Changed: ${change}.`),
    ].join("\n");
  }

  report(flags, await compare(baseline, candidate, flags), describe);
}
