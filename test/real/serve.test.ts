import OpenAI from "openai";
import { expect, onTestFinished, test } from "vitest";
import type { SampleRequest } from "../../src/engines/sampler.ts";
import { openModel, type TokenModel } from "../../src/gateway/model.ts";
import { serveModel } from "../../src/server/serve.ts";
import { turnloom } from "../support/cli.ts";
import { scratchStore } from "../support/gateway.ts";

test("the openai SDK streams three turns, and the export is one branch of the ids that the engine saw and sampled", async () => {
  const model = (await openModel()) as TokenModel;
  onTestFinished(model.close);
  const seen: { prompt: number[]; sampled: number[] }[] = [];
  async function* sample(request: SampleRequest) {
    seen.push({ prompt: [...request.prompt], sampled: [] });
    for await (const event of model.sampler.sample(request)) {
      if (event.type === "tokens") seen.at(-1)!.sampled.push(...event.tokens);
      yield event;
    }
  }
  const store = scratchStore();
  const { contextLength, logprobKind, supports, close } = model.sampler;
  const server = await serveModel(store, {
    ...model,
    sampler: { contextLength, logprobKind, supports, close, sample },
  });
  onTestFinished(server.close);

  const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "any" });
  const messages: OpenAI.ChatCompletionMessageParam[] = [];
  const cached: number[] = [];
  for (const content of ["What is the capital of France?", "Tell me about its river.", "Now say that in French."]) {
    messages.push({ role: "user", content });
    const settings = { max_tokens: 24, temperature: 0.7, seed: 1, stream_options: { include_usage: true } };
    const stream = client.chat.completions.stream({ model: "gpt-4o", messages, ...settings });
    const pieces: string[] = [];
    const { choices, usage } = await stream.on("content", (piece) => pieces.push(piece)).finalChatCompletion();
    expect(pieces.length).toBeGreaterThan(3);
    messages.push(choices[0].message);
    cached.push(usage!.prompt_tokens_details!.cached_tokens!);
  }
  expect(messages[1].content).toContain("Paris");
  expect(cached[2]).toBeGreaterThanOrEqual(seen[1].prompt.length);

  const { stdout } = await turnloom(["export", "--format", "samples", "--home", store.home], { cwd: store.home });
  const [row, ...others] = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(others).toEqual([]);
  expect(row.token_ids).toEqual([...seen[2].prompt, ...seen[2].sampled]);
  for (const { prompt } of seen) expect(row.token_ids.slice(0, prompt.length)).toEqual(prompt);
  expect(row.token_ids.filter((_, index) => row.mask[index])).toEqual(seen.flatMap(({ sampled }) => sampled));
});
