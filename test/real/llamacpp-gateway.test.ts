// The gateway in front of a real llama-server: as a token engine, and as a provider of all three text APIs.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { openModel, type TokenModel } from "../../src/gateway/model.ts";
import type { EngineName } from "../../src/gateway/model-choice.ts";
import { leavesOf, pathTo, tokensOf } from "../../src/trace/graph.ts";
import { textOf } from "../../src/trace/message.ts";
import { startGateway } from "../support/gateway.ts";
import { LLAMA_MODEL, startLlamaServer } from "../support/llama-server.ts";

const server = await startLlamaServer();
afterAll(server.stop);

async function gatewayOn(engine: EngineName) {
  const model = await openModel({ engine, urls: [server.url], model: LLAMA_MODEL, apiKey: "unused" });
  onTestFinished(() => model.close());
  return { model, ...(await startGateway(model)) };
}

type Turns = { role: "user" | "assistant"; content: string }[];
const CAP = 5;
const GREEDY = { model: LLAMA_MODEL, temperature: 0 };
const openai = (url: string) => new OpenAI({ baseURL: `${url}/v1`, apiKey: "unused", maxRetries: 0 });

/** One reply's text through each official SDK. A streamed one is joined from its deltas. */
const CLIENTS = {
  async chat(url: string, messages: Turns, stream: boolean) {
    const { completions } = openai(url).chat;
    const request = { ...GREEDY, messages, max_tokens: CAP };
    const reply = await (stream ? completions.stream(request).finalChatCompletion() : completions.create(request));
    return reply.choices[0]!.message.content!;
  },
  async responses(url: string, turns: Turns, stream: boolean) {
    const { responses } = openai(url);
    // llama-server wants the type that OpenAI lets a message leave out.
    const input = turns.map((turn) => ({ type: "message" as const, ...turn }));
    const request = { ...GREEDY, input, max_output_tokens: CAP };
    if (!stream) return (await responses.create(request)).output_text;
    let text = "";
    for await (const event of await responses.create({ ...request, stream })) {
      if (event.type === "response.output_text.delta") text += event.delta;
    }
    return text;
  },
  async anthropic(url: string, messages: Turns, stream: boolean) {
    const client = new Anthropic({ baseURL: url, apiKey: "unused", maxRetries: 0 });
    const request = { ...GREEDY, messages, max_tokens: CAP };
    const reply = await (stream ? client.messages.stream(request).finalMessage() : client.messages.create(request));
    return reply.content.map((block) => (block.type === "text" ? block.text : "")).join("");
  },
};

async function converse(ask: (turns: Turns) => Promise<string>, questions: string[]) {
  const turns: Turns = [];
  for (const content of questions) {
    turns.push({ role: "user", content });
    turns.push({ role: "assistant", content: await ask(turns) });
  }
  return turns;
}

describe("the llamacpp engine", () => {
  test("a conversation stays one branch, whose tokens are what the server was sent and sampled", async () => {
    const { url, traces, model } = await gatewayOn("llamacpp");
    const questions = ["Name a colour.", "Repeat this: 🦀🦀🦀", "Thank you."];
    const turns = await converse((turns) => CLIENTS.chat(url, turns, turns.length === 3), questions);

    const [trace, ...others] = traces();
    expect(others).toEqual([]);
    expect(leavesOf(trace!)).toHaveLength(1);
    expect(trace!.nodes.map(({ message }) => textOf(message))).toEqual(turns.map(({ content }) => content));
    const [, second, third] = trace!.calls;
    const tokens = tokensOf(pathTo(trace!, third!.node!));
    expect(tokens).toHaveLength(third!.usage!.promptTokens + third!.usage!.completionTokens);
    expect((model as TokenModel).renderer.tokenizer.decode(tokens)).toContain(questions[1]);
    // The server's cache matches ids, so it shows that the third prompt began with the second call's own.
    expect(third!.usage!.cachedTokens).toBeGreaterThanOrEqual(
      second!.usage!.promptTokens + second!.usage!.completionTokens - 1,
    );
    expect(third!.logprobKind).toBe("raw");
  });

  test("a reply under a JSON schema parses, with its keys in the schema's order", async () => {
    const { url } = await gatewayOn("llamacpp");
    const properties = { sure: { type: "boolean" }, city: { enum: ["Paris", "Rome"] } };
    const schema = { type: "object", properties, required: ["sure", "city"], additionalProperties: false };
    const { choices } = await openai(url).chat.completions.create({
      ...GREEDY,
      messages: [{ role: "user", content: "What is the capital of France?" }],
      response_format: { type: "json_schema", json_schema: { name: "answer", schema } },
    });
    expect(choices[0]!.finish_reason).toBe("stop");
    expect(Object.entries(JSON.parse(choices[0]!.message.content!))).toEqual([
      ["sure", expect.any(Boolean)],
      ["city", "Paris"],
    ]);
  });
});

describe.each(["openai", "anthropic"] as const)("the %s relay", (engine) => {
  const questions = ["Name a colour.", "And another?"];
  let direct: Promise<Turns> | undefined;

  describe.each(["chat", "responses", "anthropic"] as const)("called in %s", (dialect) => {
    test.each([false, true])("says what the provider says, and records one branch (stream: %s)", async (stream) => {
      direct ??= converse((turns) => CLIENTS.chat(server.url, turns, false), questions);
      const expected = await direct;
      const { url, traces } = await gatewayOn(engine);
      expect(await converse((turns) => CLIENTS[dialect](url, turns, stream), questions)).toEqual(expected);

      const [trace, ...others] = traces();
      expect(others).toEqual([]);
      expect(trace!.nodes.map(({ message }) => textOf(message))).toEqual(expected.map(({ content }) => content));
      expect(trace!.calls).toMatchObject([1, 3].map((node) => ({ node, dialect, usage: { completionTokens: CAP } })));
    });

    test("an overlong prompt is recorded as that, with the provider's status", async () => {
      const { url, traces } = await gatewayOn(engine);
      const asking = CLIENTS[dialect](url, [{ role: "user", content: "word ".repeat(3000) }], false);
      await expect(asking).rejects.toMatchObject({ status: 400 });
      expect(traces()[0]!.calls).toMatchObject([{ error: { kind: "context_length", status: 400 } }]);
    });
  });
});
