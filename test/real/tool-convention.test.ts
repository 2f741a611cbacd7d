import { expect, onTestFinished, test } from "vitest";
import { openEmbedded } from "../../src/engines/embedded/embedded.ts";
import { modelFolder } from "../../src/engines/hub.ts";
import { loadRenderer } from "../../src/render/load-renderer.ts";
import { bridged, chat, parse, result, user } from "../render/support.ts";

const GET_WEATHER = {
  name: "get_weather",
  description: "Get the current weather in a city",
  parameters: '{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}',
};

test("SmolLM2 calls a tool in the built-in convention, and the result is appended to its ids", async () => {
  const folder = await modelFolder("HuggingFaceTB/SmolLM2-135M-Instruct");
  const [renderer, { sampler }] = await Promise.all([loadRenderer(folder), openEmbedded(folder)]);
  onTestFinished(() => sampler.close());

  const conversation = chat([user("What's the weather in Paris?")], { tools: [GET_WEATHER] });
  const prompt = (await renderer.render(conversation)).tokens;
  const greedy = { maxTokens: 60, temperature: 0, topK: 0, topP: 1, minP: 0, stopTokens: renderer.stopTokens };
  const sampled: number[] = [];
  for await (const event of sampler.sample({ prompt, ...greedy })) {
    if (event.type === "tokens") sampled.push(...event.tokens);
  }
  const { message, calls } = await parse(renderer, sampled, { conversation });
  expect(calls).toEqual([["get_weather", '{"city": "Paris"}']]);

  const messages = [...conversation.messages, message, result(message.toolCalls![0]!.id, "17 degrees")];
  const next = { ...conversation, messages };
  const { tokens } = await bridged(renderer, next, 1, sampled);
  const decode = (ids: ArrayLike<number>) => renderer.tokenizer.decode(ids);
  expect(decode([...prompt, ...sampled, ...tokens])).toBe(decode((await renderer.render(next)).tokens));
});
