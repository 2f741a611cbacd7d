// An environment's tasks with their ids and splits, which depend on each task alone and never on its neighbours.
import { createHash } from "node:crypto";
import { addTask, deleteTasks, findTask, type RunTask } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { UsageError } from "../trace/errors.ts";
import { assertJson, isRecord } from "./checks.ts";
import { describeError } from "./describe-error.ts";
import { type Env, SPLITS, type Split, type TaskRequest } from "./env.ts";

type NamedTask = Omit<RunTask, "seq">;

export interface TaskSelection {
  split: Split | undefined;
  limit: number | undefined;
  /** `index` counts from 1. */
  shard: { index: number; count: number } | undefined;
}

const DEFAULT_SHARES = { validation: 0.1, test: 0.2 };
/** Stops an endless generator from filling the disk. */
const MOST_TASKS_WITHOUT_LIMIT = 1_000_000;
const PLENTY_HELD_OUT = 20_000;

/** A number from 0 up to 1 that depends on nothing but `key`. */
export function draw(key: string): number {
  return createHash("sha256").update(key).digest().readUIntBE(0, 6) / 2 ** 48;
}

function withSortedKeys(_key: string, value: unknown): unknown {
  return isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}

/** The same for equal tasks, in whatever order their keys were written. */
export function contentHash(task: unknown): string {
  return createHash("sha256").update(JSON.stringify(task, withSortedKeys)).digest("hex").slice(0, 16);
}

function named(env: Env, task: unknown): NamedTask {
  assertJson(task, "task");
  const ownId = env.taskId ? required(env.taskId(task), "taskId") : isRecord(task) ? task.id : undefined;
  const id = typeof ownId === "string" || typeof ownId === "number" ? String(ownId) : contentHash(task);
  return { id, cluster: env.cluster ? required(env.cluster(task), "cluster") : id, data: JSON.stringify(task) };
}

function required(key: unknown, source: string): string {
  if (typeof key === "string" || typeof key === "number") return String(key);
  throw new Error(`${source}() gave ${JSON.stringify(key)}, not a string.`);
}

function splitOf({ split = DEFAULT_SHARES }: Env, task: unknown, cluster: string): Split {
  if (typeof split === "function") {
    const given = split(task);
    if (SPLITS.includes(given)) return given;
    throw new Error(`split() gave ${JSON.stringify(given)}, not one of ${SPLITS.join(", ")}.`);
  }
  const drawn = draw(`split ${cluster}`);
  return drawn < split.test ? "test" : drawn < split.test + split.validation ? "validation" : "train";
}

/** The split that an environment gives a stored task, by its own clusters and not by those of the task's run. */
export function splitOfTask(env: Env, { data }: NamedTask): Split {
  const task: unknown = JSON.parse(data);
  return splitOf(env, task, named(env, task).cluster);
}

export async function* readTasks(env: Env, request: TaskRequest): AsyncGenerator<NamedTask> {
  let number = 1;
  try {
    for await (const task of typeof env.tasks === "function" ? await env.tasks(request) : env.tasks) {
      const entry = named(env, task);
      if (!request.split || splitOf(env, task, entry.cluster) === request.split) yield entry;
      number++;
    }
  } catch (error) {
    if (error instanceof UsageError) throw error;
    throw new UsageError(`Cannot read task ${number} of "${env.name}": ${describeError(error)}`, { cause: error });
  }
}

/**
 * Copies a run's tasks to the store before any is rolled out, so a bad row costs no model call, and a resumed run has
 * the very same tasks. Gives the counts of those left out.
 */
export async function planTasks(
  store: Store,
  run: string,
  env: Env,
  { split, limit, shard }: TaskSelection,
  signal: AbortSignal | undefined,
): Promise<Record<string, number>> {
  const skipped = new Map<string, number>();
  const skip = (reason: string): void => void skipped.set(reason, (skipped.get(reason) ?? 0) + 1);
  const batch: NamedTask[] = [];
  let kept = 0;

  function writeBatch(): void {
    for (const task of batch.splice(0)) {
      if (addTask(store, run, task, 1 + Math.floor(draw(`shard ${task.id}`) * (shard?.count ?? 1)))) kept++;
      else if (findTask(store, run, task.id)!.data === task.data) skip("duplicate");
      else throw sharedId(env, task);
    }
  }

  try {
    let read = 0;
    for await (const task of readTasks(env, { split, skip })) {
      if (++read - (limit ?? 0) > MOST_TASKS_WITHOUT_LIMIT) throw endless(env);
      if (batch.push(task) === 1000 || kept + batch.length === limit) await store.commit(writeBatch);
      signal?.throwIfAborted();
      if (kept === limit) break;
    }
    await store.commit(writeBatch);
    if (kept === 0) {
      const reasons = [...skipped].map(([reason, count]) => ` Skipped ${count}: ${reason}.`).join("");
      throw new UsageError(`"${env.name}" has no tasks${split ? ` in the ${split} split` : ""}.${reasons}`);
    }
    if (shard) await store.commit(() => deleteTasks(store, run, shard.index));
    return Object.fromEntries(skipped);
  } catch (error) {
    await store.commit(() => deleteTasks(store, run));
    throw error;
  }
}

/**
 * Every split in memory, from one pass. With a `limit`, it keeps that many training tasks, and stops reading an
 * endless stream once it has plenty of the others too.
 */
export async function tasksBySplit(
  env: Env,
  limit: number | undefined,
  skip: TaskRequest["skip"],
): Promise<Record<Split, NamedTask[]>> {
  const splits: Record<Split, NamedTask[]> = { train: [], validation: [], test: [] };
  const seen = new Map<string, string>();
  let read = 0;
  for await (const task of readTasks(env, { split: undefined, skip })) {
    if (++read - (limit ?? 0) > MOST_TASKS_WITHOUT_LIMIT) {
      if (limit === undefined) throw endless(env);
      break;
    }
    const split = splitOfTask(env, task);
    if (split === "train" && splits.train.length === limit) continue;
    if (seen.get(task.id) === task.data) skip("duplicate");
    else if (seen.has(task.id)) throw sharedId(env, task);
    else splits[split].push(task);
    seen.set(task.id, task.data);
    if (splits.train.length === limit && splits.validation.length + splits.test.length >= PLENTY_HELD_OUT) break;
  }
  return splits;
}

function sharedId({ name }: Env, { id }: NamedTask): UsageError {
  return new UsageError(`Two different tasks of "${name}" have the id "${id}".`);
}

function endless({ name }: Env): UsageError {
  return new UsageError(`"${name}" has more than a million tasks. Say how many to take with --limit.`);
}
