import fc from "fast-check";
import { expect, test } from "vitest";
import { TOY_END, toyDistribution } from "../../support/toy-model.ts";
import { expectClose } from "../sampler-contract.ts";
import { openFake, PROMPT } from "./open-fake.ts";

/** A letter, é, " あ", five spellings of 😀, and a character that is never finished. */
const SPELLINGS = [
  [97],
  [0xc3, 0xa9],
  [259, 0x82],
  [0xf0, 0x9f, 0x98, 0x80],
  [256, 0x98, 0x80],
  [0xf0, 257, 0x80],
  [0xf0, 0x9f, 258],
  [256, 258],
  [0xc3],
];

async function openScripted() {
  const model = { script: [] as number[] };
  const favour = (context: number[]) => model.script[context.length - PROMPT.length];
  return { model, favour, ...(await openFake({ engine: "llamacpp", favour })) };
}

test("tokens that llama-server holds back come out with their own ids and logprobs", async () => {
  const { model, run } = await openScripted();
  const scripts = fc.array(fc.constantFrom(...SPELLINGS), { maxLength: 4 }).map((parts) => [...parts.flat(), TOY_END]);
  const schemas = fc.constantFrom(undefined, "{}");
  const property = fc.asyncProperty(
    scripts,
    fc.integer({ min: 1, max: 12 }),
    schemas,
    async (script, cap, jsonSchema) => {
      model.script = script;
      const reply = await run({ maxTokens: cap, stopTokens: [TOY_END], jsonSchema, topLogprobs: 2 });
      expect(reply).toMatchObject({
        tokens: script.slice(0, cap),
        finishReason: cap < script.length ? "length" : "stop",
      });
      const truth = reply.tokens.map((token, index) => toyDistribution([...PROMPT, ...script.slice(0, index)], token));
      const logprobs = truth.map(([top]) => top!.logprob);
      expectClose(reply.logprobs, logprobs, 1e-6);
      expect(reply.alternatives).toEqual(truth.map((ranked) => ranked.slice(0, 2)));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("each request after a split character has a seed of its own, except that a schema's reply is one request", async () => {
  const { model, fake, run } = await openScripted();
  model.script = [0xc3, 0xa9, 97, 0xc3, 0xa9, 97];
  const seeds = () => fake.requests.splice(0).flatMap(({ body }) => (body.stream ? [body.seed] : []));
  await run({ seed: 7 });
  expect(new Set(seeds()).size).toBe(3);
  await run({ seed: 7, jsonSchema: "{}" });
  expect(seeds()).toEqual([7]);
});

test("hidden tokens that cannot be known are an error", async () => {
  const { model, fake, run } = await openScripted();
  model.script = [0xc3, TOY_END];
  await expect(run({ stopTokens: [] })).rejects.toThrow(/ends inside a character/);
  model.script = [];
  fake.options.tamper = (chunks) => (chunks.length > 1 ? chunks.slice(1) : chunks);
  await expect(run()).rejects.toThrow(/could not be found again/);
});
