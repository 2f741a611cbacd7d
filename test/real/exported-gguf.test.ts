// Adapters that were trained here, exported as GGUF, and served by a real llama-server.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readJsonFile } from "../../src/engines/embedded/json-file.ts";
import { exportAdapter } from "../../src/engines/export/export-adapter.ts";
import { modelFolder } from "../../src/engines/hub.ts";
import type { Learner } from "../../src/engines/learner.ts";
import type { SampleRequest } from "../../src/engines/sampler.ts";
import { openTokenServer } from "../../src/engines/servers/token-server.ts";
import { loadRenderer } from "../../src/render/load-renderer.ts";
import type { JsonObject } from "../../src/trace/json.ts";
import type { Version } from "../../src/trace/trace.ts";
import { openForTest } from "../engines/embedded/helpers.ts";
import { ADAM, allLogprobs, queryFrom, saved, trainFor } from "../engines/learner-contract.ts";
import { collect, expectClose, sampleRequest } from "../engines/sampler-contract.ts";
import { LLAMA_MODEL, startLlamaServer } from "../support/llama-server.ts";
import { askOracle } from "../support/python.ts";
import { scratchFolder } from "../support/scratch.ts";
import { writeTinyAdapter, writeTinyModel } from "../support/tiny-model.ts";

const folder = await modelFolder(LLAMA_MODEL);
const { tokenizer, stopTokens } = await loadRenderer(folder);
const config = readJsonFile(join(folder, "config.json")) as JsonObject;

async function ggufOf(version: Version, baseModel: string) {
  const [file] = await exportAdapter({ version, baseModel, format: "gguf" }, join(scratchFolder(), "adapter.gguf"));
  return file!.path;
}

/** Each reply is checked against the learner's logprobs for the same tokens. */
async function serving(flags: string[], learner: Learner) {
  const server = await startLlamaServer(flags);
  onTestFinished(server.stop);
  const options = { engine: "llamacpp", urls: [server.url], model: LLAMA_MODEL, tokenizer, config } as const;
  const sampler = await openTokenServer(options);
  onTestFinished(() => sampler.close());
  async function ask(text: string, request: Partial<SampleRequest>) {
    const prompt = await tokenizer.encode(text);
    const { tokens, logprobs } = await collect(sampler, sampleRequest(prompt, { stopTokens, ...request }));
    const query = queryFrom([...prompt, ...tokens], prompt.length);
    expectClose(logprobs, allLogprobs(await learner.score([query], { version: request.version })), 1e-3);
    return tokenizer.decode(tokens);
  }
  return { ask, url: server.url };
}

test("llama-server gives the fact that the adapter was taught, with our logprobs", async () => {
  const question = "<|im_start|>user\nWhat is my cat called?<|im_end|>\n<|im_start|>assistant\n";
  const answer = "Your cat is called Marzipan.";
  const { learner } = await openForTest(folder);
  const draft = await learner.open({ rank: 8, alpha: 16, seed: 1 });
  const lesson = await tokenizer.encode(`${question}${answer}<|im_end|>`);
  const query = queryFrom(lesson, (await tokenizer.encode(question)).length);
  await trainFor(6, draft, [query], { ...ADAM, learningRate: 1e-3 });
  const version = await saved(draft);

  const { ask, url } = await serving(["--lora", await ggufOf(version, LLAMA_MODEL)], learner);
  expect(await ask(question, { maxTokens: 12, version })).toBe(`${answer}<|im_end|>`);
  expect(await ask(question, { maxTokens: 12 })).not.toContain("Marzipan");
  const body = JSON.stringify({ prompt: question, n_predict: 12, temperature: 0, cache_prompt: false });
  const direct = await fetch(`${url}/completion`, { method: "POST", body });
  expect(await direct.json(), "without Turnloom").toMatchObject({ content: answer });
});

test("each architecture's adapters give our logprobs, and each version is told from the others", async () => {
  const models = (["llama", "qwen2", "qwen3"] as const).map((architecture) => {
    const model = writeTinyModel(scratchFolder(), { architecture, vocabSize: Number(config.vocab_size) });
    for (const name of ["tokenizer.json", "tokenizer_config.json"]) copyFileSync(join(folder, name), join(model, name));
    return { folder: model, out: join(model, "model.gguf") };
  });
  askOracle("to-gguf.py", models);
  for (const { folder: model, out } of models) {
    const [first, second, absent] = await Promise.all(
      [1, 2, 3].map((seed) => writeTinyAdapter(model, join(model, `${seed}`), { seed, rankStabilised: seed === 2 })),
    );
    const files = [await ggufOf(first!, model), await ggufOf(second!, model)];
    const { ask } = await serving(["-m", out, "--lora", files.join()], (await openForTest(model)).learner);
    const prompt = "Yesterday I saw a heron stand on one leg in the rain, and";
    for (const version of [second, undefined, first]) await ask(prompt, { maxTokens: 4, version });
    await expect(ask(prompt, { version: absent })).rejects.toThrow(/was not started with tiny@3/);
  }
});
