import { onTestFinished } from "vitest";
import { openRelay, type RelayOptions } from "../../src/engines/relay.ts";
import type { SampleEnd, SampleRequest, Sampler } from "../../src/engines/sampler.ts";
import { createGateway, type GatewayOptions } from "../../src/gateway/gateway.ts";
import type { Model, TokenModel } from "../../src/gateway/model.ts";
import { loadRenderer } from "../../src/render/load-renderer.ts";
import type { Renderer } from "../../src/render/renderer.ts";
import { openStore } from "../../src/store/store.ts";
import { scratchFolder } from "./scratch.ts";
import { writeTinyTokenizer } from "./tiny-tokenizer.ts";
import { listTraces } from "./traces.ts";

/** What the model says next: text, which gets a stop token after it, or exact ids. */
export type Line = string | ArrayLike<number>;
export type Script = Line[] | ((prompt: string, request: SampleRequest) => Line | Promise<Line>);

interface ScriptOptions {
  template?: string;
  renderer?: Renderer;
  supports?: Iterable<Sampler["supports"] extends ReadonlySet<infer T> ? T : never>;
  contextLength?: number;
  /** Awaited before each token. */
  beforeToken?(index: number, request: SampleRequest): unknown;
  /** Adds routing or masks to the end of a reply. */
  end?(request: SampleRequest, tokens: Uint32Array): Partial<SampleEnd>;
}

async function tinyRenderer(template?: string) {
  const folder = scratchFolder();
  await writeTinyTokenizer(folder, { template });
  return loadRenderer(folder);
}

/** A token model on the tiny tokenizer whose sampler follows a script. `seen` has what the engine saw and sampled. */
export async function scriptedModel(script: Script, options: ScriptOptions = {}) {
  const renderer = options.renderer ?? (await tinyRenderer(options.template));
  const seen: { request: SampleRequest; prompt: number[]; sampled: number[] }[] = [];
  const sampler: Sampler = {
    contextLength: options.contextLength ?? 1_000_000,
    logprobKind: "tempered",
    supports: new Set(options.supports ?? []),
    async *sample(request) {
      const exchange = { request, prompt: [...request.prompt], sampled: [] as number[] };
      const turn = seen.push(exchange) - 1;
      const line = Array.isArray(script)
        ? script[turn % script.length]!
        : await script(renderer.tokenizer.decode(request.prompt), request);
      const whole =
        typeof line === "string" ? [...(await renderer.tokenizer.encode(line)), renderer.stopTokens[0]!] : line;
      const tokens = Uint32Array.from(whole).subarray(0, request.maxTokens);
      for (const [index, token] of tokens.entries()) {
        await options.beforeToken?.(index, request);
        request.signal?.throwIfAborted();
        exchange.sampled.push(token);
        yield { type: "tokens", tokens: Uint32Array.of(token), logprobs: Float32Array.of(-(index + 1) / 8) };
      }
      const finishReason = tokens.length < whole.length ? "length" : "stop";
      yield { type: "end", finishReason, ...options.end?.(request, tokens) };
    },
    close: async () => {},
  };
  const model: TokenModel = {
    kind: "tokens",
    name: "tiny",
    renderer,
    sampler,
    variables: {},
    bridge: true,
    close: sampler.close,
  };
  return Object.assign(model, { seen });
}

/** A relay for the running test. */
export function relayModel(engine: RelayOptions["engine"], url: string): Model {
  const relay = openRelay({ engine, urls: [url], apiKey: "" });
  onTestFinished(relay.close);
  return { kind: "relay", name: undefined, relay, close: relay.close };
}

/** A store in a scratch folder, closed when the running test ends. */
export function scratchStore() {
  const store = openStore(scratchFolder());
  onTestFinished(() => store.close());
  return store;
}

/** A gateway on loopback for the running test. `url` has no /v1. */
export async function startGateway(model: Model | undefined, options: Partial<GatewayOptions> = {}) {
  const store = options.store ?? scratchStore();
  const gateway = createGateway({ ...options, store, model });
  const { url, close } = await gateway.listen();
  onTestFinished(close);
  return { url, store, gateway, traces: () => listTraces(store) };
}

export function post(url: string, body: unknown, init: RequestInit = {}) {
  const headers = { "content-type": "application/json", ...init.headers };
  return fetch(url, { method: "POST", body: JSON.stringify(body), ...init, headers });
}
