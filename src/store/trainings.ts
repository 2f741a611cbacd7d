// Trainings and their steps. Run the writers inside `store.commit`.
import type { JsonObject } from "../trace/json.ts";
import type { Store } from "./store.ts";

export interface Training {
  /** Also the id of the run that holds its episodes, if it plays any. A call made after 3 steps has version `ID@3`. */
  id: string;
  method: string;
  /** The environment's name, the run's id, the file's path, or `traffic`. */
  input: string;
  baseModel: string;
  /** The name of the adapter that it makes. */
  adapter: string;
  /** `NAME@VERSION`. Absent for the base model. */
  from?: string;
  /** All that decides the weights, which a resumed training must repeat. It holds no key. */
  config: JsonObject;
  startedAt: number;
  updatedAt: number;
  /** A killed process leaves `running`. */
  status: "running" | "stopped" | "failed" | "finished";
  error?: string;
  /** Absent where only the clock ends it. */
  plannedSteps?: number;
  /** How many conversations, pairs or tasks make an epoch. */
  items: number;
  /** The step that a resumed training goes on from. */
  checkpoint: number;
  /** Input that was left out before the first step, by reason. Each step has its own counts. */
  skipped: Record<string, number>;
  /** What validation and the test measure: `accuracy`, `reward`, or a score of replayed turns. */
  metric?: string;
  validations: Validation[];
  /** The step whose weights were kept, their `NAME@VERSION`, and why it was not put in service, if it was not. */
  chosen?: { step: number; version: string; refusal?: string };
  test?: PairedTest;
  /** What the user should know, such as why there was no test. */
  notes: string[];
  seconds: { training: number; evaluation: number };
}

export interface Validation {
  step: number;
  value: number;
  /** The eval, where an environment gave the tasks. */
  run?: string;
}

/** The starting and the chosen weights on the same held-out tasks. */
export interface PairedTest extends Paired {
  runs?: { before: string; after: string };
  /** Further measures, such as `loss`. */
  extras?: Record<string, Paired>;
}

export interface Paired {
  before: number;
  after: number;
  difference: number;
  /** 95%, clustered. Null with too few clusters. */
  interval: [number, number] | null;
  tasks: number;
  clusters: number;
}

export interface TrainingStep {
  /** From 1. */
  step: number;
  /** This and `gradNorm` are absent where everything was skipped, and the weights stayed as they were. */
  loss?: number;
  /** Before clipping. */
  gradNorm?: number;
  learningRate: number;
  /** Means over the step's scored rollouts. */
  reward?: number;
  accuracy?: number;
  /** To the starting weights, in nats a token. */
  kl?: number;
  /** The mean of |sampler's logprob − trainer's| over the sampled tokens. */
  logprobGap?: number;
  /** How many steps old the weights were that made its rollouts. */
  staleness?: number;
  /** Those that ran through the trainer, counting a shared prefix once; and those that bore loss. */
  tokens: number;
  lossTokens: number;
  seconds: number;
  skipped: Record<string, number>;
  /** The method's own, such as `clipped` or `margin`. */
  metrics: Record<string, number>;
  /** The ids, in the training's run, of the tasks that it played. */
  tasks?: string[];
}

export function saveTraining(store: Store, training: Training): void {
  store
    .sql("INSERT INTO trainings (id, data) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET data = excluded.data")
    .run(training.id, JSON.stringify({ ...training, updatedAt: Date.now() }));
}

/** Newest first. */
export function listTrainings(store: Store): Training[] {
  const rows: { data: string }[] = store.sql("SELECT data FROM trainings ORDER BY seq DESC").all();
  return rows.map(({ data }) => JSON.parse(data));
}

export function findTraining(store: Store, id: string): Training | undefined {
  const row = store.sql("SELECT data FROM trainings WHERE id = ?").get(id);
  return row && JSON.parse(row.data);
}

export function saveUsers(store: Store, training: string, users: readonly string[]): void {
  for (const user of users) store.sql("INSERT OR IGNORE INTO training_users VALUES (?, ?)").run(user, training);
}

export function saveStep(store: Store, training: string, step: TrainingStep): void {
  store.sql("REPLACE INTO training_steps VALUES (?, ?, ?)").run(training, step.step, JSON.stringify(step));
}

/** In order, from the step that follows `after`. */
export function listSteps(store: Store, training: string, after = 0): TrainingStep[] {
  const rows: { data: string }[] = store
    .sql("SELECT data FROM training_steps WHERE training = ? AND step > ? ORDER BY step")
    .all(training, after);
  return rows.map(({ data }) => JSON.parse(data));
}

export function deleteStepsAfter(store: Store, training: string, step: number): void {
  store.sql("DELETE FROM training_steps WHERE training = ? AND step > ?").run(training, step);
}
