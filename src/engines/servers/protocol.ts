// What one kind of token server must provide, and the checks that all their replies go through.
import type { TextCodec } from "../../render/renderer.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { SamplingMask } from "../../trace/trace.ts";
import type { OptionalSetting, SampledTokens, SampleEnd, SampleRequest } from "../sampler.ts";
import type { UpstreamServer } from "../upstream.ts";

export interface ConnectOptions {
  model: string;
  tokenizer: TextCodec;
  /** The model's config.json. */
  config: JsonObject;
  /** Ask for a mixture-of-experts model's routing. */
  routing?: boolean;
  /** Ask for the ids that survived top-k, top-p and min-p. */
  samplingMasks?: boolean;
}

/** One running server. */
export interface Connection {
  contextLength: number;
  /** The server's own spelling of these ids, special tokens included. */
  decode(tokens: Uint32Array): Promise<string>;
  /** The request fits the context, `maxTokens` included. `adapter` is the name under which its version was loaded. */
  sample(request: SampleRequest, adapter?: string): AsyncIterable<SampledTokens | SampleEnd>;
}

/** How a running server is told to load a PEFT folder. */
export interface AdapterRoutes {
  /** Takes `lora_name` and `lora_path`. */
  load: string;
  /** Takes `lora_name`. */
  unload: string;
  /** What the server says when it is asked to sample or unload an adapter that it does not have. */
  unknownName: RegExp;
  howToAllow: string;
}

export interface Protocol {
  settings: readonly OptionalSetting[];
  /** What to tell a user whose server does not answer as it should. */
  howToStart: string;
  /** The same for routing and for masks; absent where the server has no such thing. */
  howToGetRouting?: string;
  howToGetMasks?: string;
  /** Absent where the server loads none, and its connection looks for a request's version among those it has. */
  adapters?: AdapterRoutes;
  connect(server: UpstreamServer, options: ConnectOptions): Promise<Connection>;
}

export interface Scored {
  token: number;
  logprob: number;
}

/** A token as the server reported it, not yet checked. */
export interface Step extends Scored {
  top?: Scored[] | undefined;
}

/** vLLM writes this for a missing value; the others write null, or the lowest float32. */
const FLOOR = -9999;
/** Rounding can put the logprob of a certain token just above 0. */
const CEILING = 1e-3;

function isLogprob(value: unknown): boolean {
  return typeof value === "number" && value > FLOOR && value < CEILING;
}

export function checkedTokens(server: UpstreamServer, steps: readonly Step[], topLogprobs = 0): SampledTokens {
  const tokens = new Uint32Array(steps.length);
  const logprobs = new Float32Array(steps.length);
  steps.forEach(({ token, logprob }, index) => {
    tokens[index] = token;
    logprobs[index] = logprob;
    if (tokens[index] !== token) throw server.badReply(`has ${token} for a token id`);
    if (!isLogprob(logprob)) throw server.badReply(`has no real logprob for token ${token}, but ${logprob}`);
  });
  if (topLogprobs === 0) return { type: "tokens", tokens, logprobs };
  const alternatives = steps.map(({ top }) => {
    if (!top?.length) throw server.badReply("lacks the top logprobs that were asked for");
    const possible = top.filter(({ logprob }) => isLogprob(logprob));
    return possible.sort((a, b) => b.logprob - a.logprob).slice(0, topLogprobs);
  });
  return { type: "tokens", tokens, logprobs, alternatives };
}

/** `rows` holds the surviving ids of each of `sampled` tokens, or nothing where the server sent no masks. */
export function checkedMask(server: UpstreamServer, rows: number[][], sampled: number): SamplingMask | undefined {
  if (rows.length === 0) return undefined;
  if (rows.length !== sampled) throw server.badReply(`has ${rows.length} sampling masks for ${sampled} tokens`);
  const ids = rows.flat();
  if (!rows.every(Array.isArray) || ids.some((id) => id !== id >>> 0)) {
    throw server.badReply("has a sampling mask that is not a list of token ids");
  }
  return { ids: Uint32Array.from(ids), counts: Uint32Array.from(rows, (row) => row.length) };
}
