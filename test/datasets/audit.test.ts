import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { type AuditOptions, audit } from "../../src/datasets/audit/audit.ts";
import { checkExample } from "../../src/datasets/audit/check-example.ts";
import { describeFault } from "../../src/datasets/audit/fault.ts";
import type { ChatExample } from "../../src/datasets/training-data/example.ts";
import { trainingRows } from "../../src/datasets/training-data/rows.ts";
import { defineEnv } from "../../src/envs/env.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { tool } from "../../src/envs/tool.ts";
import { createGateway } from "../../src/gateway/gateway.ts";
import { hindsightBlock, promptsFor } from "../../src/learn/teacher-prompt.ts";
import type { Renderer } from "../../src/render/renderer.ts";
import { addFeedback, type Feedback, type FeedbackSample, settleFeedback } from "../../src/store/feedback.ts";
import { findCall, saveTrace } from "../../src/store/traces.ts";
import type { Message } from "../../src/trace/message.ts";
import type { Trace } from "../../src/trace/trace.ts";
import { FAMILIES, familyRenderer } from "../render/families.ts";
import { assistant, calling, hasSharedTemplates, result, user, WEATHER } from "../render/support.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";
import { PLAIN_TEMPLATE, TINY_TEMPLATE, tinyId } from "../support/tiny-tokenizer.ts";
import { listTraces } from "../support/traces.ts";
import { exported, recordedStore, rowsOf } from "./recorded.ts";

const parameters = z.object({ word: z.string() });
const env = defineEnv({
  name: "shout",
  tasks: ["one", "two", "three"].map((word) => ({ id: word, word })),
  system: "Be brief.",
  prompt: ({ word }) => `Shout ${word}.`,
  tools: [
    tool({ name: "shout", description: "In capitals", parameters, run: ({ word }) => word.toUpperCase() }),
    tool({ name: "whisper", description: "In small letters", parameters, run: ({ word }) => word }),
  ],
  gold: ({ task }) => [{ tool: "shout", args: { word: task.word } }, "hello"],
  rewards: { any: () => 1 },
});
const [HEL, LO, HELLO, STOP, START] = ["hel", "lo", "hello", "<|im_end|>", "<|im_start|>"].map(tinyId) as number[];

/** As someone would write it for TRL. */
function sftRow(word = "two") {
  const call = { type: "function", function: { name: "shout", arguments: { word } as unknown } };
  return {
    messages: [
      { role: "system", content: "Be brief." },
      { role: "user", content: `Shout ${word}.` },
      { role: "assistant", content: "", tool_calls: [call] },
      { role: "tool", name: "shout", content: word.toUpperCase() },
      { role: "assistant", content: "hello" },
    ],
    tools: env.tools!.map(({ definition }) => ({
      type: "function",
      function: { ...definition, parameters: JSON.parse(definition.parameters!) },
    })),
  };
}

async function auditRows(rows: object[] | string, options: AuditOptions = {}) {
  const home = scratchFolder();
  const file = join(home, "data.jsonl");
  writeFileSync(file, typeof rows === "string" ? rows : rows.map((row) => JSON.stringify(row)).join("\n"));
  return audit({ file, home, model: options.model ?? (await scriptedModel([])), ...options });
}

/** A run in which the model calls the tool and then samples `hel`, `lo`, with a row of routing for each token. */
async function sampledRun() {
  const model = await scriptedModel(
    (prompt) =>
      prompt.includes("<|im_start|>tool\n")
        ? [HEL!, LO!, STOP!]
        : `<tool_call>\n{"name":"shout","arguments":{"word":"${/Shout (\w+)/.exec(prompt)![1]}"}}\n</tool_call>`,
    {
      supports: ["routing"],
      end: ({ prompt, routingFrom: start = 0 }, tokens) => ({
        routing: { experts: new Uint8Array(prompt.length + tokens.length - 1 - start), layers: 1, topK: 1, start },
      }),
    },
  );
  const home = scratchStore();
  await evaluate(env, { home, model, limit: 1 });
  return { model, home, trace: listTraces(home)[0]!, sample: rowsOf(exported(home, "samples"))[0] };
}

