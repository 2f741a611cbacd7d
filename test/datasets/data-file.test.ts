import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parquetWriteFile } from "hyparquet-writer";
import { expect, test } from "vitest";
import { readExamples } from "../../src/datasets/training-data/data-file.ts";
import type { Example } from "../../src/datasets/training-data/example.ts";
import { assistant, user } from "../render/support.ts";
import { scratchFolder } from "../support/scratch.ts";

async function all(file: string) {
  const examples: Example[] = [];
  for await (const example of readExamples(file)) examples.push(example);
  return examples;
}

function read(content: string | object, name = "data.jsonl") {
  const file = join(scratchFolder(), name);
  writeFileSync(file, typeof content === "string" ? content : JSON.stringify(content));
  return all(file);
}

const [question, yes, no] = [user("a"), assistant("yes"), assistant("no")];
const tool = { name: "add", description: "Adds", parameters: { type: "object" } };
const readTool = { ...tool, parameters: '{"type":"object"}' };

test.each<[string, object]>([
  ["plain text", { prompt: "a", chosen: "yes", rejected: "no", db_id: "x" }],
  ["messages", { prompt: [question], chosen: [yes], rejected: [no] }],
  [
    "whole conversations",
    { prompt: "a", chosen: [question, yes], rejected: [question, no], messages: [question, yes] },
  ],
  ["OpenAI's layout", { input: { messages: [question] }, preferred_output: [yes], non_preferred_output: [no] }],
])("a preference reads the same from %s", async (_, row) => {
  expect(await read(row)).toMatchObject([{ kind: "preference", prompt: [question], chosen: [yes], rejected: [no] }]);
});

test("a prompt, and a reply of weight 0, are context only", async () => {
  const rows = [
    { prompt: [question, no, question], completion: [yes], chat_template_kwargs: { enable_thinking: false } },
    { messages: [question, { ...no, weight: 0 }, question, { ...yes, weight: 1 }] },
  ];
  const messages = [question, no, question, yes];
  expect(await read(rows, "data.json")).toMatchObject([
    { messages, untrained: [0, 1, 2], variables: { enable_thinking: false } },
    { messages, untrained: [1], variables: {} },
  ]);
});

test("arguments and schemas keep their spelling, and results find calls that have no ids", async () => {
  const calls = `[{"function":{"name":"add","arguments":{"2":1.0,"1":2}}},{"name":"sub","arguments":"{}"}]`;
  const results = `{"role":"tool","name":"sub","content":"1"},{"role":"tool","content":"3"}`;
  const [example] = await read(
    `{"messages":[{"role":"user","content":"a"},{"role":"assistant","tool_calls":${calls}},${results}],` +
      `"tools":[{"name":"add","parameters":{"maximum":1.0}}]}`,
  );
  expect(example).toMatchObject({
    tools: [{ name: "add", parameters: '{"maximum":1.0}' }],
    messages: [
      {},
      { toolCalls: [{ id: "0000001c0", arguments: '{"2":1.0,"1":2}' }, { id: "0000001c1" }] },
      { toolCallId: "0000001c1" },
      { toolCallId: "0000001c0" },
    ],
  });
});

test("Parquet may hold JSON as text, and loses only the null keys that Arrow adds", async () => {
  const filename = join(scratchFolder(), "data.parquet");
  const call = { id: "x", function: { name: "add", arguments: { a: null } } };
  const text = { type: "BYTE_ARRAY", converted_type: "UTF8", repetition_type: "OPTIONAL" } as const;
  parquetWriteFile({
    filename,
    columnData: [
      { name: "messages", data: [[question, { role: "assistant", tool_calls: [call] }]] },
      { name: "tools", data: [JSON.stringify([{ type: "function", function: tool }])] },
      { name: "chat_template_kwargs", data: [{ tone: "dry", other: null }] },
    ],
    schema: [
      { name: "root", num_children: 3 },
      { ...text, name: "messages", converted_type: "JSON" },
      { ...text, name: "tools" },
      { name: "chat_template_kwargs", repetition_type: "OPTIONAL", num_children: 2 },
      { ...text, name: "tone" },
      { ...text, name: "other" },
    ],
  });
  const [example] = await all(filename);
  expect(example).toMatchObject({ tools: [readTool], messages: [{}, { toolCalls: [{ arguments: '{"a":null}' }] }] });
  expect(example).toHaveProperty("variables", { tone: "dry" });
});

test.each<[string | object, RegExp]>([
  ["{oops", /line 3: .*JSON/],
  [{ text: "a" }, /line 3: a row needs "messages".*has \["text"\]/],
  [{ prompt: [question], completion: [{ role: "bot", content: "a" }] }, /line 3: completion\[0\]\.role must be/],
  [{ messages: [question, { ...yes, weight: 0.5 }] }, /line 3: messages\[1\]\.weight must be 0 or 1/],
  [{ messages: [{ role: "user", content: null }, yes] }, /line 3: messages\[0\]\.content is required/],
  [{ messages: [] }, /line 3: messages must hold at least one/],
  [{ messages: [question, yes], tools: "none" }, /line 3: tools must be a list/],
  [{ prompt: "a", chosen: "yes" }, /line 3: rejected is required/],
  [{ chosen: [question, yes], rejected: [user("b"), no] }, /line 3: chosen and rejected must share a prompt/],
  [{ prompt: "a", completion: "no", label: false }, /line 3: its label is false/],
  [{ token_ids: [1, -1], mask: [0, 1], logprobs: [0, 0] }, /line 3: token_ids/],
])("a bad row is an error with its line (%#)", async (row, error) => {
  const bad = typeof row === "string" ? row : JSON.stringify(row);
  await expect(read(`\uFEFF${JSON.stringify({ messages: [question, yes] })}\r\n\r\n${bad}\r\n`)).rejects.toThrow(error);
});
