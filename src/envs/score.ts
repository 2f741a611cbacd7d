// Runs an environment's scorers, and writes their results onto an episode and its traces.
import { inspect } from "node:util";
import type { Rollout } from "../gateway/rollout.ts";
import type { RunTask, Scores } from "../store/runs.ts";
import { messageOf } from "../trace/errors.ts";
import { textOf } from "../trace/message.ts";
import { totalUsage } from "../trace/timing.ts";
import type { Reward } from "../trace/trace.ts";
import type { Outcome, Score } from "./episode.ts";
import { messagesOf } from "./live-agent.ts";
import { outcomeOf } from "./outcome.ts";
import type { Played } from "./play.ts";
import type { Session } from "./session.ts";
import { withinTime } from "./time-limit.ts";

/** What one scorer gave one episode. */
interface Mark {
  kind: "reward" | "groupReward" | "metric" | "accuracy";
  name: string;
  weight: number;
  score: number;
  feedback?: string;
  replies?: Record<string, number>;
}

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
    return { played, judge, outcome: outcomeOf(scoring.task, played, judge.ask), marks: [] as Mark[] };
  });

  async function blamingScorer(affected: typeof sheets, name: string, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      for (const { played } of affected)
        played.record.error = { blame: "scorer", message: `${name}: ${messageOf(error)}` };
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
    writeMarks(scoring.session, played, played.record.error ? undefined : marks);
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

function readScore(given: Score, kind: Mark["kind"]): Pick<Mark, "score" | "feedback" | "replies"> {
  const { score, feedback, replies } = typeof given === "object" && given !== null ? given : { score: given };
  const numbers = [typeof score === "boolean" ? Number(score) : score, ...Object.values(replies ?? {})];
  if (!numbers.every(Number.isFinite)) throw new Error(`it gave ${inspect(given)}, not a finite number or a boolean.`);
  if (kind === "accuracy" && (numbers[0]! < 0 || numbers[0]! > 1)) throw new Error(`${score} is not from 0 to 1.`);
  return { score: numbers[0]!, feedback, replies };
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
      if (trace) record.judgeUsage = totalUsage([{ usage: record.judgeUsage }, ...trace.calls]);
    },
  };
}

function writeMarks({ roles }: Session, { record, traces }: Played, marks: Mark[] | undefined): void {
  record.scores = marks && scoresOf(marks);
  for (const [agent, { info, calls }] of Object.entries(traces)) {
    if (roles.get(agent)?.trained === false) continue;
    const rewards: Record<string, Reward> = {};
    for (const { kind, name, weight, score, replies = {} } of marks ?? []) {
      if (kind === "reward" || kind === "groupReward") rewards[name] = { score, weight };
      // With no weight, the score of a single reply adds nothing to the trace's sum.
      for (const { id } of calls)
        if (id in replies) rewards[`${name}:${id}`] = { score: replies[id]!, weight: 0, call: id };
    }
    info.rewards = marks && rewards;
    info.metrics = record.scores && { ...record.scores.metrics, accuracy: record.scores.accuracy ?? null };
  }
}

function scoresOf(marks: Mark[]): Scores {
  const scores: Scores = { reward: 0, rewards: {}, metrics: {}, feedback: {} };
  const goals = marks.filter(({ kind, weight }) => kind === "reward" && weight > 0);
  if (goals.length > 0) scores.accuracy = Number(goals.every(({ score }) => score >= 1));
  for (const { kind, name, weight, score, feedback } of marks) {
    if (feedback) scores.feedback[name] = feedback;
    if (kind === "accuracy") scores.accuracy = score;
    else if (kind === "metric") scores.metrics[name] = score;
    else {
      scores.rewards[name] = score;
      scores.reward += weight * score;
    }
  }
  return scores;
}
