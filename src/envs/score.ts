// Runs an environment's scorers.
import { inspect } from "node:util";
import type { Rollout } from "../gateway/rollout.ts";
import type { RunTask } from "../store/runs.ts";
import { CallError } from "../trace/errors.ts";
import { textOf } from "../trace/message.ts";
import { describeError } from "./describe-error.ts";
import type { Outcome } from "./episode.ts";
import { clearScores, type Mark, readScore, writeMarks } from "./marks.ts";
import { outcomeOf } from "./outcome.ts";
import type { Played } from "./play.ts";
import type { Session } from "./session.ts";
import { spendOf, totalSpend } from "./spend.ts";
import { withinTime } from "./time-limit.ts";
import { messagesOf } from "./turns.ts";

export interface Scoring {
  session: Session;
  run: string;
  task: RunTask;
}

/**
 * Scores one episode, or all of a task's where the environment has group rewards. Each gets either `scores` or an
 * `error`, and nothing is written to the store but the judge's trace.
 */
export async function scoreEpisodes(scoring: Scoring, episodes: readonly Played[]): Promise<void> {
  const { env, timeoutMs } = scoring.session;
  const startedAt = Date.now();
  const sheets = episodes.map((played) => {
    const judge = openJudge(scoring, played);
    played.record.error = undefined;
    clearScores(
      played.record,
      Object.values(played.traces).map(({ info }) => info),
    );
    const outcome = outcomeOf(scoring.task, played, { judge: judge.ask, scope: scoring.session });
    return { played, judge, outcome, marks: [] as Mark[] };
  });

  async function blamingScorer(affected: typeof sheets, name: string, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      const message = `${name}: ${describeError(error)}`;
      const status = error instanceof CallError ? error.status : undefined;
      for (const { played } of affected) played.record.error = { blame: "scorer", message, status };
    }
  }

  const own = [
    ...weighted("reward", env.rewards),
    ...weighted("metric", env.metrics),
    ...weighted("accuracy", env.accuracy && { accuracy: env.accuracy }),
  ];
  await Promise.all(
    sheets.map(async (sheet) => {
      for (const { scorer, ...label } of own) {
        await blamingScorer([sheet], label.name, async () => {
          sheet.marks.push({ ...label, ...readScore(await withinTime(scorer(sheet.outcome), timeoutMs), label.kind) });
        });
        if (sheet.played.record.error) return;
      }
    }),
  );
  for (const { scorer, ...label } of weighted("groupReward", env.groupRewards)) {
    const group = sheets.filter(({ played }) => !played.record.error);
    if (group.length === 0) break;
    await blamingScorer(group, label.name, async () => {
      const scores = await withinTime(scorer(group.map(({ outcome }) => outcome)), timeoutMs);
      if (scores?.length !== group.length) throw new Error(`it gave ${inspect(scores)} for ${group.length} episodes.`);
      for (const [at, { marks }] of group.entries()) marks.push({ ...label, ...readScore(scores[at]!, label.kind) });
    });
  }

  for (const { played, judge, marks } of sheets) {
    await judge.close();
    played.record.ms.scoring = Date.now() - startedAt;
    if (!played.record.error) writeMarks(scoring.session, played, marks);
  }
}

function weighted<Scorer extends (input: never) => unknown>(
  kind: Mark["kind"],
  scorers: Record<string, Scorer | { weight: number; score: Scorer }> = {},
): (Pick<Mark, "kind" | "name" | "weight"> & { scorer: Scorer })[] {
  return Object.entries(scorers).map(([name, given]) =>
    typeof given === "function"
      ? { kind, name, weight: 1, scorer: given }
      : { kind, name, weight: given.weight, scorer: given.score },
  );
}

function openJudge(
  { session, run, task }: Scoring,
  { record }: Played,
): { ask: Outcome["judge"]; close(): Promise<void> } {
  let opening: Promise<Rollout> | undefined;
  const info = { run, task: task.id, episode: record.id, agent: "judge" };
  return {
    async ask(prompt, settings) {
      opening ??= session.judge().then((weights) => session.gateway.openRollout({ ...weights, info }));
      const request = { messages: messagesOf(prompt), settings: { ...session.env.judge?.settings, ...settings } };
      return textOf((await (await opening).chat(request)).message);
    },
    async close() {
      // A judge that could not be opened has failed its scorer already.
      const trace = await (await opening?.catch(() => undefined))?.close();
      if (!trace) return;
      const spent = spendOf(trace.calls, (await session.judge()).prices);
      record.judgeUsage = record.judgeUsage ? totalSpend([record.judgeUsage, spent]) : spent;
    },
  };
}
