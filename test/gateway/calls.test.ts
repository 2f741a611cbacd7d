import { request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { CallError } from "../../src/trace/errors.ts";
import { completionOf } from "../../src/trace/graph.ts";
import { post, scratchStore, scriptedModel, startGateway } from "../support/gateway.ts";
import { PLAIN_TEMPLATE, tinyId } from "../support/tiny-tokenizer.ts";
import { CALL_TEXT, chat, chunksOf, gate, send, TOOLS, textOfChunks, user } from "./chat.ts";

const messages = [user("hi")];
const attempt = (count: number) => ({ headers: { "x-stainless-retry-count": String(count) } });

test("a call records its settings under their canonical names, its usage and its times", async () => {
  const model = await scriptedModel(["abc"]);
  const { url, traces } = await startGateway(model, { overrides: { topP: 0.5, temperature: undefined } });
  const { id } = await chat(url, messages, { max_completion_tokens: 9, top_p: 0.9, seed: 4, service_tier: "new" });
  const [call] = traces()[0].calls;
  expect(call).toMatchObject({
    id,
    node: 1,
    dialect: "chat",
    model: "tiny",
    finishReason: "stop",
    logprobKind: "tempered",
  });
  expect(call.settings).toMatchObject({ maxTokens: 9, topP: 0.5, seed: 4, temperature: 1 });
  expect(call.usage).toMatchObject({ promptTokens: model.seen[0].prompt.length, completionTokens: 4 });
  expect(call.startedAt <= call.firstTokenAt! && call.firstTokenAt! <= call.endedAt).toBe(true);
  expect(model.seen[0].request).toMatchObject({ maxTokens: 9, topP: 0.5, seed: 4 });
});

test("tokens reach the caller as they are sampled, and the turn is stored before the stream ends", async () => {
  const rest = gate();
  const model = await scriptedModel(["abc"], { beforeToken: (index) => index > 0 && rest.opened });
  const { url, traces } = await startGateway(model);
  let text = "";
  for await (const piece of (await send(url, { messages, stream: true })).body!.pipeThrough(new TextDecoderStream())) {
    text += piece;
    if (text.includes('"content":"a"')) rest.open();
    if (text.includes("[DONE]")) expect(traces()[0].nodes[1].message.content).toBe("abc");
  }
  expect(text).toContain("[DONE]");
});

test("a character split across tokens is never U+FFFD, and its stop token is trained", async () => {
  const ids = [0xc3, 0xa9, tinyId("<|im_end|>")];
  const { url, traces } = await startGateway(await scriptedModel([ids]));
  expect(textOfChunks(await chunksOf(await send(url, { messages, stream: true })))).toBe("é");
  expect([...completionOf(traces()[0].nodes[1])]).toEqual(ids);
});

test.each([
  { maxTokens: 200, finish: "tool_calls", calls: 1 },
  { maxTokens: 20, finish: "length", calls: 0 },
])("a tool call under a cap of $maxTokens is the same streamed or not", async ({ maxTokens, finish, calls }) => {
  const model = await scriptedModel([CALL_TEXT]);
  const { url, traces } = await startGateway(model);
  const body = { tools: TOOLS, max_tokens: maxTokens };
  const whole = await chat(url, messages, body);
  const chunks = await chunksOf(await send(url, { ...body, messages, stream: true }));
  expect(whole.finish_reason).toBe(finish);
  expect(whole.message.tool_calls ?? []).toHaveLength(calls);
  expect(chunks.flatMap((chunk) => chunk.choices[0]?.finish_reason ?? [])).toEqual([finish]);
  expect(chunks.some((chunk) => chunk.choices[0]?.delta.tool_calls)).toBe(calls > 0);
  expect(textOfChunks(chunks)).toBe(whole.message.content ?? "");
  expect(traces().map(({ nodes }) => [...completionOf(nodes[1])])).toEqual([
    model.seen[0].sampled,
    model.seen[0].sampled,
  ]);
});

test("a stop string ends the text and the engine, and parallel_tool_calls false keeps one call", async () => {
  const model = await scriptedModel(["one, two", `${CALL_TEXT}\n${CALL_TEXT}`]);
  const { url } = await startGateway(model);
  expect(await chat(url, messages, { stop: [", "] })).toMatchObject({
    message: { content: "one" },
    finish_reason: "stop",
  });
  expect(model.renderer.tokenizer.decode(model.seen[0].sampled)).toBe("one, ");
  const single = await chat(url, messages, { tools: TOOLS, parallel_tool_calls: false });
  expect(single.message.tool_calls).toHaveLength(1);
});

test.each([
  ["frequency_penalty", 0.5],
  ["response_format", { type: "json_object" }],
  ["audio", { voice: "x" }],
])("%s is refused by name where the engine cannot honour it, and leaves no record", async (name, value) => {
  const { url, traces } = await startGateway(await scriptedModel(["a"]));
  const response = await send(url, { messages, stream: true, [name]: value });
  expect([response.status, (await response.json()).error.param]).toEqual([400, name]);
  expect(traces()).toEqual([]);
});

test("an engine is given stop strings only where it cannot meet one in a thought or a call", async () => {
  const thinking = await scriptedModel(["<think>a, b</think>c, d"]);
  const plain = await scriptedModel(["c, d"], { template: PLAIN_TEMPLATE });
  for (const [model, tools] of [[thinking], [plain, TOOLS], [plain]] as const) {
    const { message } = await chat((await startGateway(model)).url, messages, { stop: ",", tools });
    expect(message.content).toBe("c");
  }
  const asked = [...thinking.seen, ...plain.seen].map(({ request }) => request.stopStrings);
  expect(asked).toEqual([undefined, undefined, [","]]);
  expect(thinking.seen[0].request.stream).toBe(true);
});

test("a schema that would bar every tool call is refused, and one beside a forced call does not bind it", async () => {
  const model = await scriptedModel([" {}}</tool_call>"], { supports: ["responseFormat"] });
  const { url } = await startGateway(model);
  const body = { tools: TOOLS, response_format: { type: "json_object" } };
  expect((await (await send(url, { messages, ...body })).json()).error.param).toBe("response_format");
  for (const tool_choice of ["required", "none"]) await chat(url, messages, { ...body, tool_choice });
  expect(model.seen.map(({ request }) => request.jsonSchema)).toEqual([undefined, '{"type":"object"}']);
});

test.each(["messages", "messages/count_tokens"])(
  "%s: a refused effort names the flag that overrides it",
  async (route) => {
    const model = await scriptedModel(["a"], { template: PLAIN_TEMPLATE });
    const ask = async (options: object) =>
      post(`${(await startGateway(model, options)).url}/v1/${route}`, {
        model: "any",
        messages,
        output_config: { effort: "high" },
      });
    expect(await (await ask({})).text()).toContain("--reasoning-effort none");
    expect((await ask({ overrides: { reasoningEffort: "none" } })).status).toBe(200);
  },
);

test("an engine that fails in mid-stream leaves an error event, a failed call and no node", async () => {
  const beforeToken = (index: number) => index > 1 && Promise.reject(new CallError("provider", "engine fell over"));
  const { url, traces } = await startGateway(await scriptedModel(["abc"], { beforeToken }));
  const chunks = await chunksOf(await send(url, { messages, stream: true }));
  expect(chunks.at(-1).error.message).toBe("engine fell over");
  expect(traces()).toMatchObject([{ nodes: [], calls: [{ error: { kind: "provider", status: 502 } }] }]);
});

test("an overlong prompt is a 400 and a clean stop, which a shorter prompt lifts", async () => {
  const { url, traces } = await startGateway(await scriptedModel(["a"], { contextLength: 40 }));
  const response = await send(`${url}/t/long`, { messages: [user("x".repeat(50))] });
  expect([response.status, (await response.json()).error.code]).toEqual([400, "context_length_exceeded"]);
  expect(traces()).toMatchObject([{ info: { stopReason: "context_length" }, calls: [{ error: { status: 400 } }] }]);
  await chat(`${url}/t/long`, messages, { max_tokens: 32000 });
  expect(traces()[0].info.stopReason).toBeUndefined();
});

test.each([true, false])("a marked retry gets the first attempt's reply (streamed: %s)", async (stream) => {
  const model = await scriptedModel(["first", "second"]);
  const { url, traces } = await startGateway(model);
  const read = async (count: number) => {
    const response = await send(url, { messages, stream }, attempt(count));
    if (!stream) return response.json().then(({ id, choices }) => [id, choices[0].message.content]);
    const chunks = await chunksOf(response);
    return [chunks[0].id, textOfChunks(chunks)];
  };
  const first = await read(0);
  expect(await read(1)).toEqual(first);
  expect(traces()).toMatchObject([{ calls: [{ id: first[0] }] }]);
  expect((await read(0))[1]).toBe("second");
});

test("of two callers with one body, the one that failed does not get the other's reply on its retry", async () => {
  const lines = [undefined, "second", "third"];
  const model = await scriptedModel(() => lines.shift() ?? Promise.reject(new CallError("provider", "Busy.")));
  const { url } = await startGateway(model);
  expect((await send(url, { messages }, attempt(0))).status).toBe(502);
  const replies = [await chat(url, messages, {}, attempt(0)), await chat(url, messages, {}, attempt(1))];
  expect(replies.map(({ message }) => message.content)).toEqual(["second", "third"]);
});

test("of two callers with one body, the one that hung up gets its own reply on its retry", async () => {
  const rest = gate();
  const model = await scriptedModel(["first", "second"], {
    beforeToken: (index) => index > 0 && model.seen.length === 1 && rest.opened,
  });
  const { url } = await startGateway(model);
  const body = { messages, stream: true };
  await (await send(url, body, attempt(0))).body!.cancel();
  expect(textOfChunks(await chunksOf(await send(url, body, attempt(0))))).toBe("second");
  rest.open();
  expect(textOfChunks(await chunksOf(await send(url, body, attempt(1))))).toBe("first");
});

test("a retry joins the attempt that its SDK hung up on", async () => {
  const rest = gate();
  const model = await scriptedModel(["first", "second"], { beforeToken: (index) => index > 0 && rest.opened });
  const { url, traces } = await startGateway(model);
  await (await send(url, { messages, stream: true }, attempt(0))).body!.cancel();
  await sleep(20);
  const retry = send(url, { messages, stream: true }, attempt(1));
  setTimeout(rest.open, 50);
  expect(textOfChunks(await chunksOf(await retry))).toBe("first");
  expect(model.seen).toHaveLength(1);
  expect(traces()).toMatchObject([{ calls: [{ node: 1 }] }]);
});

test.each([{}, attempt(0)])(
  "a caller that hangs up for good frees the engine, and the call is recorded",
  async (init) => {
    const model = await scriptedModel(["a".repeat(5000)], { beforeToken: () => sleep(5) });
    const { url, traces } = await startGateway(model);
    await (await send(url, { messages, stream: true }, init)).body!.cancel();
    await vi.waitFor(
      () => expect(traces()).toMatchObject([{ nodes: [], calls: [{ error: { kind: "cancelled" } }] }]),
      10_000,
    );
  },
);

test("a silent engine's stream is kept alive with events of the dialect", async () => {
  const rest = gate();
  const { url } = await startGateway(await scriptedModel(["a"], { beforeToken: () => rest.opened }), {
    keepAliveMs: 10,
  });
  const response = await post(`${url}/v1/messages`, { model: "any", max_tokens: 9, messages, stream: true });
  let text = "";
  for await (const piece of response.body!.pipeThrough(new TextDecoderStream())) {
    text += piece;
    if (text.split("event: ping").length > 3) rest.open();
  }
  expect(text).toMatch(/^event: message_start.*event: ping.*event: message_stop/s);
});

test("limits hold under concurrent calls, and name the stop reason", async () => {
  const model = await scriptedModel(["abc"], { beforeToken: () => sleep(5) });
  const { url, gateway, traces } = await startGateway(model, { limits: { maxTurns: 2 } });
  const responses = await Promise.all([1, 2, 3, 4].map(() => send(`${url}/t/busy`, { messages })));
  expect(responses.map(({ status }) => status).toSorted()).toEqual([200, 200, 400, 400]);
  expect(traces()[0].info.stopReason).toBe("max_turns");

  const rollout = gateway.openRollout({ limits: { maxOutputTokens: 4 } });
  await rollout.chat({ messages } as never);
  await expect(rollout.chat({ messages } as never)).rejects.toMatchObject({ kind: "stopped" });
  expect((await rollout.close()).info.stopReason).toBe("max_output_tokens");
});

test("a rollout's key reaches its own trace only, and dies with it", async () => {
  const { url, gateway } = await startGateway(undefined);
  const rollout = gateway.openRollout({ model: await scriptedModel(["a"]), info: { task: "t1" } });
  const keyed = { headers: { authorization: `Bearer ${rollout.key}` } };
  await chat(url, messages, {}, keyed);
  expect((await send(url, { messages })).status).toBe(401);
  expect((await send(`${url}/t/elsewhere`, { messages }, keyed)).status).toBe(401);
  expect(await rollout.close()).toMatchObject({ info: { task: "t1" }, calls: [{ node: 1 }] });
  expect((await send(url, { messages }, keyed)).status).toBe(401);
});

test("a turn that cannot be stored is an error, and the next one is whole", async () => {
  const store = scratchStore();
  const { url, traces } = await startGateway(await scriptedModel(["a"]), { store });
  await chat(`${url}/t/full`, messages);
  store.sql("PRAGMA max_page_count = 1").get();
  expect((await send(`${url}/t/full`, { messages: [user("x".repeat(20_000))] })).status).toBe(507);
  store.sql("PRAGMA max_page_count = 100000").get();
  await chat(`${url}/t/full`, [user("other")]);
  expect(traces()[0].nodes.map(({ message }) => message.content)).toEqual(["hi", "a", "other", "a"]);
});

test.each([
  [{ origin: "http://example.test" }, 403],
  [{ host: "example.test" }, 403],
  [{ "content-length": String(2 ** 30) }, 413],
])("a request with %j is refused", async (headers, status) => {
  const { url } = await startGateway(await scriptedModel(["a"]));
  const answer = new Promise((resolve) => {
    request(`${url}/v1/chat/completions`, { method: "POST", headers }, (response) => resolve(response.statusCode)).end(
      "{}",
    );
  });
  expect(await answer).toBe(status);
});
