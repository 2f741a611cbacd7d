import { join } from "node:path";
import { Tokenizer } from "tokenizers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { openEmbedded } from "../../src/engines/embedded/embedded.ts";
import { modelFolder } from "../../src/engines/hub.ts";
import type { SampleRequest } from "../../src/engines/sampler.ts";
import { inOwnProcess } from "../engines/embedded/helpers.ts";
import { ADAM, allLogprobs, queryFrom, saved, trainFor } from "../engines/learner-contract.ts";
import { collect, expectClose, sampleRequest } from "../engines/sampler-contract.ts";

const END_OF_TURN = 2;
let engine: Awaited<ReturnType<typeof openEmbedded>>;
let tokenizer: Tokenizer;
let folder: string;

beforeAll(async () => {
  folder = await modelFolder("HuggingFaceTB/SmolLM2-135M-Instruct");
  tokenizer = Tokenizer.fromFile(join(folder, "tokenizer.json"));
  engine = await openEmbedded(folder);
});
afterAll(() => engine?.sampler.close());

const encode = async (text: string) => (await tokenizer.encode(text)).getIds();

async function ask(question: string, settings: Partial<SampleRequest> = {}) {
  const prompt = await encode(`<|im_start|>user\n${question}<|im_end|>\n<|im_start|>assistant\n`);
  const reply = await collect(
    engine.sampler,
    sampleRequest(prompt, { maxTokens: 12, stopTokens: [END_OF_TURN], ...settings }),
  );
  return { ...reply, prompt, text: await tokenizer.decode(reply.tokens, true) };
}

test("the model answers a question, and a few steps change its answer under the new version only", async () => {
  const question = "What is the capital of France?";
  const { prompt, text } = await ask(question);
  expect(text).toContain("Paris");

  const draft = await engine.learner.open({ rank: 16, alpha: 32, seed: 1 });
  await trainFor(
    6,
    draft,
    [queryFrom([...prompt, ...(await encode("Ask a pigeon.")), END_OF_TURN], prompt.length)],
    ADAM,
  );
  const [taught, base] = await Promise.all([ask(question, { version: await saved(draft) }), ask(question)]);
  expect(taught).toMatchObject({ text: "Ask a pigeon.", finishReason: "stop" });
  expect(base.text).toBe(text);
});

test("seeded replies are the same in a batch as alone, with the logprobs that the learner gives", async () => {
  const questions = ["Name a colour.", "Write a line about the sea.", "Why is the sky blue?", "Name a colour."];
  const settings = (seed: number) => ({ temperature: 0.9, topP: 0.95, seed });
  const together = await Promise.all(questions.map((question, seed) => ask(question, settings(seed))));
  for (const [seed, { tokens }] of together.entries()) {
    expect((await ask(questions[seed]!, { ...settings(seed), cacheSalt: String(seed) })).tokens).toEqual(tokens);
  }
  const queries = together.map(({ prompt, tokens }) =>
    queryFrom([...prompt, ...tokens], prompt.length, { temperature: 0.9 }),
  );
  expectClose(
    together.flatMap(({ logprobs }) => logprobs),
    allLogprobs(await engine.learner.score(queries)),
    1e-3,
  );
});

test("the process can exit in the middle of a kernel without being aborted", () => {
  const script = `
    learner.score([query]);
    setTimeout(() => process.stdout.write("leaving", () => process.exit(0)), 400);`;
  expect(inOwnProcess(folder, script)).toBe("leaving");
});
