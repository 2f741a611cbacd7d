import fc from "fast-check";
import { expect, test } from "vitest";
import { importFile } from "../../src/datasets/import.ts";
import { jsonRows } from "../../src/envs/json-rows.ts";
import { loadHead, saveInfo } from "../../src/store/traces.ts";
import { user } from "../gateway/chat.ts";
import { scratchStore } from "../support/gateway.ts";
import { listTraces } from "../support/traces.ts";
import { exported, fileOf, imported, rowsOf, SCHEMA } from "./recorded.ts";

const ARGUMENTS = '{"b": 2, "a": 1.0}';
const CALL = { id: "c1", type: "function", function: { name: "add", arguments: ARGUMENTS } };
const MESSAGES = [user("1 + 2?\u2028]"), { role: "assistant", content: null, tool_calls: [CALL], weight: 0 }];
const TOOLS = `[{"type":"function","function":{"name":"add","parameters":${SCHEMA}}}]`;
const LOG = `{"messages":${JSON.stringify(MESSAGES)},"tools":${TOOLS},"source":"desk"}`;
const SECOND = JSON.stringify({ messages: [user("Hi")] });

const question = { message: user("Hi"), token_ids: [1, 2], mask: [false, false] };
const answer = {
  ...{ parent: 0, message: { role: "assistant", content: "Hello" }, sampled: true },
  ...{ token_ids: [3, 4, 5], mask: [false, true, true], logprobs: [-0.5, -0.12345678901234] },
};
const episode = (trace: object = {}, reply: object = {}) => ({
  id: "e",
  task: { type: "Quiz", data: {}, key: "k" },
  traces: [{ id: "t", nodes: [question, { ...answer, ...reply }], calls: [{ node: 1 }], ...trace }],
});

test("a conversation keeps its schema, arguments, weights and other keys, and has no tokens", async () => {
  const store = await imported(LOG);
  const [trace] = listTraces(store);
  expect(trace).toMatchObject({
    info: { imported: true, extra: { log: { source: "desk" } } },
    nodes: [
      { tools: [{ name: "add", parameters: SCHEMA }], tokens: new Uint32Array() },
      { parent: 0, sampled: false, message: { toolCalls: [{ arguments: ARGUMENTS }] }, extra: { weight: 0 } },
    ],
  });
  expect(listTraces(await imported(exported(store, "verifiers")))).toMatchObject([trace]);
});

test("a logged pair gives a call and a sampled reply, or a failed call", async () => {
  const request = { model: "gpt", messages: [user("Hi")], temperature: 0.2 };
  const choices = [{ message: { role: "assistant", content: "Hello" }, finish_reason: "length" }];
  const response = { id: "r1", created: 1700000000, choices, usage: { prompt_tokens: 3, completion_tokens: 1 } };
  const pairs = [
    { request, response },
    { request: JSON.stringify(request), response: { error: { message: "Slow down" } } },
  ];
  expect(listTraces(await imported(JSON.stringify(pairs)))).toMatchObject([
    {
      nodes: [{ sampled: false }, { sampled: true, message: { content: "Hello" } }],
      calls: [{ id: "r1", node: 1, settings: { temperature: 0.2 }, finishReason: "length", startedAt: 1.7e12 }],
    },
    { nodes: [{ sampled: false }], calls: [{ error: { message: "Slow down" } }] },
  ]);
});

test("the same rows add nothing, whether as lines or an array, with a BOM, CRLF or blank lines", async () => {
  const store = await imported(`${LOG}\n${SECOND}\n`);
  for (const text of [`\uFEFF\r\n${LOG}\r\n\r\n${SECOND}`, `\uFEFF [\r\n ${LOG} ,\r\n${SECOND}]\r\n`]) {
    expect(await importFile(store, fileOf(text))).toEqual({ rows: { conversations: 2 }, traces: 0, duplicates: 2 });
  }
});

