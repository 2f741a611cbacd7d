// SGLang's native route, POST /generate.
import { randomInt } from "node:crypto";
import { CallError } from "../../trace/errors.ts";
import { providerError } from "../../trace/provider-error.ts";
import type { SampledTokens, SampleEnd, SampleRequest } from "../sampler.ts";
import type { UpstreamServer } from "../upstream.ts";
import { type ConnectOptions, checkedMask, checkedTokens, type Protocol, type Scored, type Step } from "./protocol.ts";
import { checkedRouting, sglangRows } from "./routing.ts";
import { bodyWithIds, replyChunks } from "./wire.ts";

interface ServerInfo {
  /** Allows for the size of the cache and the tokens held in reserve. The Rust front end has only the other two. */
  max_req_input_len?: number;
  max_context_length: number;
  num_reserved_tokens: number;
  /** Such a server gives every request without a seed the same one, which would make a group's rollouts alike. */
  enable_deterministic_inference?: boolean;
}

type Candidate = [logprob: number, token: number, text: string | null];

interface Meta {
  finish_reason?: { type: string; message?: string; status_code?: number | null } | null;
  prompt_tokens: number;
  completion_tokens: number;
  cached_tokens?: number;
  output_token_logprobs?: Candidate[];
  output_top_logprobs?: (Candidate[] | null)[];
  output_token_sampling_mask?: number[][];
  routed_experts?: string;
}

interface Chunk {
  output_ids?: number[];
  meta_info?: Meta;
}

export const sglang: Protocol = {
  settings: ["responseFormat", "topLogprobs", "frequencyPenalty", "presencePenalty", "repetitionPenalty", "logitBias"],
  howToStart: "Start it with `sglang serve --model-path MODEL`, and give its address as --url.",
  howToGetRouting: "Start it with --enable-return-routed-experts, on a mixture-of-experts model.",
  howToGetMasks: "Use a release of SGLang that has return_sampling_mask, with no router in front that drops it.",
  adapters: {
    load: "/load_lora_adapter",
    unload: "/unload_lora_adapter",
    unknownName: /has never been loaded|LoRA adapters are not loaded|LoRA with name \S+ does not exist/,
    howToAllow:
      "Start it with --enable-lora, --lora-target-modules all and a --max-lora-rank of the adapter's rank or more.",
  },

  async connect(server, options) {
    const info = await server.json<ServerInfo>({ path: "/server_info" });
    return {
      contextLength: info.max_req_input_len ?? info.max_context_length - info.num_reserved_tokens,
      async decode(tokens) {
        const body = bodyWithIds("tokens", tokens, { skip_special_tokens: false });
        return (await server.json<{ text: string }>({ path: "/detokenize", body })).text;
      },
      sample(request, adapter) {
        const seed = request.seed ?? (info.enable_deterministic_inference ? randomInt(2 ** 31) : undefined);
        return generate(server, options, { ...request, seed }, adapter);
      },
    };
  },
};

function requestBody(options: ConnectOptions, request: SampleRequest, stream: boolean, adapter?: string): string {
  const truncated = request.temperature > 0 && (request.topK > 0 || request.topP < 1 || request.minP > 0);
  return bodyWithIds("input_ids", request.prompt, {
    stream,
    lora_path: adapter,
    return_logprob: true,
    logprob_start_len: -1,
    top_logprobs_num: request.topLogprobs ?? 0,
    cache_salt: request.cacheSalt,
    return_routed_experts: options.routing,
    routed_experts_start_len: options.routing ? request.routingFrom : undefined,
    return_sampling_mask: options.samplingMasks && truncated,
    sampling_params: {
      max_new_tokens: request.maxTokens,
      temperature: request.temperature,
      top_k: request.topK || -1,
      top_p: request.topP,
      min_p: request.minP,
      frequency_penalty: request.frequencyPenalty ?? 0,
      presence_penalty: request.presencePenalty ?? 0,
      repetition_penalty: request.repetitionPenalty ?? 1,
      logit_bias: request.logitBias,
      sampling_seed: request.seed,
      stop_token_ids: request.stopTokens,
      stop: request.stopStrings ?? [],
      skip_special_tokens: false,
      no_stop_trim: true,
      json_schema: request.jsonSchema,
    },
  });
}

function scoredOf([logprob, token]: Candidate): Scored {
  return { token, logprob };
}

function checkedMeta(server: UpstreamServer, request: SampleRequest, meta: Meta | undefined): Meta {
  if (!meta) throw server.badReply("has no meta_info");
  if (meta.finish_reason?.type === "abort") {
    const { message, status_code: code } = meta.finish_reason;
    throw providerError(server.redact(JSON.stringify({ message, code })));
  }
  if (meta.prompt_tokens < request.prompt.length) {
    const counts = `${request.prompt.length} tokens to ${meta.prompt_tokens}`;
    throw new CallError("context_length", `${server.url} cut the prompt from ${counts}.`);
  }
  return meta;
}

/**
 * Where the tokens after the first `seen` begin in a chunk's lists. A chunk repeats all that came before it,
 * unless the server has --incremental-streaming-output.
 */
function firstNew(server: UpstreamServer, meta: Meta, seen: number): number {
  const listed = meta.output_token_logprobs?.length ?? 0;
  if (listed >= meta.completion_tokens) return seen;
  if (seen + listed === meta.completion_tokens) return 0;
  throw server.badReply(`has ${seen + listed} logprobs for ${meta.completion_tokens} tokens`);
}

async function* generate(
  server: UpstreamServer,
  options: ConnectOptions,
  request: SampleRequest,
  adapter: string | undefined,
): AsyncGenerator<SampledTokens | SampleEnd> {
  const stream = request.stream ?? true;
  const http = { path: "/generate", body: requestBody(options, request, stream, adapter), signal: request.signal };
  const masks: number[][] = [];
  let sampled = 0;
  let last: Meta | undefined;
  for await (const chunks of replyChunks<Chunk>(server, http, stream)) {
    const steps: Step[] = [];
    for (const { meta_info, output_ids: ids = [] } of chunks) {
      last = checkedMeta(server, request, meta_info);
      const entries = last.output_token_logprobs ?? [];
      for (let index = firstNew(server, last, sampled); index < entries.length; index++, sampled++) {
        const step: Step = scoredOf(entries[index]!);
        // Counted from the end, since some builds put the prompt's last ids before the completion's.
        const id = ids.at(index - entries.length);
        if (step.token !== id) throw server.badReply(`gives token ${id} the logprob of another`);
        step.top = last.output_top_logprobs?.[index]?.map(scoredOf);
        steps.push(step);
        const mask = last.output_token_sampling_mask?.[index];
        if (mask) masks.push(mask);
      }
    }
    if (steps.length > 0) yield checkedTokens(server, steps, request.topLogprobs);
  }

  if (!last?.finish_reason) throw server.badReply("ended before it was finished");
  const routed = options.routing && last.routed_experts;
  yield {
    type: "end",
    finishReason: last.finish_reason.type === "length" ? "length" : "stop",
    cachedTokens: last.cached_tokens,
    routing: routed ? checkedRouting(server, request, sampled, () => sglangRows(routed, options.config)) : undefined,
    samplingMask: checkedMask(server, masks, sampled),
  };
}
