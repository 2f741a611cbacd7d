import { describe, expect, onTestFinished, test } from "vitest";
import { openTokenServer } from "../../../src/engines/servers/token-server.ts";
import { TOY_END, toyTokenizer } from "../../support/toy-model.ts";
import { collect, sampleRequest } from "../sampler-contract.ts";
import { ENGINES, fakeServer, openFake, PROMPT, TOY } from "./open-fake.ts";

const usageError = (message: RegExp) => ({ name: "UsageError", message: expect.stringMatching(message) });

describe.each(ENGINES)("opening %s", (engine) => {
  test("a server that reads one id differently is refused, whichever URL it is", async () => {
    const decode = (ids: number[]) => toyTokenizer.decode(ids.map((id) => (id === TOY_END ? 63 : id)));
    const [good, bad] = [await fakeServer({ engine }), await fakeServer({ engine, decode })];
    await expect(openTokenServer({ ...TOY, engine, urls: [good.url, bad.url] })).rejects.toMatchObject(
      usageError(RegExp(`tokenizer at ${bad.url} is not that of toy.*<end>.*--model`)),
    );
  });

  test("a server of another kind is refused, with the command that starts the right one", async () => {
    const other = await fakeServer({ engine: engine === "vllm" ? "sglang" : "vllm" });
    await expect(openTokenServer({ ...TOY, engine, urls: [other.url] })).rejects.toMatchObject(
      usageError(/Not Found\nStart it with `/),
    );
  });

  test("a server that returns no logprobs is refused", async () => {
    const tamper = (chunks: unknown[]) =>
      JSON.parse(JSON.stringify(chunks, (key, value) => (/logprobs|probabilities/.test(key) ? undefined : value)));
    await expect(openFake({ engine, tamper })).rejects.toMatchObject(usageError(/logprob/));
  });

  test("the shortest context counts, /v1 is ignored, and a trace stays with one server", async () => {
    const fakes = [await fakeServer({ engine, contextLength: 90 }), await fakeServer({ engine, contextLength: 70 })];
    const sampler = await openTokenServer({ ...TOY, engine, urls: fakes.map(({ url }) => `${url}/v1/`), apiKey: "k" });
    onTestFinished(() => sampler.close());
    expect(sampler.contextLength).toBe(70);
    for (const fake of fakes) fake.requests.length = 0;
    for (const affinity of "abaa") await collect(sampler, sampleRequest(PROMPT, { affinity }));
    expect(fakes.map(({ requests }) => requests.length).sort()).toEqual([1, 3]);
    expect(fakes[0]!.requests[0]!.authorization).toBe("Bearer k");
  });
});

test("vLLM is called by the name that it serves the model under", async () => {
  const { fake, run } = await openFake({ engine: "vllm" });
  await run();
  expect(fake.requests[0]!.body.model).toBe("served");
});

test("servers whose logprobs differ in kind are refused", async () => {
  const fakes = [await fakeServer({ engine: "vllm" }), await fakeServer({ engine: "vllm", logprobKind: "truncated" })];
  await expect(openTokenServer({ ...TOY, engine: "vllm", urls: fakes.map(({ url }) => url) })).rejects.toMatchObject(
    usageError(/raw at .* truncated at/),
  );
});

test.each([
  ["vllm", { routing: true }, /--enable-return-routed-experts/],
  ["sglang", { routing: true }, /--enable-return-routed-experts/],
  ["vllm", { samplingMasks: true }, /--return-sampling-mask/],
  ["sglang", { samplingMasks: true }, /return_sampling_mask/],
  ["llamacpp", { routing: true }, /Use vllm or sglang/],
] as const)("%s without %o says how to get it", async (engine, wanted, advice) => {
  await expect(openFake({ engine }, wanted)).rejects.toMatchObject(usageError(advice));
});
