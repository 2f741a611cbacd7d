// What an eval knows of an episode beyond its traces, in verifiers' fields.
import { RawJson } from "../../dialects/json-text.ts";
import type { Fields } from "../../dialects/settings.ts";
import { attemptsAt, type EpisodeRecord, findRun, findTask, type Run, type RunTask } from "../../store/runs.ts";
import { isOwnRun } from "../../store/selection.ts";
import type { Store } from "../../store/store.ts";
import type { Trace, TraceInfo } from "../../trace/trace.ts";
import { agentSpan, type WrittenTrace } from "./write.ts";

export interface Attempt {
  run: Run;
  task: RunTask;
  id: string;
  /** Absent while the episode runs, and after a process was killed. */
  record: EpisodeRecord | undefined;
}

const ERROR_TYPES = { provider: "ProviderError", agent: "HarnessError", tool: "ToolsetError", scorer: "TaskError" };

/** Undefined unless one of this store's own runs has the task. */
export function findAttempt(store: Store, labels: Pick<TraceInfo, "run" | "task" | "episode">): Attempt | undefined {
  const { run, episode: id } = labels;
  if (run === undefined || labels.task === undefined || id === undefined || !isOwnRun(store, run)) return undefined;
  const task = findTask(store, run, labels.task);
  return task && { run: findRun(store, run), task, id, record: attemptsAt(store, task).find((one) => one.id === id) };
}

export function attemptHead(attempt: Attempt): Fields {
  const { run, task, id, record } = attempt;
  return {
    id,
    env: { id: run.env },
    group: { id: `${run.id}/${task.id}` },
    run: { type: "eval", id: run.id },
    ...standingOf(attempt),
    turnloom: { ...record, cluster: task.cluster, config: run.config },
  };
}

function standingOf({ run, task, record }: Attempt): Fields {
  const error = record?.error;
  return {
    // One level down, since verifiers gives its own types to `id`, `prompt`, `timeout` and more.
    task: { type: run.env, key: task.id, data: { id: task.id, fields: new RawJson(task.data) } },
    ok: record !== undefined && !error,
    errors: error ? [{ type: ERROR_TYPES[error.blame], message: error.message, status_code: error.status }] : [],
  };
}

export function withAttempt(written: WrittenTrace, trace: Trace, attempt: Attempt): WrittenTrace {
  const { record } = attempt;
  const { task, ...standing } = standingOf(attempt);
  if (record && !Object.values(record.traces).includes(trace.info.id)) return { ...written, task };
  // Only the lengths of setup and scoring are recorded, so they are placed right around the agent's time.
  const agent = agentSpan(trace);
  const setup = { start: agent.start - (record?.ms.setup ?? 0) / 1000, end: agent.start };
  const scoring = { start: agent.end, end: agent.end + (record?.ms.scoring ?? 0) / 1000 };
  return {
    ...written,
    task,
    ...standing,
    // Scoring passes over an agent that is not trained.
    ...(record?.scores && !trace.info.rewards && { agent: { ...(written.agent as Fields), trainable: false } }),
    info: record && { answer: record.answer, feedback: record.scores?.feedback },
    timing: { start: setup.start, setup, agent, scoring },
  };
}