/** The one fault, as its kind and the text from the first token at fault. */
function only({ faults }: { faults: { kind: string; context?: { found: string } }[] }) {
  expect(faults).toHaveLength(1);
  return `${faults[0]!.kind} ${faults[0]!.context?.found}`;
}

describe("no false alarms", () => {
  test("on rows, gold traces and rollouts of the environment, which are replayed at every turn", async () => {
    const { model, home, sample } = await sampledRun();
    await evaluate(env, { home, policy: "gold" });
    expect(await audit({ home, model, env })).toMatchObject({ faults: [], compared: { rows: 4, turns: 8 } });
    const { messages, tools } = sftRow("three");
    const lastTurn = { prompt: messages.slice(0, -1), completion: messages.slice(-1), tools };
    const pair = { prompt: messages.slice(0, 2), chosen: [messages[2]], rejected: [messages[4]], tools };
    const report = await auditRows([sftRow(), lastTurn, pair, sample], { model, home, env });
    expect(report).toMatchObject({ faults: [], rows: 5, compared: { rows: 4, turns: 6 } });
  });

  test("on forks, relays, judges and failed episodes, or on their exports", async () => {
    const [{ store: home }, model] = [await recordedStore(), await scriptedModel([])];
    const undescribed = { tool_definition: 1 };
    expect((await audit({ home, model })).counts).toEqual(undescribed);
    expect((await auditRows(exported(home, "verifiers"), { model })).counts).toEqual(undescribed);
    expect(await auditRows(exported(home, "samples"), { model, home })).toMatchObject({ faults: [], rows: 4 });
  });

  async function oddCalls(renderer?: Renderer) {
    const home = scratchStore();
    const scripted = await scriptedModel(["hello there. END", "<tool_call>\n{oops"], { renderer });
    for (const [bridge, enable_thinking] of [
      [true, true],
      [false, false],
    ] as const) {
      const rollout = createGateway({ store: home }).openRollout({ model: { ...scripted, bridge } });
      const messages: Message[] = [];
      for (const settings of [{ maxTokens: 3 }, { toolChoice: "required" as const }, { stop: ["END"] }, {}]) {
        messages.push(user("a"));
        const request = { messages: [...messages], tools: [WEATHER], settings, variables: { enable_thinking } };
        messages.push((await rollout.chat(request)).message);
      }
    }
    const report = await audit({ home, model: scripted });
    expect(report).toMatchObject({ faults: [], notes: { "replies cut off by a token cap": 2 } });
    expect((await auditRows(exported(home, "samples"), { model: scripted })).faults).toEqual([]);
    return scripted;
  }

  test("on replies that were cut off, forced, malformed or not bridged", () => oddCalls().then(() => {}));

  test.skipIf(!hasSharedTemplates).each(FAMILIES)("under the template of %s", async (family) => {
    const model = await oddCalls(await familyRenderer(family));
    const report = await auditRows([sftRow()], { model, env });
    expect(report).toMatchObject({ faults: [], compared: { rows: 1, turns: 2 } });
  });
});

