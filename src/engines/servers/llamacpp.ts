// llama-server's native route, POST /completion. It is always streamed: the server cannot stop on a token id, and its
// whole replies lose the logprobs of a stop string.
import { randomInt } from "node:crypto";
import type { TextCodec } from "../../render/renderer.ts";
import { joinTokens } from "../../trace/graph.ts";
import type { SampledTokens, SampleEnd, SampleRequest } from "../sampler.ts";
import type { UpstreamServer } from "../upstream.ts";
import { type LoraScales, listedAdapters, NO_ADAPTER, scalesFor } from "./llamacpp-adapters.ts";
import { checkedTokens, type Protocol, type Step } from "./protocol.ts";
import { type Candidate, hiddenSteps } from "./split-characters.ts";
import { bodyWithIds, replyChunks } from "./wire.ts";

type Entry = Candidate & { top_logprobs?: Candidate[] };

interface Chunk {
  stop?: boolean;
  stop_type?: string;
  tokens_predicted: number;
  completion_probabilities?: Entry[];
  timings?: { cache_n?: number };
}

interface Llama {
  server: UpstreamServer;
  tokenizer: TextCodec;
  model: string;
  /** A token that is whole text, so the server reports it. */
  plainToken: number;
  /** The server has no salt and no way to empty its caches, so the first salt or adapter ends their use. */
  useCache: boolean;
  lora: LoraScales;
}

/** A token that the server sent, with the number that it held back just before. */
interface Sent extends Step {
  hidden: number;
  bytes: number[];
}

/** How a reply stands after the requests made for it so far. */
interface Progress {
  tokens: number[];
  cachedTokens?: number | undefined;
  finishReason?: SampleEnd["finishReason"];
}

/** Asked for beyond the cap, so that tokens held back at the cap still come to light. */
const OVERSHOOT = 8;
/** The server takes this for "no seed". */
const SEED_LIMIT = 2 ** 32 - 1;
const SLOT_POLLS = 8;
/** The server parses every reply as a chat message, and its own parser fails the call on bytes that are not UTF-8. */
export const PARSE_NOTHING = JSON.stringify({ parsers: [{ type: "epsilon" }], rules: {}, root: 0 });

export const llamacpp: Protocol = {
  // Its frequency and presence penalties count the prompt's tokens too, which is not what those settings mean.
  settings: ["responseFormat", "topLogprobs", "repetitionPenalty", "logitBias"],
  howToStart: "Start it with `llama-server -m MODEL.gguf`, wait until it has loaded, and give its address as --url.",

  async connect(server, { tokenizer }) {
    const { model_alias: model, default_generation_settings: defaults } = await server.json<{
      model_alias: string;
      default_generation_settings: { n_ctx: number };
    }>({ path: "/props" });
    const plainToken = (await tokenizer.encode("a")).at(-1)!;
    const useCache = (await listedAdapters(server)).length === 0;
    const llama = { server, tokenizer, model, plainToken, useCache, lora: NO_ADAPTER };
    return {
      contextLength: defaults.n_ctx,
      async decode(tokens) {
        const body = bodyWithIds("tokens", tokens, { model });
        return (await server.json<{ content: string }>({ path: "/detokenize", body })).content;
      },
      sample: (request) => generate(llama, request),
    };
  },
};

function promptWith({ prompt }: SampleRequest, tokens: number[]): Uint32Array {
  return joinTokens([prompt, Uint32Array.from(tokens)]);
}

function requestBody(llama: Llama, request: SampleRequest, tokens: number[], seed: number): string {
  const body = bodyWithIds("prompt", promptWith(request, tokens), {
    model: llama.model,
    lora: llama.lora,
    stream: true,
    cache_prompt: llama.useCache,
    n_predict: request.maxTokens - tokens.length + OVERSHOOT,
    // The order that transformers and vLLM use. The server's own applies the temperature last.
    samplers: ["penalties", "temperature", "top_k", "top_p", "min_p"],
    temperature: request.temperature,
    top_k: request.topK,
    top_p: request.topP,
    min_p: request.minP,
    frequency_penalty: 0,
    presence_penalty: 0,
    repeat_penalty: request.repetitionPenalty ?? 1,
    repeat_last_n: -1,
    dynatemp_range: 0,
    mirostat: 0,
    ignore_eos: false,
    logit_bias: request.logitBias ?? {},
    seed,
    stop: [],
    // Spelled out, a stop token ends an unfinished character instead of being held back with it.
    preserved_tokens: request.stopTokens.map((token) => llama.tokenizer.decode([token])),
    chat_parser: PARSE_NOTHING,
    n_probs: request.topLogprobs || 1,
    post_sampling_probs: false,
    timings_per_token: true,
    response_fields: ["stop", "stop_type", "tokens_predicted"],
  });
  // Spliced in as it was written, since the order of its properties is the order of the reply's.
  return request.jsonSchema ? `${body.slice(0, -1)},"json_schema":${request.jsonSchema}}` : body;
}

function sentOf(server: UpstreamServer, chunk: Chunk, counted: number): Sent {
  const entry = chunk.completion_probabilities?.[0];
  // A token accepted from a draft model comes with a logprob of 0 and no candidates.
  if (!entry?.top_logprobs?.length) throw server.badReply("has a token without a logprob; turn off speculation");
  const top = entry.top_logprobs.map(({ id, logprob }) => ({ token: id, logprob }));
  const hidden = chunk.tokens_predicted - counted - 1;
  return { token: entry.id, logprob: entry.logprob, top, bytes: entry.bytes, hidden };
}

