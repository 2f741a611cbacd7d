import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { dictatedBy } from "../../src/learn/teach/dictation.ts";
import { parsePrompts } from "../../src/learn/teach/prompt-file.ts";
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

test("a prompts file may be a JSON array", () => {
  expect(parsePrompts('\n["One",\r\n {"prompt": "Two"}, "3", "4"]\n', "a.json")).toEqual(["One", "Two", "3", "4"]);
});

test("a prompts file may have CRLF and blank lines, and JSONL may hold strings or objects", () => {
  expect(parsePrompts('One?\r\n\r\n  "Two" \r\n3\r4', "a.txt")).toEqual(["One?", '"Two"', "3", "4"]);
  expect(parsePrompts('"One\\nmore"\r\n\n{"prompt": "Two", "id": 2}\n"3"\n"4"', "a.jsonl")).toEqual([
    "One\nmore",
    "Two",
    "3",
    "4",
  ]);
});

test.each([
  ['"One"\n\n{"question": "Two"}', "a.jsonl", /a\.jsonl, line 3: expected/],
  ["x".repeat(5000), "a.txt", /a\.txt, line 1: .* not 5000/],
  ["One\none!\nTwo\nThree", "a.txt", /at least 4 different prompts.* has 3/],
  ["prompt\nOne", "a.csv", /a prompt a line/],
  ['["One", 2]', "a.json", /a\.json, item 2: expected/],
  ['["One", ', "a.json", /a\.json is not a JSON array/],
  ["A\0\n\0B\0\n\0C\0\n\0D\0", "a.txt", /Save it as UTF-8/],
])("a bad prompts file is refused with its place (%#)", (text, name, message) => {
  expect(() => parsePrompts(text, name)).toThrow(message);
});
