import type { Redact } from "../../datasets/training-data/redaction.ts";
import type { EnvSource } from "../../envs/build-env.ts";
import type { EvaluateOptions, Progress } from "../../envs/evaluate.ts";
import type { TrainingStep, Validation } from "../../store/trainings.ts";
import type { MethodName } from "./method-names.ts";
import type { TrainSettings } from "./settings.ts";

type AsInEval = Omit<
  EvaluateOptions,
  "adapter" | "policy" | "split" | "limit" | "shard" | "rollouts" | "resume" | "rescore" | "export" | "onProgress"
>;

export interface TrainOptions extends AsInEval, Partial<TrainSettings> {
  method: MethodName;
  /** The adapter to make, or to add a version to. By default it is named after the input and the method. */
  adapter?: string;
  /** `NAME` or `NAME@VERSION`: the weights to start from, with a fresh optimiser. The base model by default. */
  from?: string;
  /** For a run, a file or traffic: the environment whose held-out tasks judge the result. */
  env?: EnvSource;
  /** Replaces private text in recorded conversations. */
  redact?: Redact;
  /** A stored eval of the starting weights on the test tasks: this one, or with `true` the latest that fits, if any. */
  before?: string | boolean;
  /** Steps between checkpoints. By default about one a minute; a method that samples saves every step. */
  checkpointEvery?: number;
  /** Finishes a training: the one with this id, or with `true` the latest with the same settings. */
  resume?: string | boolean;
  onProgress?(event: TrainEvent): void;
}

export type TrainEvent =
  | { type: "start"; training: string; items: number; plannedSteps: number | undefined; resumedAt: number }
  | { type: "note"; text: string }
  | { type: "step"; step: TrainingStep; plannedSteps: number | undefined; secondsLeft: number }
  | { type: "validation"; metric: string; validation: Validation }
  /** An eval on validation or test tasks is under way. */
  | { type: "eval"; progress: Progress };
