// What the main thread and the worker say to each other.
import type { Version } from "../../trace/trace.ts";
import type { AdamSettings, LoraShape, Query, ScoreOptions, Scores } from "../learner.ts";
import type { SampledTokens, SampleEnd, SampleRequest } from "../sampler.ts";
import type { Architecture } from "./architecture.ts";
import type { Device } from "./devices.ts";

export interface Setup {
  folder: string;
  architecture: Architecture;
  baseModel: string;
  device: Device;
  /** Shared by all the workers of this process. */
  webGpuLock: Int32Array;
  threads: number;
  cacheTokens: number;
  idleCacheTokens: number;
  activationBytes: number;
}

export interface CallContext {
  onTokens(tokens: SampledTokens): void;
  signal: AbortSignal;
}

/** Drafts are known by number. */
export interface Operations {
  /** Answers once the weights have loaded. */
  ready(nothing: undefined): void;
  sample(request: Omit<SampleRequest, "signal"> & { seed: number }, context: CallContext): Promise<SampleEnd>;
  score(input: ScoreOptions & { queries: readonly Query[]; draft?: number }): Promise<Scores[]>;
  openDraft(input: { from: Version | LoraShape; freshOptimiser?: boolean }): number;
  forward(input: { draft: number; queries: readonly Query[] }): Promise<Float32Array[]>;
  /** Without gradients, the forward pass is only let go. */
  backward(input: { draft: number; gradients?: Float32Array[] }): Promise<void>;
  step(input: { draft: number; settings: AdamSettings }): number;
  save(input: { draft: number; folder: string }): Promise<void>;
  closeDraft(draft: number): void;
  close(nothing: undefined): Promise<void>;
}

export type ToWorker =
  { type: "call"; id: number; operation: keyof Operations; input: unknown } | { type: "cancel"; id: number };

export type FromWorker =
  | { type: "tokens"; id: number; tokens: SampledTokens }
  | { type: "result"; id: number; result: unknown }
  | { type: "error"; id: number; message: string; isUsage: boolean };