describe("in a file of conversations", () => {
  type Row = ReturnType<typeof sftRow>;
  const callOf = (row: Row) => row.messages[2]!.tool_calls![0]!.function;

  test.each<[string, (row: Row) => unknown, RegExp]>([
    ["another system prompt", (row) => Object.assign(row.messages[0]!, { content: "Be kind." }), /^system_prompt kind/],
    ["no system prompt", (row) => row.messages.shift(), /^system_prompt user\nShout/],
    ["a missing tool", (row) => row.tools.pop(), /^tools <\|im_end\|>\n<\|im_start\|>sy/],
    ["another description", (row) => Object.assign(row.tools[0]!.function, { description: "In bold" }), /^tools bold/],
    [
      "thinking off",
      (row) => Object.assign(row, { chat_template_kwargs: { enable_thinking: false } }),
      /^variables <think>/,
    ],
  ])("%s is found on a row that is never replayed", async (_, plant, fault) => {
    const row = sftRow("four");
    plant(row);
    const report = await auditRows([sftRow(), row], { env });
    expect([only(report), report.faults[0]!.place]).toEqual([expect.stringMatching(fault), "line 2"]);
  });

  test("only a real rollout shows a tool result that the environment would not give", async () => {
    const row = sftRow();
    row.messages[3]!.content = "TWICE";
    expect((await auditRows([row])).faults).toEqual([]);
    const [fault] = (await auditRows([row], { env })).faults;
    expect(describeFault(fault!).split("\n")).toEqual([
      "line 1: prompt: The prompt is not that of the rollout of task two at turn 2.",
      expect.stringMatching(/^ {2}token \d+, after ".*<\|im_start\|>tool\\nTW"$/),
      expect.stringMatching(/^ {4}expected "O<\|im_end\|>.*" \(id 79\)$/),
      expect.stringMatching(/^ {4}found {4}"ICE<\|im_end\|>.*" \(id 73\)$/),
    ]);
  });

  test("rows that open like no task do not pass for want of a comparison", async () => {
    const row = sftRow();
    row.messages[1]!.content = "Shout  two.";
    const report = await auditRows([row], { env });
    expect([only(report), report.faults[0]!.message]).toEqual([
      "prompt  two.<|im_end|>\n<|im_start|>",
      expect.stringContaining("task two"),
    ]);
  });

  test.each<[string, (row: Row) => unknown, RegExp]>([
    [
      "arguments encoded twice",
      (row) => Object.assign(callOf(row), { arguments: '"{\\"word\\":\\"two\\"}"' }),
      /^double_encoded \\"/,
    ],
    ["a call to a tool that it lacks", (row) => row.tools.shift(), /^tools shout/],
    [
      "a null key from another tool",
      (row) => Object.assign(callOf(row), { arguments: { word: "a", sql: null } }),
      /^tool_call shout/,
    ],
    [
      "a call written in the text too",
      (row) =>
        Object.assign(row.messages[2]!, { content: '<tool_call>\n{"name": "shout", "arguments": {}}\n</tool_call>' }),
      /^tool_call shout/,
    ],
    ["a tool with no description", (row) => delete row.tools[1]!.function.description, /^tool_definition/],
    [
      "a schema with a null key",
      (row) => Object.assign(row.tools[1]!.function.parameters.properties, { sql: null }),
      /^tool_definition/,
    ],
    ["a tool with no schema", (row) => delete row.tools[1]!.function.parameters, /^tool_definition/],
    [
      "a prompt that is rendered already",
      (row) => Object.assign(row.messages[0]!, { content: "<|im_start|>x" }),
      /^double_bos <\|im_s/,
    ],
    ["no reply", (row) => row.messages.splice(2), /^mask/],
    [
      "an image",
      (row) => Object.assign(row.messages[1]!, { content: [{ type: "image_url", image_url: "a.png" }] }),
      /^unrenderable/,
    ],
  ])("%s is found with no environment", async (_, plant, fault) => {
    const row = sftRow();
    plant(row);
    expect(only(await auditRows([sftRow(), row]))).toMatch(fault);
  });

  test.each<[string, string, RegExp]>([
    [
      "writes no generation prompt",
      PLAIN_TEMPLATE.replace("add_generation_prompt", "false"),
      /^generation_prompt \n?<\|im_start\|>assistant/,
    ],
    [
      "lists only the names of tools",
      TINY_TEMPLATE.replace("tool.function | tojson", "tool.function.name"),
      /^tool_not_rendered/,
    ],
    ["writes its first token twice", `<|im_start|>${PLAIN_TEMPLATE}`, /^double_bos <\|im_start\|>s/],
  ])("a template that %s is found", async (_, template, fault) => {
    expect(only(await auditRows([sftRow()], { model: await scriptedModel([], { template }) }))).toMatch(fault);
  });

  test("a row past the length limit is found, and --show gives its mask", async () => {
    const { tokens, shown } = await auditRows([sftRow()], { show: 1 });
    expect(shown![0]!.parts.filter(({ trained }) => trained).map(({ text }) => text)).toEqual([
      '<tool_call>\n{"name": "shout", "arguments": {"word": "two"}}\n</tool_call><|im_end|>',
      "hello<|im_end|>",
    ]);
    expect(only(await auditRows([sftRow()], { maxLength: tokens - 2 }))).toBe("truncated hello<|im_end|>");
  });

  test("the rows that training is about to use are what is checked", async () => {
    const model = await scriptedModel([]);
    const messages = [user("a"), calling("x"), result("x", "r"), assistant("hello")];
    const example: ChatExample = { kind: "chat", place: "", messages, tools: [WEATHER], variables: {} };
    const rows = await trainingRows(model, example);
    expect(await checkExample(model, example, rows)).toEqual([]);
    rows[0]!.mask.copyWithin(0, 1);
    expect(only({ faults: await checkExample(model, example, rows) })).toMatch(/^mask \n<tool_call>/);
  });
});

