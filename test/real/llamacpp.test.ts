import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { modelFolder } from "../../src/engines/hub.ts";
import type { SampleRequest } from "../../src/engines/sampler.ts";
import { openTokenServer } from "../../src/engines/servers/token-server.ts";
import { loadRenderer } from "../../src/render/load-renderer.ts";
import { collect, describeSampler, expectClose, sampleRequest } from "../engines/sampler-contract.ts";
import { LLAMA_MODEL, startLlamaServer } from "../support/llama-server.ts";
import { askOracle } from "../support/python.ts";
import { toyTokenizer } from "../support/toy-model.ts";

const folder = await modelFolder(LLAMA_MODEL);
const { tokenizer, stopTokens } = await loadRenderer(folder);
const config = JSON.parse(readFileSync(join(folder, "config.json"), "utf8"));
const server = await startLlamaServer();
afterAll(server.stop);

const options = { engine: "llamacpp", urls: [server.url], model: LLAMA_MODEL, tokenizer, config } as const;
const sampler = await openTokenServer(options);
afterAll(() => sampler.close());

const asking = (question: string, start = "") =>
  `<|im_start|>user\n${question}<|im_end|>\n<|im_start|>assistant\n${start}`;

async function run(text: string, overrides: Partial<SampleRequest>) {
  const prompt = [...(await tokenizer.encode(text))];
  return { prompt, ...(await collect(sampler, sampleRequest(prompt, { stopTokens, ...overrides }))) };
}

/** A reply that is not streamed lists every id, though not every logprob. */
async function serversOwn(body: object) {
  const reply = await fetch(`${server.url}/completion`, {
    method: "POST",
    body: JSON.stringify({ return_tokens: true, n_probs: 1, ...body }),
  });
  return (await reply.json()) as { tokens: number[]; completion_probabilities: unknown[] };
}

describeSampler("a real llama-server", {
  open: () => openTokenServer(options),
  prompt: () => tokenizer.encode("My uncle is a"),
});

describe("a real llama-server", () => {
  test("its context length and the kind of its logprobs are learnt at the start", () => {
    expect(sampler).toMatchObject({ contextLength: 2048, logprobKind: "raw" });
  });

  test("another tokenizer is refused", async () => {
    await expect(openTokenServer({ ...options, tokenizer: toyTokenizer })).rejects.toThrow(
      /tokenizer .* is not that of/,
    );
  });

  test("the end token is returned, and tokens arrive as they are made", async () => {
    const reply = await run(asking("Answer in one word: what is the capital of France?", "The capital"), {
      maxTokens: 40,
    });
    expect(tokenizer.decode(reply.tokens)).toBe(" of France is Paris.<|im_end|>");
    expect(reply.finishReason).toBe("stop");
    expect(reply.batches).toBeGreaterThan(1);
  });

  test("a later turn finds the earlier one in the server's cache", async () => {
    const first = await run(asking("Name three rivers of Europe."), { maxTokens: 4 });
    const prompt = [...first.prompt, ...first.tokens];
    expect((await collect(sampler, sampleRequest(prompt))).cachedTokens).toBe(prompt.length - 1);
  });

  test("a reply ends where the context does", async () => {
    const small = await startLlamaServer(["-c", "256", "-np", "1", "--api-key", "sk-local-test"]);
    onTestFinished(small.stop);
    await expect(openTokenServer({ ...options, urls: [small.url] })).rejects.toThrow(/API Key/i);
    const cramped = await openTokenServer({ ...options, urls: [small.url], apiKey: "sk-local-test" });
    onTestFinished(() => cramped.close());
    const prompt = (await tokenizer.encode("one two three ".repeat(100))).slice(0, 253);
    const reply = await collect(cramped, sampleRequest(prompt, { maxTokens: 100 }));
    expect(reply).toMatchObject({ finishReason: "length", tokens: { length: 3 } });
  });

  test("every id is the server's own and every logprob that of transformers, split characters included", async () => {
    const japanese = await run(asking("Say hello in Japanese", "こんにちは、世界"), { maxTokens: 10 });
    const emoji = await run("🦀🦑🦀🦑🦀🦑", { maxTokens: 10 });
    for (const { prompt, tokens } of [japanese, emoji]) {
      const own = await serversOwn({ prompt, n_predict: 10, temperature: 0 });
      expect(own.completion_probabilities.length).toBeLessThan(10);
      expect(tokens).toEqual(own.tokens);
    }
    const [lead] = emoji.tokens;
    expect(emoji.tokens.at(-1), "the cap falls inside a character").toBe(lead);

    // Under a schema a reply is one request, so the same seed makes the server list the ids that were sampled.
    const schema = { type: "string", pattern: "^[😀-🙏]{4}$" };
    const settings = { maxTokens: 30, temperature: 2, seed: 3, jsonSchema: JSON.stringify(schema) };
    const hot = await run(asking("Smile!"), settings);
    const unlimited = { samplers: ["temperature"], temperature: 2, seed: 3, json_schema: schema };
    expect(hot.tokens).toEqual((await serversOwn({ prompt: hot.prompt, n_predict: 30, ...unlimited })).tokens);
    expect(JSON.parse(tokenizer.decode(hot.tokens.slice(0, -1)))).toMatch(/^[😀-🙏]{4}$/u);

    // Only two tokens can be drawn: one that starts a character, and the end token.
    const logitBias = { [lead!]: 100, [stopTokens[0]!]: 100 };
    const unfinished = await run("🦀🦑🦀🦑🦀🦑", { maxTokens: 10, logitBias, temperature: 20, topK: 2, seed: 2 });
    expect(unfinished.tokens).toEqual([lead, stopTokens[0]]);

    const stray = await run("My uncle is a", { maxTokens: 2, logitBias: { [emoji.tokens[1]!]: 100 } });
    expect(stray.tokens, "bytes that are not UTF-8").toEqual([emoji.tokens[1], emoji.tokens[1]]);

    const sampled = await run(asking("Tell me a story."), { maxTokens: 12, temperature: 0.7, topK: 20, seed: 5 });
    const cases = [japanese, emoji, hot, unfinished, stray, sampled];
    const expected: number[][] = askOracle("completion-logprobs.py", { folder, cases });
    for (const [index, { logprobs }] of cases.entries()) expectClose(logprobs, expected[index]!, 1e-3);
  });
});
