// Before any real call: does this server run our model, and what do its replies hold?
import { messageOf, UsageError } from "../../trace/errors.ts";
import type { LogprobKind } from "../../trace/trace.ts";
import { kindOfLogprobs } from "../logprob-kind.ts";
import type { SampleEnd } from "../sampler.ts";
import type { UpstreamServer } from "../upstream.ts";
import type { Connection, ConnectOptions, Protocol } from "./protocol.ts";

export interface ProbedServer {
  connection: Connection;
  logprobKind: LogprobKind;
  /** False where routing comes only with whole replies. */
  canStream: boolean;
}

const SPELLING_TEXT = "Turnloom checks 1,234 ids: café, 漢字, 🙂 and def f(x): return x**2";
const SPELLING_SAMPLES = 64;
/** Many words could follow, so no one token has nearly all the probability. */
const OPEN_PROMPT = "Yesterday I saw a";

/** Some text, the end tokens, and words from all over the vocabulary. */
async function idsToCompare({ tokenizer, config }: ConnectOptions): Promise<Uint32Array> {
  const size = Number(config.vocab_size ?? 0);
  const spread = Array.from({ length: SPELLING_SAMPLES }, (_, index) => Math.floor((size * index) / SPELLING_SAMPLES));
  const words = spread.filter((id) => /^ ?[a-z]+$/i.test(tokenizer.decode([id])));
  const endTokens = [config.eos_token_id].flat().filter((id) => typeof id === "number");
  return Uint32Array.from([...(await tokenizer.encode(SPELLING_TEXT)), ...endTokens, ...words]);
}

/** Only ids cross the wire, so what counts is that both sides read them alike; decoders differ only in spacing. */
async function checkTokenizer(url: string, connection: Connection, options: ConnectOptions): Promise<void> {
  const ids = await idsToCompare(options);
  const ours = options.tokenizer.decode(ids).replace(/\s/g, "");
  const theirs = (await connection.decode(ids)).replace(/\s/g, "");
  if (ours === theirs) return;
  let at = 0;
  while (ours[at] === theirs[at]) at++;
  const [expected, found] = [ours, theirs].map((text) => JSON.stringify(text.slice(at, at + 20)));
  throw new UsageError(
    `The tokenizer at ${url} is not that of ${options.model}: ids that spell ${expected} here spell ${found} there. ` +
      "Give --model the hub id or folder of the model that the server runs.",
  );
}

/** Samples the likeliest token as the only survivor of truncation. A top-k of 1 would be taken for greedy. */
async function trial(
  connection: Connection,
  prompt: Uint32Array,
  temperature: number,
  stream: boolean,
): Promise<SampleEnd & { logprob: number }> {
  const request = { prompt, temperature, stream, maxTokens: 1, topK: 2, topP: 1e-6, minP: 0, stopTokens: [] };
  let logprob: number | undefined;
  for await (const event of connection.sample(request)) {
    if (event.type === "tokens") logprob ??= event.logprobs[0];
    else if (logprob !== undefined) return { ...event, logprob };
  }
  throw new Error("It sampled no token.");
}

async function examine(server: UpstreamServer, protocol: Protocol, options: ConnectOptions): Promise<ProbedServer> {
  const connection = await protocol.connect(server, options);
  if (!(connection.contextLength > 0)) throw new Error("It does not state its context length.");
  await checkTokenizer(server.url, connection, options);

  const prompt = await options.tokenizer.encode(OPEN_PROMPT);
  const streamed = await trial(connection, prompt, 1, true);
  const whole = await trial(connection, prompt, 2, false);
  if (options.routing && !whole.routing) {
    throw new UsageError(`${server.url} returns no expert routing. ${protocol.howToGetRouting}`);
  }
  if (options.samplingMasks && !whole.samplingMask) {
    throw new UsageError(`${server.url} returns no sampling masks. ${protocol.howToGetMasks}`);
  }
  const canStream = !(whole.routing && !streamed.routing) && !(whole.samplingMask && !streamed.samplingMask);
  return { connection, logprobKind: kindOfLogprobs(streamed.logprob, whole.logprob), canStream };
}

export async function probe(
  server: UpstreamServer,
  protocol: Protocol,
  options: ConnectOptions,
): Promise<ProbedServer> {
  try {
    return await examine(server, protocol, options);
  } catch (error) {
    if (error instanceof UsageError) throw error;
    const advice = `${protocol.howToStart} It must run ${options.model}.`;
    throw new UsageError(`The server at ${server.url} cannot be used. ${messageOf(error)}\n${advice}`, {
      cause: error,
    });
  }
}
