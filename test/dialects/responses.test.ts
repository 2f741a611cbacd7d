import { expect, test } from "vitest";
import type { FindHistory } from "../../src/dialects/dialect.ts";
import { responses } from "../../src/dialects/responses/responses.ts";
import type { Reply } from "../../src/trace/exchange.ts";
import type { Message } from "../../src/trace/message.ts";
import { spellResponses } from "../support/fake-provider-wire.ts";
import { read, readStream } from "./wire.ts";

const call = { id: "c", name: "add", arguments: '{"a":1.0}' };
const message: Message = { role: "assistant", content: "Sure.", reasoning: "Hm.", toolCalls: [call] };
const own: Reply = { id: "resp_abc", model: "m", message, finishReason: "tool_calls" };
const relayed = responses.readReply(
  spellResponses({ text: "Sure.", reasoning: "Hm.", toolCalls: [call] }, "x", "m").body,
);
const result = { type: "function_call_output", call_id: "c", output: "2" };
const hi = { role: "user", content: "hi" };

/** A store in which this request got this reply. */
function historyOf(fields: object, reply: Reply): FindHistory {
  const { messages, settings } = read(responses, fields).request;
  const ids = [reply.id, ...(reply.message.providerState ?? []).map((item) => (item as { id: string }).id)];
  return (id) => (ids.includes(id) ? { messages: [...messages, reply.message], settings } : undefined);
}

const patched = (wire: ReturnType<typeof read>, request = wire.request) =>
  JSON.parse(responses.patchRequest(wire, request));

test("previous_response_id inherits a system item, but not instructions", () => {
  const history = historyOf({ instructions: "Old.", input: [{ role: "developer", content: "Stays." }, hi] }, own);
  const contents = (fields: object, find = history) =>
    read(responses, { previous_response_id: own.id, input: [result], ...fields }, find).request.messages.map(
      ({ content }) => content,
    );
  expect(contents({})).toEqual(["Stays.", "hi", "Sure.", "2"]);
  expect(contents({ instructions: "New." })).toEqual(["New.", "Stays.", "hi", "Sure.", "2"]);
  expect(contents({}, historyOf({ input: [{ role: "system", content: "Stays." }, hi] }, own))[0]).toBe("Stays.");
});

test("references to our items give the turn back, even where a stream cut its text in two", () => {
  const writer = responses.streamWriter(read(responses), own);
  const frames = [
    writer.delta({ type: "reasoning", text: "Hm." }),
    writer.delta({ type: "text", text: "Su" }),
    writer.delta({ type: "toolCall", call }),
    writer.delta({ type: "text", text: "re." }),
    writer.end(own),
  ];
  const items = readStream(responses, frames.join("")).reply!.message.providerState as { id: string }[];
  expect(new Set(items.map(({ id }) => id)).size).toBe(4);
  const input = items.map(({ id }) => ({ type: "item_reference", id }));
  expect(read(responses, { input }, historyOf({}, own)).request.messages).toStrictEqual([message]);
});

test("references to a provider's items resolve, and still go to that provider as references", () => {
  const input = ["rs_x", "msg_x", "fc_xn2"].map((id) => ({ id }));
  const wire = read(responses, { input }, historyOf({}, relayed));
  expect(wire.request.messages).toMatchObject([message]);
  expect(patched(wire).input).toEqual(input);
});

test("an unknown reference is named as untranslated and goes on to a provider", () => {
  const wire = read(responses, {
    previous_response_id: "resp_no",
    input: [{ type: "item_reference", id: "msg_no" }, hi],
  });
  expect(wire.untranslated).toEqual([
    "previous_response_id (no stored reply has this id)",
    "input[0] (no stored item has this id)",
  ]);
  const messages = wire.request.messages.with(1, { role: "user", content: "bye" });
  expect(patched(wire, { ...wire.request, messages })).toEqual({
    ...wire.body,
    input: [
      { type: "item_reference", id: "msg_no" },
      { ...hi, content: "bye" },
    ],
  });
});

test("a provider is told the whole history when it does not hold the reply, or a hook changed the history", () => {
  const fields = { previous_response_id: relayed.id, input: [result] };
  const rewritten = { ...relayed, message: { ...relayed.message, content: "Rewritten." } };
  const afterRewrite = patched(read(responses, fields, historyOf({}, rewritten)));
  expect(afterRewrite.previous_response_id).toBeUndefined();
  expect(afterRewrite.input).toMatchObject([hi, { id: "rs_x" }, { content: "Rewritten." }, { call_id: "c" }, result]);

  const wire = read(responses, fields, historyOf({}, relayed));
  expect(patched(wire)).toEqual(wire.body);
  const afterHook = patched(wire, { ...wire.request, messages: wire.request.messages.slice(1) });
  expect(afterHook).toEqual({ model: "tiny", input: [...relayed.message.providerState!, result] });
});

