// Evals and trainings: their list, their totals, and their tasks by rollouts.
import { type Summary, summarize } from "../../../envs/summary.ts";
import type { TeachResult } from "../../../learn/teach/teach.ts";
import {
  attemptsAt,
  countTasks,
  type EpisodeRecord,
  findRun,
  findTask,
  lastAttempts,
  listRuns,
  type Run,
  type RunTask,
} from "../../../store/runs.ts";
import { isOwnRun } from "../../../store/selection.ts";
import type { Store } from "../../../store/store.ts";
import { findTraining, listSteps, listTrainings, type Training, type TrainingStep } from "../../../store/trainings.ts";
import { listTrials, type Trial } from "../../../store/trials.ts";
import { CallError } from "../../../trace/errors.ts";
import { excerpt } from "./excerpt.ts";

const EVALS_IN_PAGE = 25;
const TASKS_IN_PAGE = 50;
const LATEST_LESSONS = 50;

export type EvalRow = Run & Pick<Summary, "tasks" | "episodes" | "errors" | "unfinished" | "accuracy" | "reward">;

/** A run of the preference harness has no `taught`. */
export type LessonRow = Omit<Trial, "result"> & {
  taught?: Pick<TeachResult, "adapter" | "version" | "before" | "after">;
};

export interface RunList {
  lessons: LessonRow[];
  trainings: Training[];
  /** Without those that trainings made, which their own pages lead to. */
  evals: EvalRow[];
  nextEval: number | null;
  /** Every eval, to compare. */
  choices: Run[];
}

export interface RunDetail {
  /** Absent for a training that played no episodes. */
  run?: Run;
  summary?: Summary;
  training?: Training;
  steps: TrainingStep[];
}

export interface GridCell extends Pick<EpisodeRecord, "rollout" | "error" | "stopReason"> {
  reward?: number;
  accuracy?: number;
  answer: string;
  trace?: string;
}

export interface Grid {
  rollouts: number;
  total: number;
  next: number | null;
  rows: { id: string; label: string; cells: GridCell[] }[];
}

export function runs(store: Store, offset: number): RunList {
  const trainings = listTrainings(store);
  const played = new Set(trainings.map(({ id }) => id));

  const choices = listRuns(store).filter(({ id }) => !played.has(id));
  const listed = choices.filter(({ config }) => config.training === undefined);
  const end = offset + EVALS_IN_PAGE;
  const evals = listed.slice(offset, end).map((run) => {
    const { tasks, episodes, errors, unfinished, accuracy, reward } = summarize(store, run.id);
    return { ...run, tasks, episodes, errors, unfinished, accuracy, reward };
  });
  const lessons = listTrials(store, { limit: LATEST_LESSONS }).map(lessonRow);
  return { lessons, trainings, evals, nextEval: end < listed.length ? end : null, choices };
}

function lessonRow({ result, ...trial }: Trial): LessonRow {
  if (trial.kind !== "lesson") return trial;
  const { adapter, version, before, after } = result as TeachResult;
  return { ...trial, taught: { adapter, version, before, after } };
}

export function run(store: Store, id: string): RunDetail {
  const training = findTraining(store, id);
  const played = isOwnRun(store, id) && { run: findRun(store, id), summary: summarize(store, id) };
  if (!training && !played) throw new CallError("not_found", `There is no run "${id}".`);
  return { ...played, training, steps: listSteps(store, id) };
}

/** With `step`, only the tasks that a training played at that step. */
export function grid(store: Store, id: string, { step, offset }: { step?: number; offset: number }): Grid {
  const { rollouts } = findRun(store, id);
  const ids = step === undefined ? undefined : (listSteps(store, id).find((at) => at.step === step)?.tasks ?? []);
  const end = offset + TASKS_IN_PAGE;
  const tasks: RunTask[] = ids
    ? ids.slice(offset, end).flatMap((task) => findTask(store, id, task) ?? [])
    : store.sql("SELECT * FROM run_tasks WHERE run = ? ORDER BY seq LIMIT ? OFFSET ?").all(id, TASKS_IN_PAGE, offset);
  const total = ids?.length ?? countTasks(store, id);
  const rows = tasks.map((task) => ({ id: task.id, label: labelOf(task), cells: cellsOf(store, task) }));
  return { rollouts, total, next: end < total ? end : null, rows };
}

export function cellsOf(store: Store, task: RunTask): GridCell[] {
  return lastAttempts(attemptsAt(store, task)).map(({ rollout, error, stopReason, scores, answer, traces }) => {
    const [trace] = Object.values(traces);
    return {
      rollout,
      error,
      stopReason,
      reward: scores?.reward,
      accuracy: scores?.accuracy,
      answer: excerpt(answer),
      trace,
    };
  });
}

/** A task is whatever its environment says, so this is a guess at the part that a person would know it by. */
export function labelOf({ data }: RunTask): string {
  const task = JSON.parse(data);
  const asked = [task, task?.question, task?.prompt, task?.problem, task?.input];
  return excerpt(asked.find((text) => typeof text === "string") ?? data);
}
