// What a training method supplies. The loop owns the rest: order, schedule, micro-batches, checkpoints, the choice of
// a version, and the paired test.
import type { EnvContext } from "../../datasets/audit/env-context.ts";
import type { Example } from "../../datasets/training-data/example.ts";
import type { Redact } from "../../datasets/training-data/redaction.ts";
import type { Query } from "../../engines/learner.ts";
import type { Env, Split } from "../../envs/env.ts";
import type { Played } from "../../envs/play.ts";
import type { Run, RunTask } from "../../store/runs.ts";
import type { Store } from "../../store/store.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { Version } from "../../trace/trace.ts";
import type { TrainableModel } from "../sequences.ts";
import type { TrainSettings } from "./settings.ts";

export interface Method {
  /** In place of the loop's own, where the user says nothing. */
  defaults: Partial<TrainSettings>;
  /** Throws a `UsageError` for an input that the method cannot learn from. A resumed training must get the same plan. */
  plan(context: PlanContext): Promise<Plan>;
}

export type Task = Omit<RunTask, "seq">;

export type Input =
  /** `tasks` are those of the train split. */
  | { kind: "env"; env: Env; tasks: readonly Task[] }
  /** Where the run's environment is known, `mayTrain` is false for its validation and test tasks. */
  | { kind: "run"; run: Run; mayTrain(task: Task): boolean }
  | { kind: "file"; path: string }
  /** Recorded calls, chosen by `settings.tag`, `since`, `until` and `minReward`. */
  | { kind: "traffic" };

/** Counts something that is left out. */
export type Skip = (reason: string, count?: number) => void;

export interface PlanContext {
  store: Store;
  model: TrainableModel;
  input: Input;
  settings: TrainSettings;
  /** The starting weights, and so the reference of a KL or of DPO. Absent for the base model. */
  start: Version | undefined;
  /**
   * Where a conversation or question belongs, by a hash of `key` that no seed changes. It is always `train` where an
   * environment's own tasks are held out instead.
   */
  splitOf(key: string): Split;
  /** Whether a row of a file or of traffic is about a held-out task of the environment that judges it. */
  isHeldOut?(example: Example): Promise<boolean>;
  /** The template variables that an environment's agent is prompted with. `model` has the main agent's. */
  variablesOf(agent: string): JsonObject;
  skip: Skip;
  /** Replaces private text in recorded conversations. */
  redact?: Redact;
  /** The tools, variables and system prompts that a file's rows must agree with, where an environment judges it. */
  expected?: readonly EnvContext[];
}

export interface Plan<Item = unknown, Batch = unknown> {
  /** One epoch. The loop shuffles them and takes `batchSize` a step. */
  items: readonly Item[];
  /** The loop spreads each stretch of an epoch evenly over the clusters. */
  clusterOf?(item: Item): string;
  /** True if `gather` calls `rollOut`, for which the weights must be saved after every step. */
  onPolicy?: boolean;
  /** Reads or samples what a step needs. It may run while earlier steps still train. */
  gather(items: Item[], context: GatherContext): Promise<Batch>;
  /** The step's loss is the sum of these. With none, the weights stay as they are. */
  terms(batch: Batch, context: StepContext): Promise<Term[]> | Term[];
  /** For validation and the test, where no environment gives them. */
  heldOut?: HeldOut;
  /** Whose recorded conversations the items are, for `turnloom forget`. */
  users?: readonly string[];
  /** For the user, at the start and in the result. */
  notes?: string[];
}

/** A task's scored rollouts. Those that failed are left out, and counted. Each has only the traces of the policy. */
export interface Group {
  task: Task;
  episodes: Played[];
}

export interface GatherContext {
  /** The weights that `rollOut` samples from. Absent for the base model, and for a plan that is not `onPolicy`. */
  weights: Version | undefined;
  /** `groupSize` recorded episodes of each task, all at once. */
  rollOut(tasks: readonly Task[]): Promise<Group[]>;
  /** One episode of each task's gold policy. */
  playGold(tasks: readonly Task[]): Promise<Group[]>;
  skip: Skip;
}

export interface StepContext {
  /** The weights in training as a version, in a plan that is `onPolicy`. Absent for the base model. */
  weights: Version | undefined;
  skip: Skip;
}

/** A part of the loss whose queries must be scored together, such as the two sides of a pair. */
export interface Term {
  queries: Query[];
  /** The sampler's logprobs, parallel to the queries' and at their temperature. The loop reports the gap. */
  sampled?: Float32Array[];
  loss(logprobs: Float32Array[]): TermLoss;
}

/** All of it is weighted already, so that a sum over the step's terms gives the step's. */
export interface TermLoss {
  loss: number;
  /** ∂loss/∂logprob, parallel to the logprobs. */
  gradients: Float32Array[];
  /** Stored with the step. `kl` has a column of its own. */
  metrics?: Record<string, number>;
}

export interface HeldOut {
  /** What `score` measures, such as `replay accuracy`. Higher is better. */
  metric: string;
  /** The first `limit` items of a split in a fixed order, the same for any weights. None if the split is empty. */
  score(split: Exclude<Split, "train">, version: Version | undefined, limit: number): Promise<ItemScore[]>;
}

export interface ItemScore {
  /** Items that stand or fall together, such as the turns of one conversation. */
  cluster: string;
  value: number;
  /** Further measures to report. Which of them an item has must not depend on the weights. */
  extras?: Record<string, number>;
}
