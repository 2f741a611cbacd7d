import { expect, test } from "vitest";
import { anthropic } from "../../src/dialects/anthropic/anthropic.ts";
import type { Reply, Settings } from "../../src/trace/exchange.ts";
import { read } from "./wire.ts";

const text = (said: string) => ({ type: "text", text: said, cache_control: { type: "ephemeral" } });
const { request } = read(anthropic);

test("a body for count_tokens needs no max_tokens, and gains none on its way to a provider", () => {
  const wire = read(anthropic, { max_tokens: undefined });
  expect(wire.request.settings).toStrictEqual({});
  expect(JSON.parse(anthropic.patchRequest(wire, { ...wire.request, model: "big" }))).toEqual({
    ...wire.body,
    model: "big",
  });
});

test("tool results come ahead of the text of their turn", () => {
  const content = [text("Go on."), { type: "tool_result", tool_use_id: "c", content: [text("2")], is_error: false }];
  expect(read(anthropic, { messages: [{ role: "user", content }] }).request.messages).toStrictEqual([
    { role: "tool", content: "2", toolCallId: "c" },
    { role: "user", content: "Go on." },
  ]);
});

test("what Claude Code always sends is accepted, and its changing billing line is no part of the prompt", () => {
  const wire = read(anthropic, {
    system: [text("x-anthropic-billing-header: cc_version=2.1.37.0d9; cch=fa690;"), text("Be brief.")],
    metadata: { user_id: "u" },
    thinking: { type: "adaptive" },
    context_management: { edits: [{ type: "clear_thinking_20251015", keep: "all" }] },
    tools: [{ name: "look", input_schema: { type: "object" }, eager_input_streaming: true }],
  });
  expect(wire).toMatchObject({
    untranslated: [],
    request: { user: "u", messages: [{ content: "Be brief." }, { content: "hi" }] },
  });
  expect(wire.request.settings.reasoningEffort).toBeUndefined();
});

test("prefill, documents, hosted tools and edits of the context are named as untranslated", () => {
  const wire = read(anthropic, {
    messages: [
      { role: "user", content: [{ type: "document", source: {} }] },
      { role: "assistant", content: "The answer is" },
    ],
    tools: [{ type: "web_search_20250305", name: "web_search" }],
    context_management: { edits: [{ type: "clear_tool_uses_20250919" }] },
  });
  expect(wire.untranslated).toEqual([
    "context_management.edits[0]",
    "messages[0].content[0] (document)",
    "messages[1] (assistant prefill)",
    "tools[0] (web_search_20250305)",
  ]);
});

test("a thinking budget is read as an effort, and goes when an override turns thinking off", () => {
  const wire = read(anthropic, { thinking: { type: "enabled", budget_tokens: 31999 } });
  expect(wire.request.settings.reasoningEffort).toBe("high");
  const settings = { ...wire.request.settings, reasoningEffort: "none" };
  expect(JSON.parse(anthropic.patchRequest(wire, { ...wire.request, settings })).thinking).toEqual({
    type: "disabled",
  });
});

test("a provider gets back the thinking that it signed, and none that it did not", () => {
  const signed = { type: "thinking", thinking: "Hm.", signature: "s" };
  const turns = [{ providerState: [signed] }, { providerState: [{ type: "reasoning", id: "rs_1" }] }];
  const messages = turns.flatMap((turn) => [
    { role: "assistant" as const, content: "A", reasoning: "Hm.", ...turn },
    ...request.messages,
  ]);
  const written = JSON.parse(anthropic.writeRequest({ ...request, messages }, false)).messages;
  expect(written[0].content).toEqual([signed, { type: "text", text: "A" }]);
  expect(written[2].content).toEqual([{ type: "text", text: "A" }]);
});

test.each<[Settings, string]>([
  [{ seed: 1 }, "seed"],
  [{ topLogprobs: 0 }, "logprobs"],
  [{ frequencyPenalty: 1 }, "frequency_penalty"],
  [{ responseFormat: { type: "json_object" } }, "json_object"],
])("%j cannot be carried, and is refused as %s", (settings, param) => {
  expect(() => anthropic.writeRequest({ ...request, settings }, false)).toThrow(
    expect.objectContaining({ status: 400, param }),
  );
});

test("a stop string is named, and cached tokens are not counted as input", () => {
  const usage = { promptTokens: 10, cachedTokens: 4, completionTokens: 1 };
  const reply: Reply = {
    id: "r",
    model: "m",
    message: { role: "assistant", content: "A" },
    finishReason: "stop",
    stopString: "END",
    usage,
  };
  expect(JSON.parse(anthropic.writeReply(read(anthropic), reply))).toMatchObject({
    stop_reason: "stop_sequence",
    stop_sequence: "END",
    usage: { input_tokens: 6, cache_read_input_tokens: 4, output_tokens: 1 },
  });
});