test("an array is cut into its items wherever a read ends", async () => {
  const items = fc.array(fc.oneof(fc.jsonValue(), fc.constant('\\"],é\\')), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(items, fc.nat(40), async (values, before) => {
    const texts: string[] = [];
    const file = fileOf(" ".repeat(65536 - before) + JSON.stringify(values));
    for await (const { text } of jsonRows(file)) texts.push(text);
    expect(texts).toEqual(values.map((value) => JSON.stringify(value)));
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test.each([
  ['{"messages":[', "JSON"],
  [{ text: "Hi" }, '["text"]'],
  [{ messages: [{ role: "robot", content: "" }] }, "messages[0].role"],
  [{ messages: [{ role: "assistant", function_call: { name: "f" } }] }, "function_call cannot be imported"],
  [{ messages: [user("Hi")], tools: [{ type: "web_search" }] }, "tools[0] (web_search) cannot be imported"],
  [{ system: "Be brief.", messages: [user("Hi")] }, "system cannot be imported"],
  [{ request: { model: "m", messages: [user("Hi")] }, response: { content: [] } }, "one choice"],
  [episode({}, { parent: 1 }), "nodes.1 has the parent 1"],
  [episode({}, { mask: [true] }), "3 token_ids and a mask of 1"],
  [episode({}, { mask: [true, true, false] }), "true only at its end"],
  [episode({}, { logprobs: [-1] }), "1 logprobs for 2 sampled tokens"],
  [episode({}, { token_ids: [3, -4, 5] }), "token_ids.1"],
  [episode({}, { sampled: false }), "is not sampled"],
  [episode({ calls: [{ node: 0 }] }), "calls.0 names node 0"],
  [episode({ calls: [{ node: 1 }, { node: 1 }] }), "as an earlier call does"],
  [episode({ version: 2 }), "version"],
  [episode({ info: { turnloom: { nodes: [{ parent: 5 }] } } }), "info.turnloom.nodes.0.parent"],
])("a bad row is refused by its line, and nothing is imported: %#", async (row, fault) => {
  const store = scratchStore();
  const file = fileOf(`${SECOND}\n\n${typeof row === "string" ? row : JSON.stringify(row)}\n`);
  const { message } = await importFile(store, file).then(expect.unreachable, (error) => error);
  expect(message).toContain("line 3: ");
  expect(message).toContain(fault);
  expect(listTraces(store)).toEqual([]);
});

test("another trace with a stored one's id is refused, not passed over", async () => {
  const store = await imported(JSON.stringify(episode()));
  expect(await importFile(store, fileOf(JSON.stringify(episode())))).toMatchObject({ traces: 0, duplicates: 1 });
  const other = JSON.stringify(episode({}, { token_ids: [3, 4, 6] }));
  await expect(importFile(store, fileOf(other))).rejects.toThrow('a trace "t" with other turns');
  await expect(imported(`${JSON.stringify(episode())}\n${other}`)).rejects.toThrow("line 2: an earlier trace");
});

test("unknown keys come back at every level, as they were spelled, and a later reward joins them", async () => {
  const odd = { novel: "SPELLED" };
  const given = {
    ...odd,
    ...episode(
      { ...odd, info: odd, calls: [{ node: 1, sampling: odd, usage: null }], rewards: { a: { score: 1, weight: 1 } } },
      { ...odd, message: { ...answer.message, ...odd } },
    ),
  };
  const text = JSON.stringify(given).replaceAll('"SPELLED"', SCHEMA);
  const store = await imported(text);
  const again = exported(store, "verifiers");
  expect(JSON.parse(again)).toEqual(JSON.parse(text));
  expect(again.split(SCHEMA)).toHaveLength(7);

  const { info } = loadHead(store, "t")!;
  await store.commit(() => saveInfo(store, { ...info, rewards: { ...info.rewards, b: { score: 2, weight: 1 } } }));
  expect(Object.keys(JSON.parse(exported(store, "verifiers")).traces[0].rewards)).toEqual(["a", "b"]);
});

test("a bare trace in the older spelling is brought up to date", async () => {
  const store = await imported(
    JSON.stringify({
      id: "old",
      version: 2,
      task: { type: "Quiz", data: {} },
      agent: { model: "m" },
      tools: [{ name: "add", description: "Adds", parameters: {} }],
      nodes: [question, { ...answer, finish_reason: "stop", usage: { prompt_tokens: 3, completion_tokens: 2 } }],
      rewards: { right: 0.5 },
      timing: { start: 1, generation: { start: 2, end: 3 } },
    }),
  );
  expect(listTraces(store)).toMatchObject([
    {
      info: { startedAt: 2000, endedAt: 3000 },
      nodes: [{ tools: [{ name: "add" }] }, {}],
      calls: [{ node: 1, finishReason: "stop", usage: { promptTokens: 3 } }],
    },
  ]);
  expect(rowsOf(exported(store, "samples"))).toMatchObject([{ reward: 0.5, token_ids: [1, 2, 3, 4, 5] }]);
  expect(JSON.parse(exported(store, "verifiers")).traces).toMatchObject([
    { ok: true, agent: { config: { model: "m" } }, rewards: { right: { score: 0.5 } }, timing: { agent: { end: 3 } } },
  ]);
});

test("a key in a client's headers does not reach the store", async () => {
  const headers = { Authorization: "Bearer sk-secret", "X-Team": "blue" };
  const store = await imported(JSON.stringify(episode({ agent: { config: { client: { headers } } } })));
  expect(JSON.stringify(listTraces(store))).not.toContain("sk-secret");
  expect(exported(store, "verifiers")).toContain('"X-Team":"blue"');
});
