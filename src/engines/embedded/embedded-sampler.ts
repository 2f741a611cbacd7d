import { randomInt } from "node:crypto";
import { Readable } from "node:stream";
import { CallError, messageOf } from "../../trace/errors.ts";
import type { SampledTokens, SampleEnd, SampleRequest, Sampler } from "../sampler.ts";
import type { WorkerClient } from "./worker-client.ts";

/** Finding them takes time in the square of their number, and every other reply waits for it. */
const MOST_TOP_LOGPROBS = 256;

interface Limits {
  contextLength: number;
  vocabSize: number;
}

export function embeddedSampler(client: WorkerClient, limits: Limits): Sampler {
  return {
    contextLength: limits.contextLength,
    logprobKind: "tempered",
    supports: new Set([
      "versions",
      "topLogprobs",
      "frequencyPenalty",
      "presencePenalty",
      "repetitionPenalty",
      "logitBias",
    ]),
    sample: (request) => sample(client, limits, request),
    close: () => client.close(),
  };
}

async function* sample(
  client: WorkerClient,
  limits: Limits,
  { signal, ...request }: SampleRequest,
): AsyncGenerator<SampledTokens | SampleEnd> {
  checkRequest(request, limits);
  const maxTokens = Math.min(request.maxTokens, limits.contextLength - request.prompt.length);
  const seed = request.seed ?? randomInt(2 ** 47);
  const events = new Readable({ objectMode: true, read() {} });
  const finished = new AbortController();
  const cancel = (): void => {
    finished.abort();
    events.push(null);
  };
  const emit = (event: SampledTokens | SampleEnd | { type: "error"; error: unknown }): void => {
    if (!finished.signal.aborted) events.push(event);
  };
  try {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", cancel);
    client
      .call("sample", { ...request, maxTokens, seed }, { onTokens: emit, signal: finished.signal })
      .then(emit, (error) => emit({ type: "error", error }));
    for await (const event of events) {
      if (signal?.aborted) break;
      if (event.type === "error") throw event.error;
      yield event;
      if (event.type === "end") return;
    }
    signal?.throwIfAborted();
  } catch (cause) {
    if (signal?.aborted) throw new CallError("cancelled", "The request was cancelled.", { cause });
    throw cause instanceof CallError ? cause : new CallError("provider", messageOf(cause), { cause });
  } finally {
    signal?.removeEventListener("abort", cancel);
    finished.abort();
  }
}

function checkRequest(request: SampleRequest, { contextLength, vocabSize }: Limits): void {
  const { prompt, maxTokens, temperature, topP, minP, repetitionPenalty = 1, logitBias = {} } = request;
  const { topLogprobs = 0 } = request;
  if (prompt.length >= contextLength) {
    throw new CallError(
      "context_length",
      `The prompt has ${prompt.length} tokens, which leaves no room for a reply in the context of ${contextLength}.`,
    );
  }
  const isToken = (id: number): boolean => Number.isInteger(id) && id >= 0 && id < vocabSize;
  const rules: [param: string, holds: boolean, demand: string][] = [
    ["prompt", prompt.length > 0 && prompt.every(isToken), `must be one or more token ids below ${vocabSize}`],
    ["logit_bias", Object.keys(logitBias).map(Number).every(isToken), `must name token ids below ${vocabSize}`],
    ["max_tokens", maxTokens >= 1, "must be at least 1"],
    ["temperature", temperature >= 0, "must be at least 0"],
    ["top_p", topP >= 0 && topP <= 1, "must be from 0 to 1"],
    ["min_p", minP >= 0 && minP <= 1, "must be from 0 to 1"],
    ["top_logprobs", topLogprobs >= 0 && topLogprobs <= MOST_TOP_LOGPROBS, `must be from 0 to ${MOST_TOP_LOGPROBS}`],
    ["repetition_penalty", repetitionPenalty > 0, "must be above 0"],
    ["response_format", request.jsonSchema === undefined, "is not supported by the embedded engine"],
  ];
  for (const [param, holds, demand] of rules) {
    if (!holds) throw new CallError("invalid_request", `${param} ${demand}.`, { param });
  }
}
