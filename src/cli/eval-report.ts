// An eval in words, while it runs and once it has ended.
import type { Progress } from "../envs/evaluate.ts";
import type { Estimate } from "../envs/statistics.ts";
import { meanTimes, type Summary } from "../envs/summary.ts";
import type { Tally } from "../envs/tally.ts";
import type { PhaseTimes, Spend } from "../store/runs.ts";
import { count, counts, duration, oneLine, plural, type Row, table } from "./text.ts";

const BAR_WIDTH = 24;

function tokens({ promptTokens, cachedTokens, completionTokens, reasoningTokens, cost }: Spend): string {
  const used = `${count(promptTokens)} in (${count(cachedTokens)} cached), ${count(completionTokens)} out (${count(reasoningTokens)} reasoning)`;
  return `${used}, ${cost === null ? "cost unknown" : `$${cost.toFixed(4)}`}`;
}

function totalRows(tally: Omit<Tally, "rewardSum" | "ms">, ms: PhaseTimes): Row[] {
  const { errors, errorsByBlame, failures, retried, stopped, usage, judgeUsage } = tally;
  const rows: Row[] = [["errors", errors ? `${count(errors)} (${counts(errorsByBlame)}), left out of the means` : "0"]];
  for (const failure of failures)
    rows.push(["", `${failure.count} × ${failure.blame}: ${oneLine(failure.message, 400)}`]);
  if (retried) rows.push(["retried", count(retried)]);
  if (Object.keys(stopped).length > 0) rows.push(["cut short", counts(stopped)]);
  if (usage.promptTokens || usage.cost !== 0) rows.push(["tokens", tokens(usage)]);
  if (judgeUsage.promptTokens || judgeUsage.cost !== 0) rows.push(["judge", tokens(judgeUsage)]);
  const generation = `${duration(ms.model + ms.harness)} (model ${duration(ms.model)}, harness ${duration(ms.harness)})`;
  if (tally.scored)
    rows.push(["episode", `set-up ${duration(ms.setup)}, generation ${generation}, scoring ${duration(ms.scoring)}`]);
  return rows;
}

/** `perSecond` is the rate of episodes, where it is known. */
export function progressLine({ run, total, tally }: Progress, perSecond: number): string {
  const done = tally.scored + tally.errors;
  const filled = total ? Math.floor((BAR_WIDTH * done) / total) : BAR_WIDTH;
  const line = `${run} ${"█".repeat(filled)}${"░".repeat(BAR_WIDTH - filled)} ${count(done)}/${count(total)}`;
  return perSecond > 0 ? `${line}, ${duration((1000 * (total - done)) / perSecond)} left` : line;
}

export function describeProgress({ tally }: Progress): string {
  const reward = tally.scored ? (tally.rewardSum / tally.scored).toFixed(3) : "none yet";
  return table([["reward", reward], ...totalRows(tally, meanTimes(tally))]);
}

export function withInterval({ mean, interval }: Estimate): string {
  return `${mean.toFixed(3)}${interval ? `  [${interval[0].toFixed(3)}, ${interval[1].toFixed(3)}]` : ""}`;
}

export function describeSummary(summary: Summary): string {
  const { run, tasks, episodes, unfinished, skipped, estimates, clusters } = summary;
  const rows = Object.entries(estimates).map(([name, value]): Row => [name, withInterval(value)]);
  if (clusters > 1) rows.push(["", `Intervals are 95%, over ${count(clusters)} independent tasks or clusters.`]);
  if (unfinished) rows.push(["unfinished", count(unfinished)]);
  if (Object.keys(skipped).length > 0) rows.push(["skipped", counts(skipped)]);
  return `${run}: ${plural(episodes, "episode")} on ${plural(tasks, "task")}\n${table([...rows, ...totalRows(summary, summary.ms)])}`;
}
