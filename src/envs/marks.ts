// What scorers give, and how it goes onto an episode and its traces and comes off again.
import { inspect } from "node:util";
import {
  attemptsAt,
  type EpisodeRecord,
  listTasks,
  type Run,
  type Scores,
  saveEpisode,
  saveRun,
} from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { loadHead, saveInfo } from "../store/traces.ts";
import type { TraceInfo } from "../trace/trace.ts";
import type { Score } from "./episode.ts";
import type { Played } from "./play.ts";
import type { Session } from "./session.ts";

/** What one scorer gave one episode. */
export interface Mark {
  kind: "reward" | "groupReward" | "metric" | "accuracy";
  name: string;
  weight: number;
  score: number;
  feedback?: string;
  replies?: Record<string, number>;
}

export function readScore(given: Score, kind: Mark["kind"]): Pick<Mark, "score" | "feedback" | "replies"> {
  const { score, feedback, replies } = typeof given === "object" && given !== null ? given : { score: given };
  const numbers = [typeof score === "boolean" ? Number(score) : score, ...Object.values(replies ?? {})];
  if (!numbers.every(Number.isFinite)) throw new Error(`it gave ${inspect(given)}, not a finite number or a boolean.`);
  if (kind === "accuracy" && (numbers[0]! < 0 || numbers[0]! > 1)) throw new Error(`${score} is not from 0 to 1.`);
  return { score: numbers[0]!, feedback, replies };
}

export function writeMarks({ roles }: Session, { record, traces }: Played, marks: Mark[]): void {
  const scores = scoresOf(marks);
  record.scores = scores;
  for (const [agent, { info, calls }] of Object.entries(traces)) {
    if (roles.get(agent)?.trained === false) continue;
    info.metrics = { ...info.metrics, ...scores.metrics, accuracy: scores.accuracy ?? null };
    info.rewards ??= {};
    for (const { kind, name, weight, score, replies = {} } of marks) {
      if (kind === "reward" || kind === "groupReward") info.rewards[name] = { score, weight };
      // With no weight, the score of a single reply adds nothing to the trace's sum.
      for (const { id } of calls.filter(({ id }) => id in replies)) {
        info.rewards[`${name}:${id}`] = { score: replies[id]!, weight: 0, call: id };
      }
    }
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

/** Undoes `writeMarks`. Rewards that reached a trace some other way, as over HTTP, stay. */
export function clearScores(record: EpisodeRecord, infos: TraceInfo[]): void {
  if (!record.scores) return;
  const names = Object.keys({ ...record.scores.rewards, ...record.scores.metrics, accuracy: 0 });
  record.scores = undefined;
  for (const { rewards = {}, metrics = {} } of infos) {
    for (const name of names) delete metrics[name];
    for (const [key, { call }] of Object.entries(rewards)) {
      if (names.some((name) => key === (call ? `${name}:${call}` : name))) delete rewards[key];
    }
  }
}

/** Sends all of a run's episodes back to wait for scores. In one commit, so that old and new scores never mix. */
export function clearRunScores(store: Store, run: Run): Promise<void> {
  return store.commit(() => {
    saveRun(store, run);
    for (const task of listTasks(store, run.id)) {
      for (const record of attemptsAt(store, task).filter(({ scores }) => scores)) {
        const infos = Object.values(record.traces).flatMap((id) => loadHead(store, id)?.info ?? []);
        clearScores(record, infos);
        saveEpisode(store, task, record);
        for (const info of infos) saveInfo(store, info);
      }
    }
  });
}
