import type { Version } from "../trace/trace.ts";

/** Which logprobs of one sequence to compute. */
export interface Query {
  tokens: Uint32Array;
  /** Ascending and above 0. Position `p` stands for the distribution that predicts `tokens[p]` from those before it. */
  positions: Uint32Array;
  /** Ids to score, `positions.length × K` in row order. By default K is 1 and the target is `tokens[p]`. */
  targets?: Uint32Array;
  /** Logits are divided by this first. The default is 1. */
  temperature?: number;
}

/** The likeliest K ids at each position, likeliest first, in row order. */
export interface TopScores {
  ids: Uint32Array;
  logprobs: Float32Array;
}

export interface Scores {
  /** Parallel to the query's targets. */
  logprobs: Float32Array;
  /** Present where `topK` was asked for. */
  top?: TopScores;
}

export interface ScoreOptions {
  /** Absent for the base model. */
  version?: Version;
  topK?: number;
  /** Lets an engine reuse what its sampler has cached of the prompts. The scores' rounding then depends on that cache. */
  fromCache?: boolean;
}

export interface LoraShape {
  rank: number;
  alpha: number;
  /** Projection names such as `q_proj`. The default is all seven. */
  targets?: readonly string[];
  seed: number;
}

export interface AdamSettings {
  learningRate: number;
  beta1: number;
  beta2: number;
  epsilon: number;
  weightDecay: number;
  /** The gradient is scaled down to this norm; 0 turns that off. */
  maxGradNorm: number;
}

/** LoRA weights in training, with their gradient and optimiser state. */
export interface Draft {
  /**
   * Scores the queries under these weights, hands the logprobs to `lossGradient`, and adds to the gradient.
   * `lossGradient` returns ∂loss/∂logprob, parallel to what it was given. Tokens that queries share run once.
   */
  accumulate(queries: readonly Query[], lossGradient: (logprobs: Float32Array[]) => Float32Array[]): Promise<void>;
  /** Scores under these weights as they are now, on an engine that can do so without saving them. */
  score?(queries: readonly Query[], options?: { topK?: number }): Promise<Scores[]>;
  /**
   * Applies and clears the gradient. A gradient that is not finite is an error, and leaves the weights as they were.
   * `gradNorm` is NaN only where a server does not report it.
   */
  step(settings: AdamSettings): Promise<{ gradNorm: number }>;
  /**
   * Writes a PEFT folder with the optimiser state, or a folder that points to a server's checkpoints. It appears whole
   * or not at all, survives a power cut, and may be renamed.
   */
  save(folder: string): Promise<void>;
  close(): Promise<void>;
}

/** Scores tokens and trains adapters. Objectives are written once against this. */
export interface Learner {
  /** The most targets or top ids that a position can have. At 0, a query has no `targets` and no `topK` is asked. */
  readonly maxTopK: number;
  /** The size of the hidden state, where the engine tells it. */
  readonly width?: number;
  /** Set where every query's temperature must be 1. */
  readonly fixedTemperature?: true;
  /** Set where the engine chooses LoRA's alpha itself, whatever a shape says. */
  readonly fixedAlpha?: true;
  score(queries: readonly Query[], options?: ScoreOptions): Promise<Scores[]>;
  /** Starts from a version and its optimiser state, or from fresh weights that change nothing yet. */
  open(from: Version | LoraShape, options?: { freshOptimiser?: boolean }): Promise<Draft>;
  /**
   * Frees what a saved folder holds outside itself, such as a server's checkpoints. Call it just before the folder is
   * deleted, once nothing samples from it. It never throws: what it cannot free, it reports.
   */
  discard?(version: Pick<Version, "folder">): Promise<void>;
}
