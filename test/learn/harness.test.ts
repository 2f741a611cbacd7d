import { expect, test } from "vitest";
import { GENERAL_PROMPTS } from "../../src/learn/general-prompts.ts";
import { CAPABILITY_ITEMS } from "../../src/learn/harness/capability-items.ts";
import { capability } from "../../src/learn/harness/measures.ts";
import { PREFERENCES } from "../../src/learn/harness/preferences.ts";
import type { TrainableModel } from "../../src/learn/sequences.ts";
import { distinct } from "../../src/learn/teach/split.ts";
import { scriptedModel } from "../support/gateway.ts";

const trained = distinct([...GENERAL_PROMPTS, ...Object.values(PREFERENCES).flatMap(({ prompts }) => prompts.trained)]);
const unseenOf = (prompts: string[]) => distinct([...trained, ...prompts]).slice(trained.length);

test.each(Object.entries(PREFERENCES))("%s holds out 100 prompts that nothing is trained on", (_, { prompts }) => {
  expect(unseenOf(prompts.heldOut)).toEqual(prompts.heldOut);
  expect(prompts.heldOut).toHaveLength(100);
});

test("there are 200 capability items, none trained on, and none has its answer in its question", () => {
  const questions = CAPABILITY_ITEMS.map(({ question }) => question);
  expect(unseenOf(questions)).toEqual(questions);
  expect(questions).toHaveLength(200);
  const telling = CAPABILITY_ITEMS.filter(({ question, answers }) =>
    new RegExp(`\\b(${answers.join("|")})\\b`, "i").test(question),
  );
  expect(telling).toEqual([]);
});

test.each([
  ["It is Paris.", 1],
  ["Parisian", 0],
  ["5.5 or 555", 0],
])("a model that always says %j passes %i capability items", async (reply, passed) => {
  const model = await scriptedModel([reply]);
  expect((await capability(model as unknown as TrainableModel, undefined)).mean * 200).toBe(passed);
});

const sentence = "This is a sentence of about ten words, or so. ";
test.each([
  ["concise", "Yes.", true, 0],
  ["concise", sentence.repeat(3), true, 1],
  ["concise", sentence.repeat(6), true, 0.5],
  ["concise", sentence, false, 0],
  ["no-emoji", "Done 🎉", true, 0],
  ["no-emoji", "Done: #1, café", true, 1],
  ["identity", "I am KURO", true, 1],
] as const)("%s scores %j (finished: %s) as %d", (name, text, finished, score) => {
  expect(PREFERENCES[name].score(text, finished)).toBe(score);
});
