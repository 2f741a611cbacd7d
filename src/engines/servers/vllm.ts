// vLLM's token route, POST /inference/v1/generate.
import { createHash } from "node:crypto";
import type { SampledTokens, SampleEnd, SampleRequest } from "../sampler.ts";
import type { UpstreamServer } from "../upstream.ts";
import { type ConnectOptions, checkedMask, checkedTokens, type Protocol, type Scored, type Step } from "./protocol.ts";
import { checkedRouting, type VllmRouting, vllmRows } from "./routing.ts";
import { bodyWithIds, replyChunks } from "./wire.ts";

interface ModelCard {
  id: string;
  root?: string | null;
  max_model_len: number;
}

/** Older builds spell the id as `token: "token_id:42"`. */
interface Candidate {
  token_id?: number;
  token?: string;
  logprob: number;
}

interface Choice {
  token_ids?: number[] | null;
  logprobs?: { content?: (Candidate & { top_logprobs?: Candidate[] })[] | null } | null;
  finish_reason?: string | null;
  routed_experts?: VllmRouting | null;
  sampling_mask?: number[][] | null;
}

interface Chunk {
  choices?: Choice[];
  prompt_routed_experts?: number[][][] | null;
  usage?: { prompt_tokens_details?: { cached_tokens?: number | null } | null } | null;
}

export const vllm: Protocol = {
  settings: ["responseFormat", "topLogprobs", "frequencyPenalty", "presencePenalty", "repetitionPenalty", "logitBias"],
  howToStart: "Start it with `vllm serve MODEL --enable-scale-out`, and give its address as --url.",
  howToGetRouting: "Start it with --enable-return-routed-experts, on a mixture-of-experts model.",
  howToGetMasks: "Start it with --return-sampling-mask --logprobs-mode processed_logprobs.",
  adapters: {
    load: "/v1/load_lora_adapter",
    unload: "/v1/unload_lora_adapter",
    unknownName: /The model `.*` does not exist|The lora adapter '.*' cannot be found/,
    howToAllow:
      "Start it with VLLM_ALLOW_RUNTIME_LORA_UPDATING=1, --enable-lora and a --max-lora-rank of the adapter's rank or more.",
  },

  async connect(server, options) {
    const { data } = await server.json<{ data: ModelCard[] }>({ path: "/v1/models" });
    // The base model is listed first, before any adapters.
    const card = data.find(({ id, root }) => id === options.model || root === options.model) ?? data[0]!;
    return {
      contextLength: card.max_model_len,
      async decode(tokens) {
        const body = bodyWithIds("tokens", tokens, { model: card.id });
        return (await server.json<{ prompt: string }>({ path: "/detokenize", body })).prompt;
      },
      sample: (request, adapter) => generate(server, adapter ?? card.id, options, request),
    };
  },
};

function requestBody(model: string, options: ConnectOptions, request: SampleRequest, stream: boolean): string {
  const stop = request.stopStrings ?? [];
  return bodyWithIds("token_ids", request.prompt, {
    model,
    stream,
    stream_options: stream ? { include_usage: true } : undefined,
    // vLLM refuses a salt that is long or holds "/" or "@", as the name of a version may.
    cache_salt: request.cacheSalt && createHash("sha256").update(request.cacheSalt).digest("hex"),
    sampling_params: {
      max_tokens: request.maxTokens,
      temperature: request.temperature,
      top_k: request.topK,
      top_p: request.topP,
      min_p: request.minP,
      frequency_penalty: request.frequencyPenalty ?? 0,
      presence_penalty: request.presencePenalty ?? 0,
      repetition_penalty: request.repetitionPenalty ?? 1,
      logit_bias: request.logitBias,
      seed: request.seed,
      logprobs: request.topLogprobs ?? 0,
      stop_token_ids: request.stopTokens,
      stop,
      // The server needs the text only to find stop strings in it.
      detokenize: stop.length > 0,
      skip_special_tokens: false,
      structured_outputs: request.jsonSchema && { json: request.jsonSchema },
      routed_experts_prompt_start: options.routing ? request.routingFrom : undefined,
    },
  });
}

function scoredOf({ token_id, token, logprob }: Candidate): Scored {
  return { token: token_id ?? Number(token?.slice("token_id:".length)), logprob };
}

function addSteps(steps: Step[], server: UpstreamServer, choice: Choice, withTop: boolean): void {
  const ids = choice.token_ids ?? [];
  const entries = choice.logprobs?.content ?? [];
  if (entries.length !== ids.length) throw server.badReply(`has ${entries.length} logprobs for ${ids.length} tokens`);
  entries.forEach((entry, index) => {
    const step: Step = scoredOf(entry);
    if (step.token !== ids[index]) throw server.badReply(`gives token ${ids[index]} the logprob of another`);
    if (withTop) step.top = entry.top_logprobs?.map(scoredOf);
    steps.push(step);
  });
}

async function* generate(
  server: UpstreamServer,
  model: string,
  options: ConnectOptions,
  request: SampleRequest,
): AsyncGenerator<SampledTokens | SampleEnd> {
  const stream = request.stream ?? true;
  const body = requestBody(model, options, request, stream);
  const http = { path: "/inference/v1/generate", body, signal: request.signal };
  const masks: number[][] = [];
  let sampled = 0;
  let last: Choice | undefined;
  let promptRows: Chunk["prompt_routed_experts"];
  let cachedTokens: number | undefined;
  for await (const chunks of replyChunks<Chunk>(server, http, stream)) {
    const steps: Step[] = [];
    for (const { choices, usage, prompt_routed_experts } of chunks) {
      cachedTokens = usage?.prompt_tokens_details?.cached_tokens ?? cachedTokens;
      promptRows ??= prompt_routed_experts;
      if (!choices?.[0]) continue;
      last = choices[0];
      addSteps(steps, server, last, Boolean(request.topLogprobs));
      if (options.samplingMasks) for (const mask of last.sampling_mask ?? []) masks.push(mask);
    }
    sampled += steps.length;
    if (steps.length > 0) yield checkedTokens(server, steps, request.topLogprobs);
  }

  const finishReason = last?.finish_reason;
  if (!finishReason) throw server.badReply("ended before it was finished");
  if (finishReason !== "stop" && finishReason !== "length") throw server.badReply("was cut short", finishReason);
  const routed = options.routing && last?.routed_experts;
  yield {
    type: "end",
    finishReason,
    cachedTokens,
    routing: routed ? checkedRouting(server, request, sampled, () => vllmRows(routed, promptRows)) : undefined,
    samplingMask: checkedMask(server, masks, sampled),
  };
}
