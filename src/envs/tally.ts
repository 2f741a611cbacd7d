// Running totals of episodes, for the live view and the summary alike.
import type { Blame, EpisodeRecord, PhaseTimes, Spend } from "../store/runs.ts";
import { countInto } from "../trace/counts.ts";
import { totalSpend } from "./spend.ts";

const MOST_MESSAGES = 5;

export interface Tally {
  /** Episodes with a score. Only these are in any mean. */
  scored: number;
  rewardSum: number;
  errors: number;
  errorsByBlame: Partial<Record<Blame, number>>;
  /** The first few distinct errors. */
  failures: { blame: Blame; message: string; count: number }[];
  /** Failed attempts that another took the place of. */
  retried: number;
  /** Scored episodes that a limit cut short, by limit. */
  stopped: Record<string, number>;
  /** Of every attempt, failed ones included. */
  usage: Spend;
  judgeUsage: Spend;
  /** Summed over scored episodes. */
  ms: PhaseTimes;
}

export function newTally(): Tally {
  return {
    scored: 0,
    rewardSum: 0,
    errors: 0,
    errorsByBlame: {},
    failures: [],
    retried: 0,
    stopped: {},
    usage: totalSpend([]),
    judgeUsage: totalSpend([]),
    ms: { setup: 0, model: 0, harness: 0, scoring: 0 },
  };
}

/** `final` is false for an attempt that another followed. */
export function addEpisode(tally: Tally, episode: EpisodeRecord, final: boolean): void {
  const { scores, error, stopReason, judgeUsage } = episode;
  tally.usage = totalSpend([tally.usage, episode.usage]);
  if (judgeUsage) tally.judgeUsage = totalSpend([tally.judgeUsage, judgeUsage]);
  if (!final) tally.retried++;
  else if (error) {
    const { blame, message } = error;
    tally.errors++;
    countInto(tally.errorsByBlame, blame);
    const known = tally.failures.find((failure) => failure.blame === blame && failure.message === message);
    if (known) known.count++;
    else if (tally.failures.length < MOST_MESSAGES) tally.failures.push({ blame, message, count: 1 });
  } else if (scores) {
    tally.scored++;
    tally.rewardSum += scores.reward;
    if (stopReason) countInto(tally.stopped, stopReason);
    for (const phase of ["setup", "model", "harness", "scoring"] as const) tally.ms[phase] += episode.ms[phase];
  }
}
