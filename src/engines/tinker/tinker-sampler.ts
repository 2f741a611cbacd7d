import { CallError } from "../../trace/errors.ts";
import { roomAfter, type SampledTokens, type SampleEnd, type SampleRequest, type Sampler } from "../sampler.ts";
import { cancelled } from "./connection.ts";
import type { Engine } from "./engine.ts";
import type { SampleResult } from "./messages.ts";
import type { Asked } from "./sampling-session.ts";

/** Servers keep a seed in a signed 32-bit number. */
const SEEDS = 2 ** 31;

/** JAX compiles anew for each cap, and a cap that is the room left differs with each prompt. At most a quarter more. */
function roundedCap(maxTokens: number): number {
  const grain = Math.max(8, 2 ** (Math.floor(Math.log2(maxTokens)) - 2));
  return Math.ceil(maxTokens / grain) * grain;
}

/** Rejects as soon as the signal aborts, even while the job waits its turn or loads weights for others too. */
function unlessAborted<Result>(job: Promise<Result>, signal: AbortSignal | undefined): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(cancelled());
    signal?.addEventListener("abort", abort);
    job.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}

export function tinkerSampler({ server, weights, traits, limits }: Engine): Sampler {
  const { contextLength } = limits;

  function draw(request: SampleRequest, maxTokens: number): Promise<SampleResult> {
    const { prompt, version, temperature, topK, topP, seed, stopTokens, signal } = request;
    const sampling_params: Asked["sampling_params"] = {
      max_tokens: traits.isJax ? roundedCap(maxTokens) : maxTokens,
      temperature,
      top_k: topK || -1,
      top_p: topP,
      seed: seed === undefined ? undefined : ((seed % SEEDS) + SEEDS) % SEEDS,
      // The protocol stops on ids or on strings, never both. The caller cuts at the strings.
      stop: stopTokens,
    };
    const drawn = weights.withSampler(version, (sampler) => sampler.sample(prompt, { sampling_params }, signal));
    return unlessAborted(drawn, signal);
  }

  async function* sample(request: SampleRequest): AsyncGenerator<SampledTokens | SampleEnd> {
    if (request.signal?.aborted) throw cancelled();
    if (request.minP > 0) {
      throw new CallError("invalid_request", "min_p cannot be honoured: the Tinker protocol has no such setting.", {
        param: "min_p",
      });
    }
    const maxTokens = Math.min(request.maxTokens, roomAfter(request.prompt, contextLength));
    const { tokens, logprobs, stopped, cachedTokens } = await draw(request, maxTokens);
    if (logprobs.length !== tokens.length || logprobs.some(Number.isNaN)) {
      throw server.connection.upstream.badReply("lacks a logprob for some of its tokens");
    }
    yield { type: "tokens", tokens: tokens.subarray(0, maxTokens), logprobs: logprobs.subarray(0, maxTokens) };
    yield { type: "end", finishReason: stopped && tokens.length <= maxTokens ? "stop" : "length", cachedTokens };
  }

  return {
    contextLength,
    logprobKind: traits.logprobKind,
    supports: new Set(["versions"]),
    lacksMinP: true,
    sample,
    close: () => server.close(),
  };
}
