import { CallError } from "../trace/errors.ts";
import type { Settings } from "../trace/exchange.ts";
import type { JsonText } from "../trace/json.ts";
import type { LogprobKind, Routing, SamplingMask, Version } from "../trace/trace.ts";

/** Settings that some engines cannot honour. */
export type OptionalSetting = keyof Pick<
  Settings,
  "responseFormat" | "topLogprobs" | "frequencyPenalty" | "presencePenalty" | "repetitionPenalty" | "logitBias"
>;

export interface SampleRequest extends Pick<Settings, Exclude<OptionalSetting, "responseFormat"> | "seed"> {
  prompt: Uint32Array;
  /** Absent for the base model. */
  version?: Version;
  maxTokens: number;
  /** 0 is greedy, and its logprobs are those of temperature 1. */
  temperature: number;
  /** Top-k is off at 0, top-p at 1 and min-p at 0. */
  topK: number;
  topP: number;
  minP: number;
  /** The one that ends the reply is returned too, with its logprob. */
  stopTokens: readonly number[];
  /** The caller finds these in the text and cuts there. An engine that can stop on them saves the wasted tokens. */
  stopStrings?: readonly string[];
  jsonSchema?: JsonText;
  /** Requests with the same affinity go to the same server. */
  affinity?: string;
  /** Prefixes cached under another salt are not reused. */
  cacheSalt?: string;
  /** The first position whose routing is wanted, on an engine that returns routing. */
  routingFrom?: number;
  /** False where nobody is waiting for the tokens as they come, so an engine may hand them over all at once. */
  stream?: boolean;
  signal?: AbortSignal;
}

export interface SampledTokens {
  type: "tokens";
  tokens: Uint32Array;
  /** Parallel to `tokens`. */
  logprobs: Float32Array;
  /** Parallel to `tokens`, where `topLogprobs` is above 0. */
  alternatives?: { token: number; logprob: number }[][];
}

export interface SampleEnd {
  type: "end";
  finishReason: "stop" | "length";
  cachedTokens?: number;
  /** Row `i` is position `start + i`. The last sampled token had no forward pass, so it has no row. */
  routing?: Routing & { start: number };
  samplingMask?: SamplingMask;
}

/** Runs a model on ids. */
export interface Sampler {
  readonly contextLength: number;
  readonly logprobKind: LogprobKind;
  readonly supports: ReadonlySet<OptionalSetting | "versions" | "routing" | "samplingMasks">;
  /** Set where a request's `minP` must be 0. */
  readonly lacksMinP?: true;
  /**
   * Yields tokens as they come and then exactly one end, or throws a `CallError`.
   * Aborting the signal or leaving the loop early frees the engine.
   */
  sample(request: SampleRequest): AsyncIterable<SampledTokens | SampleEnd>;
  close(): Promise<void>;
}

/** How many tokens can follow a prompt. A prompt that leaves no room is refused. */
export function roomAfter(prompt: Uint32Array, contextLength: number): number {
  if (prompt.length < contextLength) return contextLength - prompt.length;
  const limit = `This model's maximum context length is ${contextLength} tokens`;
  throw new CallError("context_length", `${limit}, and the prompt alone has ${prompt.length}.`);
}
