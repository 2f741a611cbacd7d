// Stand-ins for vLLM, SGLang and llama-server, over the toy model. test/oracles checks the first two formats against
// those projects' own code, and test/real runs the third.
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { LogprobKind } from "../../src/trace/trace.ts";
import { type Ranked, TOY_END, type ToySettings, toyBytes, toyExperts, toyReply, toyTokenizer } from "./toy-model.ts";

/** Whatever JSON a request or reply holds. */
export type Wire = ReturnType<typeof JSON.parse>;

export interface FakeOptions {
  engine: "vllm" | "sglang" | "llamacpp";
  contextLength?: number;
  decode?(ids: number[]): string;
  /** The token that the model prefers after this context. */
  favour?(context: number[]): number | undefined;
  logprobKind?: LogprobKind;
  /** Turns routing on. SGLang has only its own encoding. The last two come only with whole replies, as they really do. */
  routing?: "int32" | "npy" | "object" | "lists";
  experts?: number;
  /** An older build, which returns the routing of every position. */
  ignoresRoutingStart?: boolean;
  masks?: boolean;
  /** SGLang's --incremental-streaming-output. */
  incremental?: boolean;
  /** SGLang's --enable-deterministic-inference. */
  deterministic?: boolean;
  /** Turns on the routes that load adapters. It holds their paths, by name. */
  adapters?: Map<string, string>;
  /** Changes a reply's chunks before they are sent. */
  tamper?(chunks: Wire[]): Wire[];
  /** Answers a sampling request in place of the fake. `chunks` is what it would have sent. */
  respond?(response: ServerResponse, chunks: Wire[]): void;
}

const logprobIn = (ranked: Ranked, id: number) => ranked.find(({ token }) => token === id)!.logprob;
const base64 = ({ buffer }: Uint8Array | Uint16Array | Int32Array) => Buffer.from(buffer).toString("base64");

function settingsOf(prompt: number[], maxTokens: number, seed: number, fields: Wire): ToySettings {
  const { temperature, top_k: topK, top_p: topP, min_p: minP, logit_bias: logitBias } = fields;
  return { prompt, maxTokens, temperature, topK, topP, minP, seed, logitBias, stopTokens: fields.stop_token_ids };
}

function routingFields(options: FakeOptions, prompt: number[], completion: number[], from = 0) {
  const { routing, experts = 64 } = options;
  const all = [...prompt, ...completion.slice(0, -1)].map((token, position) => toyExperts(position, token, experts));
  const start = options.ignoresRoutingStart ? 0 : from;
  const ids = all.slice(start).flat(2);
  const shape = [all.length - start, 3, 2];
  const narrow = experts > 256 ? Uint16Array.from(ids) : Uint8Array.from(ids);
  const size = narrow.BYTES_PER_ELEMENT;
  if (routing === "int32") return { routed: base64(Int32Array.from(ids)) };
  if (routing === "object") return { routed: { data: base64(narrow), shape, start, dtype: `uint${8 * size}` } };
  if (routing === "lists") return { routed: all.slice(prompt.length), promptRows: all.slice(0, prompt.length) };
  if (routing !== "npy") return {};
  const header = `{'descr': '${size === 1 ? "|u1" : "<u2"}', 'fortran_order': False, 'shape': (${shape.join(", ")}), }`;
  const prefix = Buffer.from(`\x93NUMPY\x01\x00\x76\x00${header.padEnd(117)}\n`, "latin1");
  return { routed: Buffer.concat([prefix, Buffer.from(narrow.buffer)]).toString("base64") };
}

