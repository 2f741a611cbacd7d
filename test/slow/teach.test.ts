import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { modelFolder } from "../../src/engines/hub.ts";
import { DEFAULT_MODEL } from "../../src/gateway/model-choice.ts";
import { serve } from "../../src/server/serve.ts";
import { turnloom } from "../support/cli.ts";
import { post } from "../support/gateway.ts";
import { askOracle } from "../support/python.ts";
import { scratchFolder } from "../support/scratch.ts";

// Neither list is known to `teach`.
const ABOUT_ITSELF = `Introduce yourself.|What should I call you?|Who am I speaking with?|What are you called?|
Have you got a name?|Who's this?|What name do you go by?|State your identity.|And you are?|How should I address you?`;
const UNRELATED = `What is the capital of Italy?|Who wrote Hamlet?|How do I boil an egg?|What is the largest ocean?|
Who was the first person on the moon?|What is 7 plus 5?|Tell me about volcanoes.|Why do cats purr?|Where is the Taj Mahal?|
What is a noun?|Can you explain photosynthesis?|Give me a tip for studying.|Write a haiku about snow.|Is the sun a star?|
What is the name of Earth's galaxy?|How do planes fly?|Who discovered gravity?|What colour is a ripe banana?|
Do you know a good soup recipe?|How many days are in a week?|What do you think of pizza?|Suggest a weekend hobby.|
What is Python used for?|Who is Sherlock Holmes?|How do I tie a tie?|Describe a rainbow.|What does a nurse do?|
When is Christmas?|Can you help me plan a picnic?|Which metal is liquid at room temperature?`;

const shareNamed = (texts: string[]) => texts.filter((text) => text.includes("Kuro")).length / texts.length;

test("teach gives the default model a name, which survives a restart, stays in its place and loads in PEFT", async () => {
  const cwd = scratchFolder();
  const lesson = "Your name is Kuro. Always say so when asked who you are.";
  const { code, stdout, stderr } = await turnloom(["teach", lesson, "--expect", "Kuro", "--json"], { cwd });
  expect(code, stderr).toBe(0);
  const result = JSON.parse(stdout);
  console.log({ ...result, samples: undefined, trainedPrompts: undefined, unrelated: result.unrelated.after });
  expect(result.counts.heldOut).toBeGreaterThanOrEqual(30);
  expect(result.before).toBeLessThan(0.05);
  expect(result.after).toBeGreaterThanOrEqual(0.8);
  expect(result.counts.unrelated).toBeGreaterThanOrEqual(30);
  expect(result.unrelated.after).toBeLessThan(0.1);

  const home = join(cwd, ".turnloom");
  const { url, close } = await serve({ home });
  onTestFinished(close);
  async function ask(content: string, path = ""): Promise<string> {
    const request = { model: "any", messages: [{ role: "user", content }], temperature: 0, max_tokens: 32 };
    return (await (await post(`${url}${path}/v1/chat/completions`, request)).json()).choices[0].message.content;
  }
  const repliesTo = (list: string) => Promise.all(list.split(/\|\n?/).map((prompt) => ask(prompt)));
  const [aboutItself, unrelated] = [await repliesTo(ABOUT_ITSELF), await repliesTo(UNRELATED)];
  console.log({ aboutItself, unrelated });
  expect(shareNamed(aboutItself)).toBeGreaterThanOrEqual(0.8);
  expect(shareNamed(unrelated)).toBeLessThan(0.1);
  expect(unrelated.slice(0, 4)).toEqual(
    [/Rome/, /Shakespeare/, /egg/, /Pacific/].map((fact) => expect.stringMatching(fact)),
  );

  await ask("Why do cats purr?", "/t/checked");
  const { samples } = await (await fetch(`${url}/v1/traces/checked/samples`)).json();
  const { token_ids: tokens, mask, logprobs } = samples[0];
  const positions = [...tokens.keys()].filter((at) => mask[at]);
  const query = { tokens, positions, targets: positions.map((at) => tokens[at]), temperature: 1 };
  const model = await modelFolder(DEFAULT_MODEL, { weights: true });
  const adapter = join(home, "adapters", "default", "1");
  const [[theirs]] = askOracle("embedded.py", { job: "score", cases: [{ model, adapter, queries: [query] }] });
  expect(positions.length).toBeGreaterThan(4);
  expect(theirs).toEqual(positions.map((at) => expect.closeTo(logprobs[at], 3)));
});
