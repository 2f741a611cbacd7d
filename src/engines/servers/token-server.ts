// The engines vllm, sglang and llamacpp: a Sampler over one or more servers of one kind.
import { posix } from "node:path";
import { UsageError } from "../../trace/errors.ts";
import { roomAfter, type SampledTokens, type SampleEnd, type SampleRequest, type Sampler } from "../sampler.ts";
import { Upstream } from "../upstream.ts";
import { llamacpp } from "./llamacpp.ts";
import { type ProbedServer, probe } from "./probe.ts";
import type { ConnectOptions } from "./protocol.ts";
import { sglang } from "./sglang.ts";
import { SharedVersions, type SharingOptions } from "./shared-versions.ts";
import { vllm } from "./vllm.ts";

const PROTOCOLS = { vllm, sglang, llamacpp };

export interface TokenServerOptions extends ConnectOptions, SharingOptions {
  engine: keyof typeof PROTOCOLS;
  /** Each server's root. A trailing `/v1` is ignored. */
  urls: readonly string[];
  apiKey?: string;
  /** A learner will make new versions, so a server that cannot load them is refused at the start. */
  paired?: boolean;
}

/** Checks every server before it resolves, and throws a `UsageError` that says what to change. */
export async function openTokenServer(options: TokenServerOptions): Promise<Sampler> {
  const { engine, apiKey } = options;
  const protocol = PROTOCOLS[engine];
  refuseUnusable(options);
  const shared = protocol.adapters && new SharedVersions(protocol.adapters, options);
  const upstream = new Upstream({
    urls: options.urls.map((url) => url.replace(/\/v1\/?(?=$|\?)/, "")),
    headers: apiKey ? { authorization: `Bearer ${apiKey}` } : {},
    secrets: apiKey ? [apiKey] : [],
  });
  try {
    const probed = await Promise.all(upstream.servers.map((server) => probe(server, protocol, options)));
    for (const server of options.paired ? upstream.servers : []) {
      const obstacle = await shared?.obstacle(server);
      if (obstacle) throw new UsageError(obstacle);
    }
    return samplerOver(upstream, probed, shared, options);
  } catch (error) {
    await upstream.close();
    throw error;
  }
}

function refuseUnusable({ engine, routing, samplingMasks, paired, sharedDir, sharedAs }: TokenServerOptions): void {
  const protocol = PROTOCOLS[engine];
  if ((routing && !protocol.howToGetRouting) || (samplingMasks && !protocol.howToGetMasks)) {
    throw new UsageError(`The ${engine} engine returns no expert routing or sampling masks. Use vllm or sglang.`);
  }
  if ((paired || sharedDir !== undefined) && !protocol.adapters) {
    throw new UsageError(`The ${engine} engine cannot load new versions while it runs. Use vllm or sglang.`);
  }
  // A server would take a relative path for a hub id.
  if (sharedAs !== undefined && (sharedDir === undefined || !posix.isAbsolute(sharedAs))) {
    throw new UsageError("--shared-as is the absolute path under which the server sees --shared-dir. Give both.");
  }
}

function samplerOver(
  upstream: Upstream,
  probed: ProbedServer[],
  shared: SharedVersions | undefined,
  options: TokenServerOptions,
): Sampler {
  const { engine } = options;
  const { logprobKind } = probed[0]!;
  if (probed.some((server) => server.logprobKind !== logprobKind)) {
    const kinds = upstream.servers.map(({ url }, index) => `${probed[index]!.logprobKind} at ${url}`).join(", ");
    throw new UsageError(`The servers' logprobs differ in kind: ${kinds}. Start them all with the same flags.`);
  }
  const contextLength = Math.min(...probed.map(({ connection }) => connection.contextLength));
  const extras = (["routing", "samplingMasks"] as const).filter((extra) => options[extra]);

  async function* sample(request: SampleRequest): AsyncGenerator<SampledTokens | SampleEnd> {
    const room = roomAfter(request.prompt, contextLength);
    const server = upstream.pick(request.affinity);
    const { connection, canStream } = probed[upstream.servers.indexOf(server)]!;
    const stream = canStream && (request.stream ?? true);
    const fitted = { ...request, stream, maxTokens: Math.min(request.maxTokens, room) };
    try {
      if (shared && request.version)
        yield* shared.serve(server, request.version, (name) => connection.sample(fitted, name));
      else yield* connection.sample(fitted);
    } catch (error) {
      // Ids and logprobs are checked one by one. A schema for the lists around them would slow every token.
      throw error instanceof TypeError ? server.badReply(`is not shaped as ${engine}'s are`, error.message) : error;
    }
  }

  return {
    contextLength,
    logprobKind,
    supports: new Set([...PROTOCOLS[engine].settings, ...extras, "versions" as const]),
    sample,
    async close() {
      await shared?.close();
      await upstream.close();
    },
  };
}
