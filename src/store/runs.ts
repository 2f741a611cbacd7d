// Runs, their tasks and their episodes. Run the writers inside `store.commit`.
import { UsageError } from "../trace/errors.ts";
import type { Usage } from "../trace/exchange.ts";
import type { JsonObject, JsonText } from "../trace/json.ts";
import type { Store } from "./store.ts";

export interface Run {
  id: string;
  env: string;
  startedAt: number;
  rollouts: number;
  /** All that decides what its episodes mean, which a resumed run must repeat. It holds no key. */
  config: JsonObject;
  /** Tasks left out, by reason. */
  skipped: Record<string, number>;
}

export interface RunTask {
  seq: number;
  id: string;
  cluster: string;
  data: JsonText;
}

export type Blame = "provider" | "agent" | "tool" | "scorer";

export interface Scores {
  /** The weighted sum of `rewards`. */
  reward: number;
  accuracy?: number;
  rewards: Record<string, number>;
  metrics: Record<string, number>;
  /** By the scorer that gave it. */
  feedback: Record<string, string>;
}

/** Milliseconds. `model` and `harness` are the two parts of generation. */
export type PhaseTimes = Record<"setup" | "model" | "harness" | "scoring", number>;

export interface Spend extends Required<Omit<Usage, "cost">> {
  /** In US dollars. Null unless that of every call is known. */
  cost: number | null;
}

/** One attempt. With neither `scores` nor `error`, it has been rolled out and waits to be scored. */
export interface EpisodeRecord {
  id: string;
  rollout: number;
  attempt: number;
  answer: string;
  data: JsonObject;
  /** Trace ids, by agent. */
  traces: Record<string, string>;
  stopReason?: string;
  scores?: Scores;
  /** `status` is that of the call that failed. */
  error?: { blame: Blame; message: string; status?: number };
  usage: Spend;
  judgeUsage?: Spend;
  ms: PhaseTimes;
}

export function saveRun(store: Store, run: Run): void {
  store
    .sql("INSERT INTO runs (id, data) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET data = excluded.data")
    .run(run.id, JSON.stringify(run));
}

/** Newest first. */
export function listRuns(store: Store): Run[] {
  const rows: { data: string }[] = store.sql("SELECT data FROM runs ORDER BY seq DESC").all();
  return rows.map(({ data }) => JSON.parse(data));
}

export function findRun(store: Store, id: string): Run {
  const row = store.sql("SELECT data FROM runs WHERE id = ?").get(id);
  if (row) return JSON.parse(row.data);
  const latest = listRuns(store).slice(0, 5);
  const hint = latest.length ? `The latest are ${latest.map((run) => run.id).join(", ")}.` : "It has no runs.";
  throw new UsageError(`There is no run "${id}" in ${store.home}. ${hint}`);
}

/** False if the run has a task with this id already. */
export function addTask(store: Store, run: string, task: Omit<RunTask, "seq">, shard: number): boolean {
  const insert = store.sql("INSERT OR IGNORE INTO run_tasks (run, id, cluster, shard, data) VALUES (?, ?, ?, ?, ?)");
  return insert.run(run, task.id, task.cluster, shard, task.data).changes > 0;
}

export function findTask(store: Store, run: string, id: string): RunTask | undefined {
  return store.sql("SELECT seq, id, cluster, data FROM run_tasks WHERE run = ? AND id = ?").get(run, id);
}

/** Deletes the tasks of a run that has no episodes yet, but for those of one shard if it is given. */
export function deleteTasks(store: Store, run: string, keptShard?: number): void {
  store.sql("DELETE FROM run_tasks WHERE run = ? AND shard IS NOT ?").run(run, keptShard ?? null);
}

export function countTasks(store: Store, run: string): number {
  return store.sql("SELECT count(*) AS count FROM run_tasks WHERE run = ?").get(run).count;
}

/** In the order they were read, a page at a time, so that the caller can write in between. */
export function* listTasks(store: Store, run: string): Generator<RunTask> {
  const page = store.sql(
    "SELECT seq, id, cluster, data FROM run_tasks WHERE run = ? AND seq > ? ORDER BY seq LIMIT 64",
  );
  for (let rows: RunTask[] = page.all(run, 0); rows.length > 0; rows = page.all(run, rows.at(-1)!.seq)) yield* rows;
}

/** The tasks of some runs, such as the shards of one eval, with each cluster's together. Do not write in between. */
export function tasksByCluster(store: Store, runs: readonly Run[]): Iterable<Omit<RunTask, "data">> {
  return store
    .sql("SELECT seq, id, cluster FROM run_tasks WHERE run IN (SELECT value FROM json_each(?)) ORDER BY cluster, id")
    .iterate(JSON.stringify(runs.map(({ id }) => id)));
}

export function saveEpisode(store: Store, task: Pick<RunTask, "seq">, episode: EpisodeRecord): void {
  store
    .sql("INSERT INTO episodes VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET data = excluded.data")
    .run(task.seq, episode.rollout, episode.attempt, JSON.stringify(episode));
}

/** Every attempt at a task, by rollout and then oldest first. */
export function attemptsAt(store: Store, task: Pick<RunTask, "seq">): EpisodeRecord[] {
  const rows: { data: string }[] = store
    .sql("SELECT data FROM episodes WHERE task = ? ORDER BY rollout, attempt")
    .all(task.seq);
  return rows.map(({ data }) => JSON.parse(data));
}

/** Of a task's attempts, the last at each rollout. */
export function lastAttempts(attempts: readonly EpisodeRecord[]): EpisodeRecord[] {
  return attempts.filter((episode, at) => attempts[at + 1]?.rollout !== episode.rollout);
}

/** Deletes the traces of episodes that a killed process left unfinished. */
export function deleteOrphanTraces(store: Store, run: string): void {
  store
    .sql(
      `DELETE FROM traces WHERE run = ?1 AND info ->> 'episode' NOT IN (
         SELECT episodes.data ->> 'id' FROM run_tasks JOIN episodes ON task = seq WHERE run = ?1)`,
    )
    .run(run);
}