test("an override of the effort keeps its sibling keys", () => {
  const wire = read(responses, { reasoning: { effort: "high", summary: "auto" } });
  expect(wire.request.settings).toEqual({ reasoningEffort: "high", dialectOnly: { reasoning: { summary: "auto" } } });
  expect(patched(wire, { ...wire.request, settings: { reasoningEffort: "low" } }).reasoning).toEqual({
    effort: "low",
    summary: "auto",
  });
  expect(() => patched(wire, { ...wire.request, settings: { stop: ["x"] } })).toThrow("has no stop");
});

test("what Codex always sends is accepted, and hosted tools, custom calls and truncation are named", () => {
  const usual = {
    store: false,
    include: ["reasoning.encrypted_content"],
    prompt_cache_key: "k",
    client_metadata: {},
    reasoning: { summary: "auto" },
    text: { verbosity: "medium" },
    truncation: "disabled",
  };
  expect(read(responses, usual).untranslated).toEqual([]);
  const input = [
    { type: "custom_tool_call", call_id: "c", name: "patch", input: "+x" },
    { type: "custom_tool_call_output", call_id: "c", output: "ok" },
  ];
  const wire = read(responses, { input, tools: [{ type: "web_search" }], truncation: "auto" });
  expect(wire.untranslated).toEqual([
    "truncation",
    "input[0] (custom_tool_call)",
    "input[1] (custom_tool_call_output)",
    "tools[0] (web_search)",
  ]);
  expect(patched(wire, { ...wire.request, messages: [...wire.request.messages, hi as Message] }).input).toEqual([
    ...input,
    hi,
  ]);
});

test("logprobs reach the message whether they come before or after its text", () => {
  const logprobs = ["a", "b"].map((token) => ({ token, logprob: -1 }));
  const reply: Reply = { ...own, message: { role: "assistant", content: "ab" }, finishReason: "stop", logprobs };
  const wire = read(responses, { include: ["message.output_text.logprobs"] });
  expect(wire.request.settings.topLogprobs).toBe(0);
  const writer = responses.streamWriter(wire, reply);
  const frames = [
    writer.delta({ type: "logprobs", logprobs: logprobs.slice(0, 1) }),
    writer.delta({ type: "text", text: "ab" }),
    writer.delta({ type: "logprobs", logprobs: logprobs.slice(1) }),
    writer.end(reply),
  ];
  expect(readStream(responses, frames.join("")).reply!.logprobs).toEqual(logprobs);
  expect(responses.readReply(responses.writeReply(wire, reply)).logprobs).toEqual(logprobs);
});

test.each([
  ["rate_limit_exceeded", { status: 429, kind: "provider" }],
  ["invalid_prompt", { status: 400, kind: "provider" }],
  ["context_length_exceeded", { status: 400, kind: "context_length" }],
  ["server_error", { status: 502, kind: "provider" }],
])("a response that failed with %s is %j", (code, expected) => {
  const response = { status: "failed", output: [], error: { code, message: "No." } };
  expect(() => responses.readReply(JSON.stringify(response))).toThrow(expect.objectContaining(expected));
  const frame = `data: ${JSON.stringify({ type: "response.failed", response })}\n\n`;
  expect(() => readStream(responses, frame)).toThrow(expect.objectContaining(expected));
});

test("a namespace's tools reach the model under joined names, and their calls go back in the namespace", () => {
  const tools = [
    { type: "namespace", name: "maths", description: "Sums.", tools: [{ type: "function", name: "add" }] },
  ];
  const wire = read(responses, { tools });
  expect(wire).toMatchObject({ untranslated: [], request: { tools: [{ name: "maths__add", description: "Sums." }] } });
  const said = { ...message, toolCalls: [{ ...call, name: "maths__add" }] };
  const { output } = JSON.parse(responses.writeReply(wire, { ...own, message: said }));
  expect(output.at(-1)).toMatchObject({ namespace: "maths", name: "add" });
  expect(read(responses, { tools, input: output }).request.messages).toEqual([said]);
  expect(
    patched(wire, { ...wire.request, messages: [said], tools: [...wire.request.tools, { name: "look" }] }),
  ).toMatchObject({
    input: [{}, { namespace: "maths", name: "add" }],
    tools: [{ type: "namespace", name: "maths", tools: [{ name: "add" }] }, { name: "look" }],
  });
});
