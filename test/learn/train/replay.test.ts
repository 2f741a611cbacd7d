import { expect, test } from "vitest";
import { trainingRows } from "../../../src/datasets/training-data/rows.ts";
import { maskedQuery } from "../../../src/learn/train/micro-batches.ts";
import { replayOf } from "../../../src/learn/train/replay.ts";
import { agreement } from "../../../src/learn/train/replay-agreement.ts";
import { mean } from "../../../src/trace/arithmetic.ts";
import type { Message } from "../../../src/trace/message.ts";
import { callOf } from "../../envs/support.ts";
import { scriptedModel } from "../../support/gateway.ts";
import { tinyTrainableModel } from "../../support/trainable-model.ts";

const tiny = await tinyTrainableModel();

const says = (content: string): Message => ({ role: "assistant", content });
const calls = (...all: [name: string, args: string][]): Message => ({
  ...says(""),
  toolCalls: all.map(([name, args], at) => ({ id: `${name}${at}`, name, arguments: args })),
});

const messages: Message[] = [
  { role: "user", content: "find it" },
  calls(["look", '{"key": "a"}']),
  { role: "tool", toolCallId: "look0", content: "recorded result" },
  says("abcd"),
];
const tools = [{ name: "look", description: "Looks.", parameters: '{"type": "object"}' }];
const rows = await trainingRows(tiny, { kind: "chat", place: "line 1", messages, tools, variables: {} });

async function replayed(script: string[], given = rows) {
  const { sampler } = await scriptedModel(script);
  const prompts: Uint32Array[] = [];
  const sample: typeof sampler.sample = (request) => {
    prompts.push(request.prompt);
    return sampler.sample(request);
  };
  const recordings = { validation: [], test: [{ cluster: "one", rows: given }] };
  const scores = await replayOf({ ...tiny, sampler: { ...sampler, sample } }, recordings).score("test", undefined, 1);
  return { scores, prompts };
}

test("each turn is replayed from its recorded history, whatever the model said in the turn before", async () => {
  const { scores, prompts } = await replayed([callOf("look", { key: "b" }), "abcd"]);
  expect(prompts).toEqual(rows[0]!.replies.map(({ start }) => rows[0]!.tokens.subarray(0, start)));
  expect(scores).toEqual([
    { cluster: "one", value: 0, extras: { loss: expect.any(Number), "tool calls": 0 } },
    { cluster: "one", value: 1, extras: { loss: expect.any(Number), text: 1 } },
  ]);
});

test("a turn's loss is the mean over its own recorded tokens", async () => {
  const { scores } = await replayed([callOf("look", { key: "a" }), "no"]);
  const { tokens, mask, replies } = rows[0]!;
  const [last] = await tiny.learner.score([maskedQuery({ tokens, mask: mask.slice().fill(0, 0, replies[1]!.start) })]);
  expect(scores[1]!.extras!.loss).toBeCloseTo(-mean(last!.logprobs), 4);
  expect(scores.map(({ value }) => value)).toEqual([1, 0]);
});

test("a row of bare tokens is replayed at each stretch of its mask", async () => {
  const bare = rows.map(({ tokens, mask }) => ({ tokens, mask, rendered: false, replies: [] }));
  const { scores } = await replayed([callOf("look", { key: "a" }), "abxy"], bare);
  expect(scores.map(({ value }) => value)).toEqual([1, 0.5]);
});

test.each([
  ["keys in another order", calls(["f", '{"a": 1, "b": 2}']), calls(["f", '{"b":2,"a":1.0}']), 1],
  ["calls in another order", calls(["f", "{}"], ["g", "{}"]), calls(["g", "{}"], ["f", "{}"]), 1],
  ["another tool", calls(["f", "{}"]), calls(["g", "{}"]), 0],
  ["a call too many", calls(["f", "{}"]), calls(["f", "{}"], ["f", "{}"]), 0],
  ["a call beside the right text", says("abc"), { ...calls(["f", "{}"]), content: "abc" }, 0],
  ["other reasoning", { ...says("abc"), reasoning: "x" }, { ...says(" abc\n"), reasoning: "y" }, 1],
  ["text reversed", says("abcd"), says("dcba"), 0.25],
  ["text that runs on", says("ab"), says("abcdfg"), 0.5],
])("agreement, given %s", async (_, recorded, reply, expected) => {
  expect(await agreement(tiny.renderer, recorded, reply)).toBe(expected);
});
