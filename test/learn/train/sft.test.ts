import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { evaluate } from "../../../src/envs/evaluate.ts";
import { tool } from "../../../src/envs/tool.ts";
import { createGateway } from "../../../src/gateway/gateway.ts";
import { countTasks } from "../../../src/store/runs.ts";
import type { Message } from "../../../src/trace/message.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { tinyTrainableModel } from "../../support/trainable-model.ts";
import { harness, letters } from "./harness.ts";

const tiny = await tinyTrainableModel();

function exchange(...texts: string[]): Message[] {
  return texts.map((content, at) => ({ role: at % 2 ? "assistant" : "user", content }));
}

function fileOf(rows: object[]) {
  const path = join(scratchFolder(), "chats.jsonl");
  writeFileSync(path, rows.map((row) => JSON.stringify(row)).join("\n"));
  return path;
}

describe("from an environment", () => {
  test("a conversation is one sequence, with loss on each reply and its stop token", async () => {
    const { train, passes, trainedText } = harness(tiny);
    const env = letters({
      tools: [
        tool({ name: "look", description: "Looks.", parameters: z.object({ at: z.string() }), run: () => "seen" }),
      ],
      gold: () => [{ tool: "look", args: { at: "x" } }, "ok"],
    });
    await train(env, { method: "sft", steps: 1, batchSize: 1 });
    expect(passes[0]!.queries.map(trainedText)).toEqual([
      '<tool_call>\n{"name": "look", "arguments": {"at": "x"}}\n</tool_call><|im_end|>ok<|im_end|>',
    ]);
  });

  test("gold is played only for the tasks that are used, one of each cluster first, and held-out ones improve", async () => {
    const { train, store, steps } = harness(tiny);
    const env = letters({ accuracy: ({ answer }) => answer === "ok" });
    const result = await train(env, { method: "sft", steps: 5, learningRate: 0.03, testLimit: 4 });
    expect(countTasks(store, result.training)).toBe(10);
    const ids = steps(result).flatMap(({ tasks }) => tasks!.map(Number));
    expect(Math.max(...ids)).toBeLessThan(12);
    expect(new Set(ids.slice(0, 4).map((id) => id % 4)).size).toBe(4);
    expect(result).toMatchObject({ metric: "accuracy", before: 0, after: 1 });
  });

  test("gold is prompted as a rollout is, where the environment turns thinking off", async () => {
    const { train, passes, model } = harness(tiny);
    const env = letters({
      settings: { reasoningEffort: "none", maxTokens: 4 },
      rewards: { first: ({ rollout }) => rollout === 0 },
    });
    for (const method of ["sft", "grpo"] as const) await train(env, { method, limit: 1 });
    const [gold, rollout] = passes.map(({ queries }) => queries[0]!.tokens.subarray(0, queries[0]!.positions[0]));
    expect(gold).toEqual(rollout);
    expect(model.renderer.tokenizer.decode(gold!)).toContain("</think>");
  });

  test("a tool with no description stops the training at its first step", async () => {
    const env = letters({ tools: [tool({ name: "look", description: "", parameters: z.object({}), run: () => "" })] });
    await expect(harness(tiny).train(env, { method: "sft" })).rejects.toThrow("tool_definition");
  });

  test("gold that is wrong or too long is left out and counted", async () => {
    const { train, passes } = harness(tiny);
    const env = letters({ gold: ({ task }) => ["??", "ok ".repeat(50), "ok"][task.id]! });
    const { skipped } = await train(env, { method: "sft", limit: 3, batchSize: 3, maxLength: 60 });
    expect(skipped).toEqual({ gold_is_wrong: 1, too_long: 1 });
    expect(passes[0]!.queries).toHaveLength(1);
  });

  test("gold that a limit ends is not called wrong", async () => {
    const look = tool({ name: "look", description: "Looks.", parameters: z.object({}), run: () => "" });
    const env = letters({ tools: [look], gold: ({ task }) => (task.id ? "ok" : [{ tool: "look", args: {} }, "ok"]) });
    const { skipped } = await harness(tiny).train(env, { method: "sft", limit: 2, limits: { maxTurns: 1 } });
    expect(skipped).toEqual({ gold_cut_short: 1 });
  });
});

