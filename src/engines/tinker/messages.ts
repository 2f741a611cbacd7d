// The messages that come in two encodings, in one form for both.
export type Encoding = "protobuf" | "json";

/** Ids travel as int64, and all else as float32. */
export interface Tensor {
  data: Uint32Array | Float32Array;
  shape: number[];
}

/** One sequence. Each tensor has a row for each input token, about the token that follows it. */
export interface Datum {
  input: Uint32Array;
  tensors: Record<string, Tensor>;
}

export interface Pass {
  data: Datum[];
  loss: "cross_entropy" | "cispo";
  lossConfig?: Record<string, number>;
  forwardOnly: boolean;
}

/** Where a pass falls in a model's line of requests. */
export interface Place {
  modelId: string;
  seqId: number;
}

export type Metrics = Record<string, number | null>;

export interface PassResult {
  /** For each datum, parallel to its `target_tokens`. */
  logprobs: Float32Array[];
  metrics: Metrics;
}

export interface SampleResult {
  tokens: Uint32Array;
  logprobs: Float32Array;
  stopped: boolean;
  cachedTokens: number;
  /** NaN where there is none. Some servers have an entry for the first token, and others start at the second. */
  promptLogprobs: Float32Array;
  /** `k` cells for each row of `promptLogprobs`. */
  top?: { k: number; ids: Uint32Array; logprobs: Float32Array };
  /** Parallel to the request's `target_prompt_logprobs`. */
  targetLogprobs?: Float32Array;
}

/** What the protocol puts in a cell of `top` that holds nothing. */
export const EMPTY_TOP_LOGPROB = -99999;
