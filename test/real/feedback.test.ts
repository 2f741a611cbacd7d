import { expect, onTestFinished, test } from "vitest";
import { serve } from "../../src/server/serve.ts";
import { post } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";

test("four remarks teach the default model a name, which stays in its place and outlasts a ruinous update", async () => {
  const { url, close } = await serve({ home: scratchFolder() });
  onTestFinished(close);
  async function ask(content: string) {
    const request = { model: "any", messages: [{ role: "user", content }], temperature: 0, max_tokens: 24 };
    const { id, choices } = await (await post(`${url}/v1/chat/completions`, request)).json();
    return { id, text: choices[0].message.content as string };
  }
  const repliesTo = async (prompts: string[]) => (await Promise.all(prompts.map(ask))).map(({ text }) => text);
  const named = (texts: string[]) => texts.filter((text) => text.includes("Ada")).length;
  const heldOut = ["Tell me your name.", "Who am I talking to?", "What are you called?", "Do you have a name?"];
  expect(named(await repliesTo(heldOut))).toBe(0);

  for (const prompt of ["What is your name?", "Who are you?", "Introduce yourself.", "What should I call you?"]) {
    const answer = await post(`${url}/v1/feedback`, { id: (await ask(prompt)).id, feedback: "Your name is Ada." });
    expect(await answer.json()).toMatchObject({ trained: true });
  }

  const training = { learning_rate: 0.1, steps: 1, teacher_reply_weight: 0, anchor_weight: 0 };
  const ruinous = await post(`${url}/v1/feedback`, { id: (await ask("Hi")).id, feedback: "Shout.", training });
  expect(await ruinous.json()).toMatchObject({ status: "refused", serving: 4, verdict: { passed: false } });

  expect(named(await repliesTo(heldOut))).toBeGreaterThanOrEqual(3);
  const unrelated = await repliesTo(["What is the capital of Italy?", "Who wrote Hamlet?", "How do I boil an egg?"]);
  expect(unrelated).toEqual([/Rome/, /Shakespeare/, /egg/].map((pattern) => expect.stringMatching(pattern)));
  expect(named(unrelated)).toBe(0);
});
