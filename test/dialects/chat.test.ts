import { expect, test } from "vitest";
import { chat } from "../../src/dialects/chat/chat.ts";
import type { Reply } from "../../src/trace/exchange.ts";
import { read, readStream } from "./wire.ts";

const user = { role: "user", content: "hi" };
const call = { id: "c", type: "function", function: { name: "add", arguments: '{"a": 1.0}' } };
const chunks = (...choices: object[]) =>
  `${choices.map((choice) => `data: ${JSON.stringify({ choices: [choice] })}\n\n`).join("")}data: [DONE]\n\n`;

test("aliases get one name, and max_tokens wins over max_completion_tokens", () => {
  const { settings } = read(chat, {
    max_completion_tokens: 5,
    stop: "END",
    logprobs: true,
    top_k: -1,
    reasoning: { effort: "low" },
  }).request;
  expect(settings).toStrictEqual({ maxTokens: 5, stop: ["END"], topLogprobs: 0, topK: 0, reasoningEffort: "low" });
  expect(read(chat, { max_tokens: 3, max_completion_tokens: 5 }).request.settings.maxTokens).toBe(3);
});

test("a developer is a system, a lone text part is a string, and arguments keep their spelling", () => {
  const messages = [
    { role: "developer", content: [{ type: "text", text: "Be brief.", cache_control: { type: "ephemeral" } }] },
    { role: "assistant", content: null, refusal: null, audio: null, tool_calls: [call] },
  ];
  expect(read(chat, { messages, store: false, prompt_cache_key: "k", verbosity: "medium" })).toMatchObject({
    untranslated: [],
    request: {
      messages: [
        { role: "system", content: "Be brief." },
        { role: "assistant", content: "", toolCalls: [{ id: "c", name: "add", arguments: '{"a": 1.0}' }] },
      ],
    },
  });
});

test("a reply that comes back split into reasoning, text and calls is one turn, but two texts are two", () => {
  const split = [{ content: null, reasoning: "Hm." }, { content: "Sure." }, { content: null, tool_calls: [call] }];
  const roles = (turns: object[]) =>
    read(chat, { messages: turns.map((turn) => ({ role: "assistant", ...turn })) }).request.messages;
  expect(roles(split)).toMatchObject([{ reasoning: "Hm.", content: "Sure.", toolCalls: [{ id: "c" }] }]);
  expect(roles([{ content: "One." }, { content: "Two." }])).toHaveLength(2);
});

test("audio, custom tools and hosted search are named as untranslated, and the audio stays in the message", () => {
  const audio = { type: "input_audio", input_audio: { data: "AA", format: "wav" } };
  const wire = read(chat, {
    messages: [{ role: "user", content: [audio] }],
    tools: [{ type: "custom", custom: { name: "x" } }],
    web_search_options: {},
  });
  expect(wire.untranslated).toEqual([
    "web_search_options",
    "messages[0].content[0] (input_audio)",
    "tools[0] (custom)",
  ]);
  expect(wire.request.messages[0]!.content).toEqual([{ type: "other", part: audio }]);
});

test.each([
  [{ messages: [] }, "messages"],
  [{ messages: [user, user, user, { role: "user", content: 7 }] }, "messages[3].content"],
  [{ messages: [{ role: "robot", content: "" }] }, "messages[0].role"],
  [{ messages: [{ role: "tool", content: "" }] }, "messages[0].tool_call_id"],
  [
    { messages: [{ role: "assistant", tool_calls: [call, { id: "d", function: {} }] }] },
    "messages[0].tool_calls[1].function.name",
  ],
  [{ tool_choice: { type: "function", function: { name: "absent" } } }, "tool_choice"],
  [{ max_tokens: 0 }, "max_tokens"],
])("%j is a 400 that names %s", (fields, param) => {
  expect(() => read(chat, fields)).toThrow(expect.objectContaining({ status: 400, param }));
});

test("an override of the cap goes under the name that the caller used", () => {
  for (const name of ["max_tokens", "max_completion_tokens"]) {
    const wire = read(chat, { [name]: 500 });
    expect(JSON.parse(chat.patchRequest(wire, { ...wire.request, settings: { maxTokens: 7 } }))).toEqual({
      ...wire.body,
      [name]: 7,
    });
  }
});

test("a hook's change to one message leaves the others as the caller wrote them", () => {
  const first = { role: "system", content: [{ type: "text", text: "Rules.", cache_control: { type: "ephemeral" } }] };
  const wire = read(chat, { messages: [first, { role: "user", content: "secret" }] });
  const messages = wire.request.messages.with(1, { role: "user", content: "hi" });
  expect(JSON.parse(chat.patchRequest(wire, { ...wire.request, messages })).messages).toEqual([first, user]);
});

test("logprobs and their alternatives survive a body and a stream", () => {
  const logprobs = [{ token: "é", logprob: -0.5, top: [{ token: "e", logprob: -1 }] }];
  const reply: Reply = {
    id: "r",
    model: "m",
    message: { role: "assistant", content: "é" },
    finishReason: "stop",
    logprobs,
  };
  const body = chat.writeReply(read(chat), reply);
  expect(JSON.parse(body).choices[0].logprobs.content[0].bytes).toEqual([0xc3, 0xa9]);
  expect(chat.readReply(body)).toEqual(reply);
  expect(readStream(chat, chat.streamWriter(read(chat), reply).end(reply)).reply).toEqual(reply);
});

test("fragments join by index when calls interleave, and by id when a server gives no index", () => {
  const fragment = (fields: object, called: object) => ({ delta: { tool_calls: [{ ...fields, function: called }] } });
  const toolCalls = [
    { id: "a", name: "add", arguments: '{"a":1}' },
    { id: "b", name: "look", arguments: "{}" },
  ];
  const interleaved = chunks(
    fragment({ index: 0, id: "a" }, { name: "add", arguments: '{"a"' }),
    fragment({ index: 1, id: "b" }, { name: "look", arguments: "{" }),
    fragment({ index: 0 }, { arguments: ":1}" }),
    fragment({ index: 1 }, { arguments: "}" }),
    { finish_reason: "tool_calls" },
  );
  const unindexed = chunks(...toolCalls.map(({ id, ...called }) => fragment({ id }, called)), {
    finish_reason: "stop",
  });
  for (const frames of [interleaved, unindexed]) {
    expect(readStream(chat, frames).reply).toMatchObject({ message: { toolCalls }, finishReason: "tool_calls" });
  }
});

test("a stream that is done without a finish reason, or was aborted, has failed", () => {
  expect(() => readStream(chat, chunks({ delta: { content: "Hal" } }))).toThrow("no finish_reason");
  expect(() => readStream(chat, chunks({ delta: {}, finish_reason: "abort" }))).toThrow('"abort"');
});