describe("from a file", () => {
  const repliesIn = ({ passes, trainedText }: ReturnType<typeof harness>) =>
    passes.flatMap(({ queries }) => queries.map(trainedText));

  test("a question is held out with all its answers and later turns, and scored by replay", async () => {
    const used = harness(tiny);
    const rows = Array.from({ length: 30 }, (_, at) => [
      exchange(`q${at}`, `${at}`),
      exchange(`q${at}`, `${at}`, "more", "ok"),
      exchange(`q${at}`, `${at}!`, "else", "ok"),
    ]).flat();
    const file = fileOf(rows.map((messages) => ({ messages })));
    const result = await used.train(file, { method: "sft", batchSize: 30, testLimit: 100 });
    const questions = repliesIn(used).map((text) => Number.parseInt(text, 10));
    expect(result.clusters).toBeGreaterThan(0);
    expect(new Set(questions).size).toBe(30 - result.clusters!);
    expect(questions).toHaveLength(3 * (30 - result.clusters!));
    expect(result).toMatchObject({ adapter: "chats-sft@1", metric: "replay agreement", tasks: 5 * result.clusters! });
    expect(result.extras.loss!.difference).toBeLessThan(0);
  });

  test("conversations that all open with a greeting are still split", async () => {
    const rows = Array.from({ length: 30 }, (_, at) => ({ messages: exchange("hi", "yes?", `q${at}`, "ok") }));
    const { clusters } = await harness(tiny).train(fileOf(rows), { method: "sft", steps: 1, testLimit: 2 });
    expect(clusters).toBe(2);
  });

  test("a row that fails the audit stops the training before its first step", async () => {
    const { train, passes } = harness(tiny);
    const tools = [{ type: "function", function: { name: "look" } }];
    const file = fileOf([{ messages: exchange("a", "b") }, { messages: exchange("c", "d"), tools }]);
    await expect(train(file, { method: "sft" })).rejects.toThrow(/line 2.*tool_definition/);
    expect(passes).toEqual([]);
  });

  test("rows must be prompted as the environment that judges them prompts", async () => {
    const { train } = harness(tiny);
    const file = fileOf([0, 1].map((id) => ({ messages: exchange(`n ${id}`, "ok") })));
    expect(await train(file, { method: "sft", env: letters(), testLimit: 2 })).toMatchObject({
      metric: "reward",
      tasks: 2,
    });
    await train(fileOf([{ messages: exchange("another question", "ok") }]), { method: "sft", env: letters() });
    await expect(train(file, { method: "sft", env: letters({ system: "Be brief." }) })).rejects.toThrow(
      /line 1.*prompt/,
    );
  });
});

describe("rows on the held-out tasks of the environment that judges them", () => {
  const rowOn = (id: number) => ({ messages: exchange(`n ${id}`, `${id}`) });

  test("are left out of a file of conversations or of pairs, and out of traffic", async () => {
    const { train, store, passes, trainedText } = harness(tiny);
    const ids = [3, 12, 27];
    const pairs = ids.map((id) => ({ prompt: `n ${id}`, chosen: `${id}`, rejected: "no" }));
    for (const id of ids) {
      const rollout = createGateway({ store }).openRollout();
      await rollout.record(rowOn(id).messages);
      await rollout.close();
    }
    for (const [input, method] of [
      [fileOf(ids.map(rowOn)), "sft"],
      [fileOf(pairs), "orpo"],
      ["traffic", "sft"],
    ] as const) {
      expect((await train(input, { method, env: letters() })).skipped).toEqual({ held_out_task: 2 });
      expect(trainedText(passes.pop()!.queries[0]!)).toBe("3<|im_end|>");
    }
  });

  test("are not told by an opening that training tasks have too", async () => {
    const env = letters({ prompt: () => "n 12" });
    expect((await harness(tiny).train(fileOf([rowOn(12)]), { method: "sft", env })).skipped).toEqual({});
  });
});

test("from a run with no environment, tasks that open alike stay on one side of the split", async () => {
  const { train, store } = harness(tiny);
  const env = letters({
    tasks: Array.from({ length: 60 }, (_, id) => ({ id })),
    prompt: ({ id }) => `n ${id % 20}`,
    user: (messages, { task }) => (messages.length === 2 ? `${task.id}` : undefined),
    gold: () => ["ok", "ok"],
  });
  const { run } = await evaluate(env, { home: store, model: tiny, policy: "gold" });
  const { tasks: turns, clusters } = await train(run, { method: "sft", steps: 1, testLimit: 6 });
  expect(clusters).toBeGreaterThan(0);
  expect(turns).toBe(2 * 3 * clusters!);
});

test("from a run, episodes on held-out tasks are never trained on", async () => {
  const { train, store } = harness(tiny);
  const all = await evaluate(letters(), { home: store, policy: "gold" });
  const result = await train(all.run, { method: "sft", env: letters(), testLimit: 2 });
  expect(result).toMatchObject({ steps: 6, skipped: { held_out_task: 16 }, metric: "reward", tasks: 2 });
  const onTest = await evaluate(letters(), { home: store, policy: "gold", split: "test" });
  await expect(train(onTest.run, { method: "sft", env: letters() })).rejects.toThrow("--split train");
});

test("traffic is chosen by tag, date and reward, redacted, and never taken from an eval", async () => {
  const { train, store, passes, trainedText } = harness(tiny);
  const gateway = createGateway({ store });
  const good = { tags: ["support"], startedAt: 2000, rewards: { thumb: { score: 1, weight: 1 } } };
  const infos = [good, { ...good, tags: [] }, { ...good, startedAt: 999 }, { ...good, rewards: {} }];
  for (const [at, info] of infos.entries()) {
    const rollout = gateway.openRollout({ info });
    await rollout.record(exchange(`q${at}`, `ask bob ${at}`));
    await rollout.close();
  }
  await evaluate(letters(), { home: store, policy: "gold", limit: 2 });
  const redact = (text: string) => text.replace("bob", "NAME");
  await train("traffic", { method: "sft", tag: "support", since: 1000, minReward: 1, redact });
  expect(passes.flatMap(({ queries }) => queries.map(trainedText))).toEqual(["ask NAME 0<|im_end|>"]);
  const faulty = gateway.openRollout();
  await faulty.record(exchange("q", "a"), [{ name: "undescribed" }]);
  await faulty.close();
  expect((await train("traffic", { method: "sft" })).skipped).toEqual({ part_of_a_run: 2, check_tool_definition: 1 });
});