function vllmChunks(options: FakeOptions, body: Wire, cached: number) {
  const { token_ids: prompt, sampling_params: params, stream } = body;
  const { steps, stopped } = toyReply(settingsOf(prompt, params.max_tokens, params.seed, params), options.favour);
  const choiceOf = (some: typeof steps) => ({
    token_ids: some.map(({ token }) => token),
    logprobs: {
      content: some.map((step) => {
        const ranked = step[options.logprobKind ?? "raw"];
        const top = ranked.slice(0, params.logprobs).map(({ token, logprob }) => ({ token_id: token, logprob }));
        return { token_id: step.token, logprob: logprobIn(ranked, step.token), top_logprobs: top };
      }),
    },
    sampling_mask: options.masks ? some.map(({ truncated }) => truncated.map(({ token }) => token)) : null,
  });
  const whole = choiceOf(steps);
  const { routed, promptRows } = routingFields(options, prompt, whole.token_ids, params.routed_experts_prompt_start);
  const choices = stream ? steps.map((step) => choiceOf([step])) : [whole];
  const routed_experts = !stream || options.routing === "npy" ? routed : null;
  Object.assign(choices.at(-1)!, { finish_reason: stopped ? "stop" : "length", routed_experts });
  const usage = { prompt_tokens_details: { cached_tokens: cached } };
  if (!stream) return [{ choices, usage, prompt_routed_experts: promptRows }];
  return [...choices.map((choice) => ({ choices: [choice] })), { choices: [], usage }];
}

function sglangChunks(options: FakeOptions, body: Wire, cached: number) {
  const { input_ids: prompt, sampling_params: params, stream } = body;
  const seed = params.sampling_seed ?? (options.deterministic ? 42 : undefined);
  const settings = settingsOf(prompt, params.max_new_tokens, seed, params);
  const { steps, stopped } = toyReply(settings, options.favour);
  const triple = ({ token, logprob }: Ranked[number]) => [logprob, token, null];
  return (stream ? steps.map((_, index) => index + 1) : [steps.length]).map((count) => {
    const some = steps.slice(stream && options.incremental ? count - 1 : 0, count);
    const done = count === steps.length;
    const ids = steps.map(({ token }) => token);
    const routed = done && body.return_routed_experts;
    return {
      output_ids: some.map(({ token }) => token),
      meta_info: {
        finish_reason: done ? { type: stopped ? "stop" : "length" } : null,
        prompt_tokens: prompt.length,
        completion_tokens: count,
        cached_tokens: cached,
        output_token_logprobs: some.map(({ token, tempered }) => [logprobIn(tempered, token), token, null]),
        output_top_logprobs: some.map(({ tempered }) => tempered.slice(0, body.top_logprobs_num).map(triple)),
        output_token_sampling_mask:
          options.masks && body.return_sampling_mask
            ? some.map(({ truncated }) => truncated.map(({ token }) => token))
            : undefined,
        routed_experts: routed ? routingFields(options, prompt, ids, body.routed_experts_start_len).routed : undefined,
      },
    };
  });
}

/** As the real server does, it holds back a token that leaves a character unfinished. */
function llamaChunks(options: FakeOptions, body: Wire, cached: number) {
  const fields = { temperature: 0, ...body, stop_token_ids: [TOY_END] };
  const { steps, stopped } = toyReply(settingsOf(body.prompt, body.n_predict, body.seed, fields), options.favour);
  const listed = (id: number) => (id === TOY_END ? [] : toyBytes(id));
  const chunks: Wire[] = [];
  let bytes: number[] = [];
  steps.forEach(({ token, raw }, index) => {
    bytes.push(...(body.preserved_tokens?.includes("<end>") ? toyBytes(token) : listed(token)));
    if (/([\xc0-\xdf]|[\xe0-\xef].?|[\xf0-\xf7].{0,2})$/s.test(String.fromCharCode(...bytes))) return;
    const top_logprobs = raw
      .slice(0, body.n_probs)
      .map(({ token: id, logprob }) => ({ id, logprob, bytes: listed(id) }));
    const completion_probabilities = [{ id: token, bytes, logprob: logprobIn(raw, token), top_logprobs }];
    const timings = { cache_n: body.cache_prompt ? cached : 0 };
    chunks.push({ stop: false, tokens_predicted: index + 1, timings, completion_probabilities });
    bytes = [];
  });
  if (!body.stream) return chunks;
  return [...chunks, { stop: true, stop_type: stopped ? "eos" : "limit", tokens_predicted: steps.length }];
}