/** Adds to the reply as many of `steps` as belong to it. */
function advance(llama: Llama, request: SampleRequest, progress: Progress, steps: Step[]): SampledTokens {
  const kept = steps.slice(0, request.maxTokens - progress.tokens.length);
  const stopAt = kept.findIndex(({ token }) => request.stopTokens.includes(token));
  if (stopAt >= 0) kept.length = stopAt + 1;
  for (const { token } of kept) progress.tokens.push(token);
  if (stopAt >= 0) progress.finishReason = "stop";
  else if (progress.tokens.length === request.maxTokens) progress.finishReason = "length";
  return checkedTokens(llama.server, kept, request.topLogprobs);
}

async function recover(llama: Llama, request: SampleRequest, before: number[], last: Sent): Promise<Step[]> {
  const { server, tokenizer } = llama;
  const lastSpelling = request.stopTokens.includes(last.token)
    ? Buffer.from(tokenizer.decode([last.token]))
    : undefined;
  const gap = { hidden: last.hidden, bytes: Buffer.from(last.bytes), last, lastSpelling };
  const steps = await hiddenSteps(gap, async (tokens, width) => {
    const body = bodyWithIds("prompt", promptWith(request, before.concat(tokens)), {
      model: llama.model,
      lora: llama.lora,
      cache_prompt: llama.useCache,
      n_predict: 1,
      n_probs: width,
      post_sampling_probs: false,
      // The candidates are listed before any bias.
      logit_bias: { [llama.plainToken]: 1000 },
      response_fields: ["completion_probabilities"],
    });
    const reply = await server.json<Chunk>({ path: "/completion", body, signal: request.signal });
    return reply.completion_probabilities?.[0]?.top_logprobs ?? [];
  });
  if (!steps) throw server.badReply("skipped tokens inside a character, and they could not be found again");
  return steps;
}

/** The server notices a closed stream a token or two later. Until then, a request would miss that slot's cache. */
async function slotReleased({ server }: Llama, seed: number, signal: AbortSignal | undefined): Promise<void> {
  type Slot = { is_processing: boolean; params?: { seed: number } };
  for (let poll = 0; poll < SLOT_POLLS; poll++) {
    // Each answer waits for one step of the model. With --no-slots there is none, which only costs time.
    const slots = await server.json<Slot[]>({ path: "/slots", signal }).catch(() => []);
    if (!slots.some((slot) => slot.is_processing && slot.params?.seed === seed)) return;
  }
}

/**
 * One streamed request. At a split character it hangs up, recovers the hidden tokens and returns, so that the next
 * request goes on from there. A schema's state cannot be handed on, so under one it reads to the end first.
 */
async function* extend(llama: Llama, request: SampleRequest, progress: Progress): AsyncGenerator<SampledTokens> {
  const { server } = llama;
  // Each request starts the random numbers afresh, so a later one needs a seed of its own.
  const seed = (((request.seed ?? randomInt(SEED_LIMIT)) + progress.tokens.length * 0x9e3779b9) >>> 0) % SEED_LIMIT;
  const body = requestBody(llama, request, progress.tokens, seed);
  const waiting: Sent[] = [];
  let counted = 0;
  let final: Chunk | undefined;
  let hungUp = false;
  for await (const chunks of replyChunks<Chunk>(server, { path: "/completion", body, signal: request.signal }, true)) {
    const ready: Sent[] = [];
    for (const chunk of chunks) {
      progress.cachedTokens ??= chunk.timings?.cache_n;
      if (chunk.stop) final = chunk;
      if (final) break;
      const sent = sentOf(server, chunk, counted);
      counted = chunk.tokens_predicted;
      (sent.hidden > 0 || waiting.length > 0 ? waiting : ready).push(sent);
    }
    if (ready.length > 0) yield advance(llama, request, progress, ready);
    hungUp = progress.finishReason !== undefined || (waiting.length > 0 && !request.jsonSchema);
    if (hungUp) break;
  }

  if (!final && !hungUp) throw server.badReply("ended before it was finished");
  if (!final && progress.finishReason !== "stop") await slotReleased(llama, seed, request.signal);
  if (progress.finishReason) return;
  // Without a schema, what had arrived after the gap is dropped, so that a seed gives the same reply every time.
  const kept = request.jsonSchema ? waiting : waiting.slice(0, 1);
  for (const sent of kept) {
    const hidden = sent.hidden > 0 ? await recover(llama, request, progress.tokens, sent) : [];
    yield advance(llama, request, progress, [...hidden, sent]);
    if (progress.finishReason) return;
  }
  if (!final || kept.length < waiting.length) return;
  if (final.stop_type !== "eos") progress.finishReason = "length";
  else if (final.tokens_predicted === counted) progress.finishReason = "stop";
  else throw server.badReply("ends inside a character, with tokens that the server does not report");
}

async function* generate(base: Llama, request: SampleRequest): AsyncGenerator<SampledTokens | SampleEnd> {
  const { version, cacheSalt, signal } = request;
  const lora = version && (await scalesFor(base.server, version, signal));
  if (lora || cacheSalt !== undefined) base.useCache = false;
  const llama = lora ? { ...base, lora } : base;
  const progress: Progress = { tokens: [] };
  while (!progress.finishReason) yield* extend(llama, request, progress);
  yield { type: "end", finishReason: progress.finishReason, cachedTokens: progress.cachedTokens };
}
