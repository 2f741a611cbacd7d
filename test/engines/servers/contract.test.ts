import { afterAll } from "vitest";
import { openTokenServer } from "../../../src/engines/servers/token-server.ts";
import { type FakeOptions, startFakeTokenServer } from "../../support/fake-token-server.ts";
import { describeSampler } from "../sampler-contract.ts";
import { PROMPT, TOY } from "./open-fake.ts";

const FAKES: Record<string, FakeOptions> = {
  vLLM: { engine: "vllm", routing: "npy" },
  "vLLM as prime-rl runs it": { engine: "vllm", routing: "object", logprobKind: "truncated" },
  SGLang: { engine: "sglang", routing: "int32" },
  "SGLang, incremental and deterministic": { engine: "sglang", incremental: true, deterministic: true },
  "llama-server": { engine: "llamacpp" },
};

for (const [name, options] of Object.entries(FAKES)) {
  const fake = await startFakeTokenServer(options);
  afterAll(fake.close);
  describeSampler(`a fake of ${name}`, {
    open: () =>
      openTokenServer({ ...TOY, engine: options.engine, urls: [fake.url], routing: Boolean(options.routing) }),
    prompt: Uint32Array.from(PROMPT),
  });
}