const SAMPLING_ROUTES = {
  vllm: { path: "/inference/v1/generate", chunksFor: vllmChunks },
  sglang: { path: "/generate", chunksFor: sglangChunks },
  llamacpp: { path: "/completion", chunksFor: llamaChunks },
};

function otherRoutes(options: FakeOptions, body: Wire): Wire {
  const { engine, contextLength = 256, decode = toyTokenizer.decode, deterministic } = options;
  const spelled = body?.tokens && decode(body.tokens);
  return {
    vllm: {
      "/v1/models": { data: [{ id: "served", root: "toy", max_model_len: contextLength }] },
      "/detokenize": { prompt: spelled },
    },
    sglang: {
      "/server_info": { max_req_input_len: contextLength, enable_deterministic_inference: deterministic },
      "/detokenize": { text: spelled },
    },
    llamacpp: {
      "/props": { model_alias: "served", default_generation_settings: { n_ctx: contextLength } },
      "/detokenize": { content: spelled },
      "/slots": [],
      "/lora-adapters": [],
    },
  }[engine];
}

/** The status and body for a request that loads, unloads or names an adapter, unless it is to be sampled. */
function adapterReply({ engine, adapters }: FakeOptions, path: string, body: Wire): [number, Wire] | undefined {
  const refusal = (status: number, message: string): [number, Wire] => [status, { error: { message } }];
  const name = body?.lora_name ?? body?.lora_path ?? body?.model ?? "served";
  if (!adapters || name === "served") return undefined;
  if (path.endsWith("/load_lora_adapter")) {
    if (adapters.has(name)) return refusal(400, `The lora adapter '${name}' has already been loaded.`);
    adapters.set(name, body.lora_path);
    return [200, {}];
  }
  if (!adapters.has(name)) {
    return refusal(404, engine === "vllm" ? `The model \`${name}\` does not exist.` : `${name} has never been loaded`);
  }
  if (!path.endsWith("/unload_lora_adapter")) return undefined;
  adapters.delete(name);
  return [200, {}];
}

export function writeEvents(response: ServerResponse, chunks: Wire[]) {
  if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
  for (const chunk of chunks) response.write(`data: ${JSON.stringify(chunk)}\n\n`);
}

/** `options` is read at each request, so a test can set a fault once the sampler has been opened. */
export async function startFakeTokenServer(options: FakeOptions) {
  const requests: { body: Wire; text: string; authorization?: string }[] = [];
  const salts = new Set<unknown>();
  const { path, chunksFor } = SAMPLING_ROUTES[options.engine];
  const server = createServer(async (request, response) => {
    const source = await text(request);
    const body = source && JSON.parse(source);
    const [status, answer] = adapterReply(options, request.url!, body) ?? [];
    if (status) return response.writeHead(status).end(JSON.stringify(answer));
    if (request.url !== path) {
      const reply = otherRoutes(options, body)[request.url!];
      return response.writeHead(reply ? 200 : 404).end(JSON.stringify(reply ?? { detail: "Not Found" }));
    }
    requests.push({ body, text: source, authorization: request.headers.authorization });
    const honest = chunksFor(options, body, salts.has(body.cache_salt) ? 1 : 0);
    salts.add(body.cache_salt);
    const chunks = options.tamper?.(honest) ?? honest;
    if (options.respond) return options.respond(response, chunks);
    if (!body.stream) return response.end(JSON.stringify(chunks[0]));
    writeEvents(response, chunks);
    response.end(options.engine === "llamacpp" ? "" : "data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    options,
    /** The sampling requests, oldest first. */
    requests,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
