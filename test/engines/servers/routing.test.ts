import { describe, expect, test } from "vitest";
import type { FakeOptions, Wire } from "../../support/fake-token-server.ts";
import { toyConfig, toyExperts } from "../../support/toy-model.ts";
import { openFake, PROMPT } from "./open-fake.ts";

const ENCODINGS: FakeOptions[] = [
  { engine: "vllm", routing: "npy" },
  { engine: "vllm", routing: "object" },
  { engine: "vllm", routing: "lists" },
  { engine: "sglang", routing: "int32" },
];

describe.each(ENCODINGS)("routing from $engine as $routing", (encoding) => {
  test.each([64, 400])("each position has its own row, among %i experts", async (experts) => {
    const { fake, run } = await openFake({ ...encoding, experts });
    for (const ignoresRoutingStart of [false, true]) {
      fake.options.ignoresRoutingStart = ignoresRoutingStart;
      for (const start of [0, 1, PROMPT.length - 1]) {
        const { tokens, routing } = await run({ routingFrom: start });
        const rows = [...PROMPT, ...tokens].map((token, position) => toyExperts(position, token, experts));
        const expected = (experts > 256 ? Uint16Array : Uint8Array).from(rows.slice(start, -1).flat(2));
        expect(routing).toStrictEqual({ start, layers: 3, topK: 2, experts: expected });
      }
    }
  });

  test("it streams unless the server would then leave the routing out", async () => {
    const { fake, run } = await openFake({ ...encoding });
    await run();
    expect(fake.requests[0]!.body.stream).toBe(encoding.routing === "npy" || encoding.routing === "int32");
  });

  test("a reply that lacks routing has none", async () => {
    const { fake, run } = await openFake({ ...encoding });
    fake.options.routing = undefined;
    expect(await run()).toMatchObject({ tokens: { length: 6 }, routing: undefined });
  });
});

test("with routing off, a server that sends it only with whole replies is still streamed", async () => {
  const { fake, sampler, run } = await openFake({ engine: "vllm", routing: "object" }, { routing: false });
  expect((await run()).routing).toBeUndefined();
  expect(fake.requests[0]!.body.stream).toBe(true);
  expect(sampler.supports.has("routing")).toBe(false);
});

test.each([
  ["a row short", new Int32Array(9 * 6), /9 rows do not cover positions 0 to 9/],
  ["a row over", new Int32Array(11 * 6), /11 rows do not cover/],
  ["unfilled", new Int32Array(10 * 6).fill(-1), /outside 0 to 65535/],
])("routing that is %s is an error, never misplaced", async (_, ids, message) => {
  const { fake, run } = await openFake({ engine: "sglang", routing: "int32" });
  const routed_experts = Buffer.from(ids.buffer).toString("base64");
  fake.options.tamper = ([chunk]) => [{ ...chunk, meta_info: { ...chunk.meta_info, routed_experts } }];
  await expect(run({ stream: false })).rejects.toThrow(message);
});

test("SGLang's routing takes its shape from a nested text_config, and is refused at the start without one", async () => {
  const { run } = await openFake({ engine: "sglang", routing: "int32" }, { config: { text_config: toyConfig } });
  expect((await run()).routing).toMatchObject({ layers: 3, topK: 2 });
  await expect(openFake({ engine: "sglang", routing: "int32" }, { config: {} })).rejects.toThrow(/num_experts_per_tok/);
});

test.each<FakeOptions>([{ engine: "vllm" }, { engine: "sglang" }, { engine: "sglang", incremental: true }])(
  "%o returns each token's survivors, streamed or not",
  async (options) => {
    const { sampler, run } = await openFake({ ...options, masks: true });
    expect(sampler.supports.has("samplingMasks")).toBe(true);
    for (const stream of [true, false]) {
      const { samplingMask, alternatives } = await run({ temperature: 1, topK: 3, topLogprobs: 3, stream });
      expect([...samplingMask!.counts]).toEqual([3, 3, 3, 3, 3, 3]);
      expect([...samplingMask!.ids]).toEqual(alternatives.flat().map(({ token }) => token));
    }
  },
);

test("masks that miss a token are an error", async () => {
  const { fake, run } = await openFake({ engine: "vllm", masks: true });
  fake.options.tamper = ([first, ...rest]: Wire[]) => [
    { choices: [{ ...first.choices[0], sampling_mask: null }] },
    ...rest,
  ];
  await expect(run({ temperature: 1, topK: 3 })).rejects.toThrow(/5 sampling masks for 6 tokens/);
});