describe("in a file of samples", () => {
  interface Sample {
    token_ids: number[];
    mask: boolean[];
    logprobs: number[];
    calls: { start: number; end: number }[];
    routed_experts?: { shape: number[] };
  }

  /** Changes the ids, and keeps every other array in step. */
  function splice(row: Sample, at: number, count: number, ...ids: number[]) {
    row.token_ids.splice(at, count, ...ids);
    row.mask.splice(at, count, ...ids.map(() => row.mask[at]!));
    row.logprobs.splice(at, count, ...ids.map(() => row.logprobs[at]!));
    for (const call of row.calls) {
      for (const key of ["start", "end"] as const) if (call[key] > at) call[key] += ids.length - count;
    }
    delete row.routed_experts;
  }
  const last = (row: Sample) => row.calls[1]!.start;

  test.each<[string, (row: Sample) => unknown, string | RegExp]>([
    ["a missing generation prompt", (row) => splice(row, last(row) - 3, 3), "generation_prompt hello<|im_end|>"],
    ["a mask shifted left", (row) => row.mask.push(row.mask.shift()!), /^mask \n<tool_call>/],
    ["a mask shifted right", (row) => row.mask.unshift(!row.mask.pop()), /^mask <tool_call>/],
    ["a mask without the stop token", (row) => row.mask.splice(-1, 1, false), "mask <|im_end|>"],
    ["a re-tokenised reply", (row) => row.token_ids.splice(last(row), 2, HELLO!), "retokenised hello<|im_end|>"],
    ["a logprob too few", (row) => row.logprobs.pop(), "logprobs <|im_end|>"],
    ["a logprob above 0", (row) => row.logprobs.splice(-2, 1, 0.5), "logprobs lo<|im_end|>"],
    ["a doubled BOS", (row) => splice(row, 0, 0, START!), /^double_bos <\|im_start\|>tools/],
    ["a row that was cut short", (row) => row.token_ids.pop(), "truncated "],
    ["routing of another shape", (row) => row.routed_experts!.shape.splice(1, 1, 2), /^routing/],
  ])("%s is found from the row alone", async (_, plant, fault) => {
    const { model, sample } = await sampledRun();
    plant(sample);
    expect(only(await auditRows([sample], { model }))).toMatch(fault);
  });

  test("a reply that was re-tokenised with its mask and logprobs is found against the store", async () => {
    const { model, home, sample } = await sampledRun();
    splice(sample, last(sample), 2, HELLO!);
    const { faults } = await auditRows([sample], { model, home });
    expect(faults).toMatchObject([
      { kind: "retokenised", token: last(sample), context: { foundId: HELLO, expectedId: HEL } },
    ]);
  });

  test.each([
    ["system_prompt", { system: "Be kind." }, /^system_prompt brief/],
    [
      "tools",
      { tools: [...env.tools!, tool({ name: "sing", description: "A song", parameters, run: () => "" })] },
      /^tools <\|im_end/,
    ],
  ])("other %s than the environment's are found by a rollout", async (_, change, fault) => {
    const { model, sample } = await sampledRun();
    expect(only(await auditRows([sample], { model, env: { ...env, ...change } }))).toMatch(fault);
  });
});

