export interface PruneRequest {
  /** Milliseconds since the epoch. */
  before: number;
  /** `traces` are those outside evals and trainings. */
  only?: "traces" | "runs";
  dryRun?: boolean;
}

export interface Pruned {
  traces: number;
  feedback: number;
  runs: string[];
  /** Trainings that had not finished, and whose checkpoints went. */
  trainings: string[];
  /** Traces that are old enough, and stay because feedback or an unfinished training needs them. */
  keptTraces: number;
  /** Absent for a dry run. */
  bytesFreed?: number;
}
