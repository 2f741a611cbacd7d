// The engines vllm, sglang and llamacpp: a Sampler over one or more servers of one kind.
import { CallError, UsageError } from "../../trace/errors.ts";
import type { SampledTokens, SampleEnd, SampleRequest, Sampler } from "../sampler.ts";
import { Upstream } from "../upstream.ts";
import { llamacpp } from "./llamacpp.ts";
import { type ProbedServer, probe } from "./probe.ts";
import type { ConnectOptions } from "./protocol.ts";
import { sglang } from "./sglang.ts";
import { vllm } from "./vllm.ts";

const PROTOCOLS = { vllm, sglang, llamacpp };

export interface TokenServerOptions extends ConnectOptions {
  engine: keyof typeof PROTOCOLS;
  /** Each server's root. A trailing `/v1` is ignored. */
  urls: readonly string[];
  apiKey?: string;
}

/** Checks every server before it resolves, and throws a `UsageError` that says what to change. */
export async function openTokenServer(options: TokenServerOptions): Promise<Sampler> {
  const { engine, apiKey } = options;
  const protocol = PROTOCOLS[engine];
  if ((options.routing && !protocol.howToGetRouting) || (options.samplingMasks && !protocol.howToGetMasks)) {
    throw new UsageError(`The ${engine} engine returns no expert routing or sampling masks. Use vllm or sglang.`);
  }
  const upstream = new Upstream({
    urls: options.urls.map((url) => url.replace(/\/v1\/?(?=$|\?)/, "")),
    headers: apiKey ? { authorization: `Bearer ${apiKey}` } : {},
    secrets: apiKey ? [apiKey] : [],
  });
  try {
    const probed = await Promise.all(upstream.servers.map((server) => probe(server, protocol, options)));
    return samplerOver(upstream, probed, options);
  } catch (error) {
    await upstream.close();
    throw error;
  }
}

function samplerOver(upstream: Upstream, probed: ProbedServer[], options: TokenServerOptions): Sampler {
  const { engine } = options;
  const { logprobKind } = probed[0]!;
  if (probed.some((server) => server.logprobKind !== logprobKind)) {
    const kinds = upstream.servers.map(({ url }, index) => `${probed[index]!.logprobKind} at ${url}`).join(", ");
    throw new UsageError(`The servers' logprobs differ in kind: ${kinds}. Start them all with the same flags.`);
  }
  const contextLength = Math.min(...probed.map(({ connection }) => connection.contextLength));
  const extras = (["routing", "samplingMasks"] as const).filter((extra) => options[extra]);

  async function* sample(request: SampleRequest): AsyncGenerator<SampledTokens | SampleEnd> {
    if (request.version) throw new CallError("invalid_request", `The ${engine} engine cannot serve adapters.`);
    const room = contextLength - request.prompt.length;
    if (room < 1) {
      const limit = `This model's maximum context length is ${contextLength} tokens`;
      throw new CallError("context_length", `${limit}, and the prompt alone has ${request.prompt.length}.`);
    }
    const { connection, canStream } = probed[upstream.servers.indexOf(upstream.pick(request.affinity))]!;
    const stream = canStream && (request.stream ?? true);
    yield* connection.sample({ ...request, stream, maxTokens: Math.min(request.maxTokens, room) });
  }

  return {
    contextLength,
    logprobKind,
    supports: new Set([...PROTOCOLS[engine].settings, ...extras]),
    sample,
    close: () => upstream.close(),
  };
}