describe("in the store", () => {
  const cut = (tokens: Uint32Array, at: number, count: number, ...ids: number[]) =>
    Uint32Array.from([...tokens].toSpliced(at, count, ...ids));

  test.each<[string, (trace: Trace, reply: Trace["nodes"][number]) => unknown, string | RegExp]>([
    [
      "a missing generation prompt",
      (_, reply) => Object.assign(reply, { tokens: cut(reply.tokens, 1, 3) }),
      "generation_prompt ",
    ],
    [
      "a re-tokenised reply",
      (_, reply) => Object.assign(reply, { tokens: cut(reply.tokens, -3, 2, HELLO!) }),
      "retokenised hello<|im_end|>",
    ],
    ["a shifted mask", (_, reply) => Object.assign(reply, { logprobs: new Float32Array(4) }), "mask \nhello<|im_end|>"],
    [
      "another system prompt",
      ({ nodes }) => Object.assign(nodes[0]!.message, { content: "Be kind." }),
      /^system_prompt brief/,
    ],
    [
      "a doubled BOS",
      ({ nodes: [root] }) => Object.assign(root!, { tokens: cut(root!.tokens, 0, 0, START!) }),
      /^double_bos/,
    ],
    ["a lost stop token", (_, reply) => Object.assign(reply, { tokens: cut(reply.tokens, -1, 1) }), "truncated "],
    ["a turn without routing", (_, reply) => delete reply.routing, /^routing \n<\|im_start\|>assistant\nhello/],
    ["an infinite logprob", (_, reply) => reply.logprobs.fill(-Infinity, 1), "logprobs lo<|im_end|>"],
    [
      "a call that its ids do not spell",
      ({ nodes }) => Object.assign(nodes[2]!.message.toolCalls![0]!, { arguments: "{}" }),
      /^tool_call <tool_call>/,
    ],
  ])("%s is found", async (_, plant, fault) => {
    const [{ model, trace }, home] = [await sampledRun(), scratchStore()];
    plant(trace, trace.nodes.at(-1)!);
    await home.commit(() => saveTrace(home, trace));
    expect(only(await audit({ home, model }))).toMatch(fault);
  });

  test("history that was encoded again is a fault, unless the fork records why", async () => {
    const [home, model] = [scratchStore(), await scriptedModel([[HEL!, LO!, STOP!]])];
    const rollout = createGateway({ store: home }).openRollout({ model: { ...model, bridge: false } });
    const { message } = await rollout.chat({ messages: [user("a")] });
    await rollout.chat({ messages: [user("a"), message, user("b")] });
    expect(await audit({ home, model })).toMatchObject({ faults: [], notes: { "forks: token_drift": 1 } });
    const { info, nodes, calls } = await rollout.close();
    const silent = { info: { ...info, id: "other" }, nodes: nodes.map(({ fork: _, ...node }) => node), calls };
    await home.commit(() => saveTrace(home, silent));
    expect((await audit({ home, model })).faults).toMatchObject([
      { place: "trace other", kind: "retokenised", context: { foundId: HELLO, expectedId: HEL } },
    ]);
  });

  test.each<[string, (sample: FeedbackSample) => Partial<FeedbackSample>, RegExp | undefined]>([
    ["is in order", () => ({}), undefined],
    [
      "has lost its system prompt",
      (s) => ({ teacherText: s.teacherText.replace("Be brief.", "") }),
      /^teacher_prompt <\|im_end/,
    ],
    ["scored other ids", () => ({ tokenIds: [HELLO!, STOP!] }), /^teacher_prompt hello/],
  ])("a teacher's prompt that %s", async (_, change, fault) => {
    const { model, home, trace } = await sampledRun();
    const { call } = findCall(home, trace.info.id);
    const { teacher, completion } = await promptsFor(model.renderer, trace, call, "Louder.");
    const teacherText = model.renderer.tokenizer.decode([...teacher, ...completion]);
    const start = teacherText.indexOf(hindsightBlock("Louder."));
    const hindsight = { start, end: start + hindsightBlock("Louder.").length };
    const sample = { teacherText, hindsight, tokenIds: [...completion], tokens: [], advantages: [0, 0, 0] };
    const feedback = { id: "f", status: "pending", adapter: "a", trace: trace.info.id, call: call.id } as Feedback;
    home.commitDurably(() => {
      addFeedback(home, feedback);
      settleFeedback(home, feedback, { status: "trained", update: "u", version: 1 }, { ...sample, ...change(sample) });
    });
    const report = await audit({ home, model });
    if (fault) expect(only(report)).toMatch(fault);
    else expect(report.faults).toEqual([]);
  });
});
