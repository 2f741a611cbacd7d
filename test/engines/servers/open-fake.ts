import { onTestFinished } from "vitest";
import type { SampleRequest } from "../../../src/engines/sampler.ts";
import { openTokenServer, type TokenServerOptions } from "../../../src/engines/servers/token-server.ts";
import { type FakeOptions, startFakeTokenServer } from "../../support/fake-token-server.ts";
import { toyConfig, toyTokenizer } from "../../support/toy-model.ts";
import { collect, sampleRequest } from "../sampler-contract.ts";

export const ENGINES = ["vllm", "sglang", "llamacpp"] as const;
export const PROMPT = [104, 101, 108, 108, 111];
export const TOY = { model: "toy", tokenizer: toyTokenizer, config: toyConfig };

/** A fake that stops when the running test ends. */
export async function fakeServer(options: FakeOptions) {
  const fake = await startFakeTokenServer(options);
  onTestFinished(fake.close);
  return fake;
}

export async function openFake(options: FakeOptions, overrides: Partial<TokenServerOptions> = {}) {
  const fake = await fakeServer(options);
  const wanted = { routing: options.routing !== undefined, samplingMasks: options.masks };
  const sampler = await openTokenServer({ ...TOY, engine: options.engine, urls: [fake.url], ...wanted, ...overrides });
  onTestFinished(() => sampler.close());
  fake.requests.length = 0;
  return { fake, sampler, run: (request?: Partial<SampleRequest>) => collect(sampler, sampleRequest(PROMPT, request)) };
}
