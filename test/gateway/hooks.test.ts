import { expect, test } from "vitest";
import type { Hooks } from "../../src/gateway/rules.ts";
import { CallError } from "../../src/trace/errors.ts";
import { completionOf } from "../../src/trace/graph.ts";
import { startFakeProvider } from "../support/fake-provider.ts";
import { post, relayModel, scriptedModel, startGateway } from "../support/gateway.ts";
import { chat, gate, send, user } from "./chat.ts";

const messages = [user("hi")];

test("hooks rewrite a request and a reply, and the trace keeps what was sampled", async () => {
  const model = await scriptedModel(["secret"]);
  const { url, traces } = await startGateway(model, {
    hooks: {
      request: (request) => ({ ...request, messages: [{ role: "system", content: "added" }, ...request.messages] }),
      reply: ({ message }) => ({ ...message, content: "[hidden]" }),
    },
  });
  const streamed = await (await send(url, { messages, stream: true })).text();
  expect(streamed).toContain("[hidden]");
  expect(streamed).not.toContain("secret");
  await chat(url, [...messages, { role: "assistant", content: "[hidden]" }, user("more")]);

  expect(model.renderer.tokenizer.decode(model.seen[1].prompt)).toMatch(/added.*\[hidden\]/s);
  const [{ nodes, calls }] = traces();
  expect([...completionOf(nodes[2])]).toEqual(model.seen[0].sampled);
  expect(calls.map((call) => call.flags)).toEqual(Array(2).fill(["request_rewritten", "reply_rewritten"]));
});

test.each([
  { hooks: { request: () => ({ stop: "off_topic" }) }, status: 400, stopReason: "off_topic", nodes: 0 },
  { hooks: { reply: () => ({ stop: "unsafe" }) }, status: 400, stopReason: "unsafe", nodes: 2 },
  { hooks: { reply: () => Promise.reject(new Error("oops")) }, status: 502, stopReason: undefined, nodes: 2 },
])(
  "a hook that stops or fails withholds the reply: $status $stopReason",
  async ({ hooks, status, stopReason, nodes }) => {
    const { url, traces } = await startGateway(await scriptedModel(["a"]), { hooks });
    expect((await send(url, { messages })).status).toBe(status);
    expect(traces().map((trace) => [trace.info.stopReason, trace.nodes.length])).toEqual([[stopReason, nodes]]);
  },
);

const REDACTING: Hooks = {
  request({ messages }) {
    messages[0]!.content = "[asked]";
  },
  reply({ message }) {
    message.content = "[told]";
  },
};

test.each([true, false])("an edit in place is a rewrite, over a relay too (streamed: %s)", async (stream) => {
  const provider = await startFakeProvider(["secret"]);
  const { url, traces } = await startGateway(relayModel("openai", provider.url), { hooks: REDACTING });
  const text = await (await send(url, { messages, stream })).text();
  expect([text.includes("[told]"), text.includes("secret")]).toEqual([true, false]);
  expect(provider.requests[0]!.body.messages).toEqual([user("[asked]")]);
  const [{ nodes, calls }] = traces();
  expect(nodes.map(({ message }) => message.content)).toEqual(["[asked]", "secret"]);
  expect(calls[0].flags).toEqual(["request_rewritten", "reply_rewritten"]);
});

test("what a hook takes out does not reach a provider that counts tokens", async () => {
  const provider = await startFakeProvider([]);
  const { url } = await startGateway(relayModel("anthropic", provider.url), { hooks: REDACTING });
  await post(`${url}/v1/messages/count_tokens`, { model: "any", messages });
  expect(provider.requests.map(({ body }) => body.messages)).toEqual([[user("[asked]")]]);
});

test("a hook that gives back what it got has rewritten nothing", async () => {
  const hooks: Hooks = { request: (request) => request, reply: ({ message }) => message };
  const { url, traces } = await startGateway(await scriptedModel(["a"]), { hooks });
  await chat(url, messages);
  expect(traces()[0].calls[0].flags).toBeUndefined();
});

test.each([1, { message: { role: "assistant", content: "b" } }, { role: "assistant" }, { stop: true }])(
  "a reply hook that returns %j withholds the reply, which is still recorded",
  async (verdict) => {
    const { url, traces } = await startGateway(await scriptedModel(["a"]), {
      hooks: { reply: () => verdict as never },
    });
    const response = await send(url, { messages });
    expect([response.status, (await response.json()).error.message]).toEqual([
      502,
      expect.stringMatching(/must return/),
    ]);
    expect(traces()[0].calls).toMatchObject([{ node: 1, flags: ["reply_withheld"] }]);
  },
);

test("a stop is not lifted by an overlong prompt that was already running", async () => {
  const [running, stopped] = [gate(), gate()];
  const model = await scriptedModel(async () => {
    running.open();
    await stopped.opened;
    throw new CallError("context_length", "Too long.");
  });
  const hooks: Hooks = { request: ({ messages }) => (messages[0]!.content === "bad" ? { stop: "unsafe" } : undefined) };
  const { url, traces } = await startGateway(model, { hooks });
  const first = send(`${url}/t/one`, { messages });
  await running.opened;
  await send(`${url}/t/one`, { messages: [user("bad")] });
  stopped.open();
  await first;
  expect(traces()[0].info.stopReason).toBe("unsafe");
});
