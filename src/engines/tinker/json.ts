// The JSON encoding. Servers from before the SDK's 0.25 know no other.
import {
  EMPTY_TOP_LOGPROB,
  type Metrics,
  type Pass,
  type PassResult,
  type Place,
  type SampleResult,
  type Tensor,
} from "./messages.ts";

interface JsonTensor {
  data: (number | null)[];
}

export interface JsonPassResult {
  loss_fn_outputs: { logprobs: JsonTensor }[];
  metrics?: Metrics;
}

export interface JsonSampleResult {
  sequences: { tokens: number[]; logprobs?: (number | null)[] | null; stop_reason: string }[];
  prompt_logprobs?: (number | null)[] | null;
  topk_prompt_logprobs?: ([id: number, logprob: number][] | null)[] | null;
  target_prompt_logprobs?: JsonTensor | null;
  prompt_cache_hit_tokens?: number;
}

export function modelInput(tokens: Uint32Array): object {
  return { chunks: [{ type: "encoded_text", tokens: [...tokens] }] };
}

function tensorJson({ data, shape }: Tensor): object {
  return { data: [...data], dtype: data instanceof Uint32Array ? "int64" : "float32", shape };
}

export function passToJson({ data, loss, lossConfig, forwardOnly }: Pass, { modelId, seqId }: Place): object {
  const datums = data.map(({ input, tensors }) => ({
    model_input: modelInput(input),
    loss_fn_inputs: Object.fromEntries(Object.entries(tensors).map(([name, tensor]) => [name, tensorJson(tensor)])),
  }));
  return {
    [forwardOnly ? "forward_input" : "forward_backward_input"]: {
      data: datums,
      loss_fn: loss,
      loss_fn_config: lossConfig,
    },
    model_id: modelId,
    seq_id: seqId,
  };
}

function floats(values: (number | null)[] | null | undefined): Float32Array {
  return Float32Array.from(values ?? [], (value) => value ?? Number.NaN);
}

export function passResultFromJson({ loss_fn_outputs, metrics = {} }: JsonPassResult): PassResult {
  return { logprobs: loss_fn_outputs.map(({ logprobs }) => floats(logprobs.data)), metrics };
}

export function sampleResultFromJson(result: JsonSampleResult): SampleResult {
  const { tokens, logprobs, stop_reason } = result.sequences[0]!;
  return {
    tokens: Uint32Array.from(tokens),
    logprobs: floats(logprobs),
    stopped: stop_reason === "stop",
    cachedTokens: result.prompt_cache_hit_tokens ?? 0,
    promptLogprobs: floats(result.prompt_logprobs),
    top: result.topk_prompt_logprobs ? topFromJson(result.topk_prompt_logprobs) : undefined,
    targetLogprobs: result.target_prompt_logprobs ? floats(result.target_prompt_logprobs.data) : undefined,
  };
}

function topFromJson(rows: ([number, number][] | null)[]): SampleResult["top"] {
  const k = rows.reduce((widest, row) => Math.max(widest, row?.length ?? 0), 0);
  const ids = new Uint32Array(rows.length * k);
  const logprobs = new Float32Array(ids.length).fill(EMPTY_TOP_LOGPROB);
  for (const [position, row] of rows.entries()) {
    for (const [column, [id, logprob]] of (row ?? []).entries()) {
      ids[position * k + column] = id;
      logprobs[position * k + column] = logprob;
    }
  }
  return { k, ids, logprobs };
}
