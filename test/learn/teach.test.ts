import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { dictatedBy } from "../../src/learn/teach/dictation.ts";
import { distinct, split } from "../../src/learn/teach/split.ts";
import { type TeachOptions, teach } from "../../src/learn/teach/teach.ts";
import { findVersion } from "../../src/store/adapters.ts";
import { scratchStore } from "../support/gateway.ts";
import { tinyTrainableModel } from "../support/trainable-model.ts";

const model = await tinyTrainableModel();

test("the expected pattern changes the report but neither the prompts nor the weights", async () => {
  async function run(expect: TeachOptions["expect"]) {
    const store = scratchStore();
    const prompts = ["a", "b", "c", "d"];
    const options = { sentence: "Start with 'Q'", adapter: "mine", steps: 2, maxTokens: 2, seed: 0 };
    const result = await teach(store, model, { ...options, prompts, expect });
    const weights = readFileSync(join(findVersion(store, "mine", "tiny")!.folder, "adapter_model.safetensors"));
    return { result, weights };
  }
  const [measured, unmeasured] = [await run(/^/), await run(undefined)];
  expect(measured.result).toMatchObject({ before: 1, after: 1, topic: null, counts: { trained: 2, heldOut: 2 } });
  expect(unmeasured.result).toEqual({ ...measured.result, before: null, inContext: null, after: null, interval: null });
  expect(unmeasured.weights.equals(measured.weights)).toBe(true);
});

test.each([
  ["End every reply with 'Bye now!'", { at: "end", words: "Bye now!" }],
  ["Please always begin your answers with the words “Well, it's so:”.", { at: "start", words: "Well, it's so:" }],
  ["Finish your replies with the word ciao.", { at: "end", words: "ciao" }],
  ["Start every answer with Ahoy!", { at: "start", words: "Ahoy!" }],
  ["Never end with 'Bye'", undefined],
  ["End every reply with a question", undefined],
  ["When asked about tea, start with 'Ah'", undefined],
])("%j dictates %j", (sentence, dictation) => {
  expect(dictatedBy(sentence)).toEqual(dictation);
});

test("prompts that differ only in case, punctuation, contractions or pleasantries are one prompt", () => {
  const same = ["What's the time?", "what is the time", "Hi! What’s the time, please?"];
  const others = ["What is 2+2?", "What is 2×2?", "你好吗", "你是谁"];
  expect(distinct([...same, ...others])).toEqual([same[0], ...others]);
});

test("no held-out prompt is trained on, in any spelling", () => {
  const spellings = [(text: string) => text, (text: string) => text.toUpperCase(), (text: string) => `Hello, ${text}?`];
  const prompt = fc.tuple(fc.nat(120), fc.constantFrom(...spellings)).map(([n, spell]) => spell(`count to ${n}`));
  const property = fc.property(fc.array(prompt, { size: "large" }), fc.nat(), (prompts, seed) => {
    const { trained, heldOut } = split(prompts, seed);
    const numbers = [...trained, ...heldOut].map((text) => /\d+/.exec(text)![0]);
    expect(new Set(numbers).size).toBe(numbers.length);
    expect(heldOut.length).toBeLessThanOrEqual(trained.length);
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});
