import { readFileSync } from "node:fs";
import { join } from "node:path";
import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineEnv, withOptions } from "../../src/envs/env.ts";
import type { Episode } from "../../src/envs/episode.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { simulatedUser } from "../../src/envs/simulated-user.ts";
import { summarize } from "../../src/envs/summary.ts";
import { tool } from "../../src/envs/tool.ts";
import { loadTrace } from "../../src/store/traces.ts";
import { leavesOf, rewardOf } from "../../src/trace/graph.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";
import { listTraces } from "../support/traces.ts";
import { callOf, episodesOf, numbered } from "./support.ts";

const add = tool({
  name: "add",
  description: "Adds.",
  parameters: z.object({ a: z.number(), b: z.number() }),
  run: ({ a, b }) => a + b,
});

const sums = defineEnv({
  name: "sums",
  tasks: [{ a: 2, b: 3 }],
  system: "Be exact.",
  prompt: ({ a, b }) => `${a}+${b}?`,
  tools: [add],
  gold: ({ task }) => [{ tool: "add", args: task }, String(task.a + task.b)],
  rewards: { correct: ({ task, answer }) => answer === String(task.a + task.b) },
});

const turnsOf = (trace) => trace.nodes.map(({ message }) => [message.role, message.content]);

describe("the built-in loop", () => {
  test("runs tools, and leaves one branch that carries the reward", async () => {
    const home = scratchStore();
    const model = await scriptedModel([callOf("add", { a: 2, b: 3 }), "5"]);
    const summary = await evaluate(sums, { home, model });
    expect(summary).toMatchObject({ episodes: 1, errors: 0, accuracy: 1, reward: 1, skipped: {} });
    expect(summary.usage.completionTokens).toBe(model.seen.flatMap(({ sampled }) => sampled).length);
    const [trace] = listTraces(home, { run: summary.run });
    expect(turnsOf(trace)).toEqual([
      ["system", "Be exact."],
      ["user", "2+3?"],
      ["assistant", ""],
      ["tool", "5"],
      ["assistant", "5"],
    ]);
    expect(rewardOf(trace.info)).toBe(1);
  });

  test("shows the model its wrong arguments and unknown tools, and goes on", async () => {
    const home = scratchStore();
    const model = await scriptedModel([callOf("add", { a: "two", b: 3 }), callOf("sub", {}), "5"]);
    expect(await evaluate(sums, { home, model })).toMatchObject({ errors: 0, accuracy: 1 });
    const results = turnsOf(listTraces(home)[0]).filter(([role]) => role === "tool");
    expect(results[0][1]).toMatch(/a: .*expected number/);
    expect(results[1][1]).toMatch(/no tool "sub".*add/);
  });

  test.each([
    [{ maxTurns: 3 }, "max_turns"],
    [{ maxToolCalls: 2 }, "max_tool_calls"],
  ])("scores an episode that reaches %o", async (limits, reason) => {
    const model = await scriptedModel([callOf("add", { a: 1, b: 1 })]);
    const summary = await evaluate({ ...sums, limits }, { home: scratchStore(), model });
    expect(summary).toMatchObject({ errors: 0, reward: 0, stopped: { [reason]: 1 } });
    expect(model.seen).toHaveLength(3);
  });

  test("gives each episode its own state, lets a tool end it, and tears it down before scoring", async () => {
    const submit = tool({
      name: "submit",
      description: "Ends.",
      parameters: z.object({}),
      run: (_, { state, end }: Episode<unknown, { uses: number }>) => end(`use ${++state.uses}`),
    });
    const env = defineEnv({
      name: "ending",
      tasks: numbered(3),
      setup: () => ({ uses: 0 }),
      teardown: ({ state, data }) => void Object.assign(data, state),
      prompt: () => "Go.",
      tools: [submit],
      rewards: { once: ({ answer, data }) => answer === "use 1" && data.uses === 1 },
    });
    const model = await scriptedModel([`${callOf("submit", {})}\n${callOf("submit", {})}`]);
    expect(await evaluate(env, { home: scratchStore(), model, rollouts: 2 })).toMatchObject({ scored: 6, accuracy: 1 });
    expect(model.seen).toHaveLength(6);
  });

  test("plays the gold policy through the real tools, with no model", async () => {
    const home = scratchStore();
    expect(await evaluate(sums, { home, policy: "gold", model: "no/such-model" })).toMatchObject({ accuracy: 1 });
    const [trace] = listTraces(home);
    expect(turnsOf(trace).slice(3)).toEqual([
      ["tool", "5"],
      ["assistant", "5"],
    ]);
    expect(trace.nodes[0].tools).toEqual([add.definition]);
    expect(trace.nodes.some(({ sampled }) => sampled)).toBe(false);
  });

  test.each([undefined, null, false, ""])("ends where the user says %j", async (said) => {
    const options = { home: scratchStore(), model: await scriptedModel(["5"]) };
    expect(await evaluate({ ...sums, user: () => said }, options)).toMatchObject({ reward: 1, stopped: {} });
    expect(options.model.seen).toHaveLength(1);
  });

  test("gives every call its own seed, and the same ones in another run", async () => {
    const seeds = async () => {
      const model = await scriptedModel(["5"]);
      await evaluate(sums, { home: scratchStore(), model, rollouts: 4, settings: { seed: 7 } });
      return model.seen.map(({ request }) => request.seed).sort();
    };
    const first = await seeds();
    expect(new Set(first).size).toBe(4);
    expect(await seeds()).toEqual(first);
  });

  test("talks with a simulated user, whose trace gets no reward", async () => {
    const home = scratchStore();
    const person = ["And in words?", "[DONE]"];
    const model = await scriptedModel((prompt) => (prompt.includes("You are a person") ? person.shift()! : "5"));
    const { run } = await evaluate(
      { ...sums, user: simulatedUser({ instructions: () => "Be curious." }) },
      { home, model },
    );
    const { main, user } = episodesOf(home, run)[0].traces;
    expect(turnsOf(loadTrace(home, main)).slice(2)).toEqual([
      ["assistant", "5"],
      ["user", "And in words?"],
      ["assistant", "5"],
    ]);
    expect(leavesOf(loadTrace(home, user)!)).toHaveLength(1);
    expect(loadTrace(home, user)!.info.rewards).toBeUndefined();
  });
});

describe("an environment's own agent", () => {
  test("reaches its own trace with any SDK, and is scored when a limit stops it", async () => {
    const home = scratchStore();
    const env = defineEnv({
      name: "sdk",
      tasks: numbered(4),
      limits: { maxTurns: 2 },
      async agent({ task, baseURL, apiKey, model }) {
        const openai = new OpenAI({ baseURL, apiKey });
        for (;;) await openai.chat.completions.create({ model, messages: [{ role: "user", content: `#${task.id}` }] });
      },
      rewards: { own: ({ task, answer }) => answer === `#${task.id}` },
    });
    const model = await scriptedModel((prompt) => /#\d/.exec(prompt)![0]);
    expect(await evaluate(env, { home, model })).toMatchObject({ accuracy: 1, errors: 0, stopped: { max_turns: 4 } });
  });

  test("has named agents with their own traces, and scores for sibling replies", async () => {
    const home = scratchStore();
    const env = defineEnv({
      name: "team",
      tasks: numbered(1),
      agents: { writer: {}, critic: { settings: { temperature: 0.25 } } },
      async agent({ agent, data }) {
        const drafts = [await agent("writer").chat("Write."), await agent("writer").chat("Write.")];
        data.best = drafts[1].id;
        return agent("critic").loop("Judge.");
      },
      rewards: { team: { weight: 2, score: ({ data }) => ({ score: 1, replies: { [data.best as string]: 0.5 } }) } },
    });
    const { run } = await evaluate(env, { home, model: await scriptedModel(["one", "two", "fine"]) });
    const [episode] = episodesOf(home, run);
    expect(Object.keys(episode.traces)).toEqual(["writer", "critic"]);
    const [writer, critic] = Object.values(episode.traces).map((id) => loadTrace(home, id)!);
    expect([rewardOf(writer.info), rewardOf(critic.info), leavesOf(writer).length]).toEqual([2, 2, 2]);
    expect(Object.values(writer.info.rewards!)).toContainEqual({ score: 0.5, weight: 0, call: writer.calls[1].id });
    expect(critic.calls[0].settings.temperature).toBe(0.25);
  });
});

describe("the summary", () => {
  const passes = defineEnv({
    name: "passes",
    tasks: numbered(2),
    agent: async ({ task, rollout }) => (task.id === 0 && rollout === 3 ? "right" : "wrong"),
    gold: () => [],
    rewards: { late: { weight: 0.5, score: ({ rollout }) => rollout }, flat: () => ({ score: 1, feedback: "Fine." }) },
    metrics: { length: ({ answer }) => answer.length },
    accuracy: ({ answer }) => answer === "right",
  });

  test("has weighted rewards, metrics, pass@k and best-of-n", async () => {
    const { estimates } = await evaluate(passes, { home: scratchStore(), policy: "gold", rollouts: 4 });
    expect(Object.fromEntries(Object.entries(estimates).map(([name, { mean }]) => [name, mean]))).toEqual({
      reward: 1.75,
      accuracy: 1 / 8,
      "pass@1": 1 / 8,
      "pass@2": 1 / 4,
      "pass@4": 1 / 2,
      "best.reward": 2.5,
      "best.accuracy": 1 / 2,
      "rewards.late": 1.5,
      "rewards.flat": 1,
      "metrics.length": 5,
    });
  });

  test("of shards together is that of the whole", async () => {
    const home = scratchStore();
    const env = { ...passes, tasks: numbered(30), rewards: { id: ({ task }) => task.id } };
    const options = { home, policy: "gold", limit: 20 } as const;
    const whole = await evaluate(env, options);
    const parts = await Promise.all(["1/3", "2/3", "3/3"].map((shard) => evaluate(env, { ...options, shard })));
    expect(Math.max(...parts.map(({ tasks }) => tasks))).toBeLessThan(20);
    expect(summarize(home, parts.map(({ run }) => run).join())).toMatchObject({
      tasks: 20,
      estimates: whole.estimates,
    });
    expect(() => summarize(home, `${whole.run},${parts[0].run}`)).toThrow(/not different shards/);
  });

  test("can be exported, in the environment's own form or ours", async () => {
    const home = scratchStore();
    const file = join(home.home, "out", "rollouts.jsonl");
    const rows = () =>
      readFileSync(file, "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
    const options = { home, policy: "gold", rollouts: 4, export: file } as const;
    await evaluate(passes, options);
    expect(rows()[1].episodes[0].scores.feedback).toEqual({ flat: "Fine." });
    await evaluate({ ...passes, export: (outcomes) => outcomes.at(-1).answer }, { ...options, resume: true });
    expect(rows()).toEqual(["right", "wrong"]);
  });
});

describe("options and definitions", () => {
  test("text is read as the option's type, a secret is not stored, and the run's resources are freed", async () => {
    const home = scratchStore();
    const seen: unknown[] = [];
    const env = withOptions(z.object({ n: z.int(), tag: z.string(), apiKey: z.string() }), (options) => ({
      ...sums,
      close: () => void seen.push(options),
    }));
    await evaluate(env, { home, policy: "gold", set: { n: "3", tag: "1.10", apiKey: "hunter2" } });
    expect(seen).toEqual([{ n: 3, tag: "1.10", apiKey: "hunter2" }]);
    expect(home.sql("SELECT data FROM runs").get().data).not.toContain("hunter2");
  });

  test("a tool in another library's form is refused", () => {
    const parts = { name: "t", description: "", parameters: z.object({}), run() {} };
    for (const change of [{ parameters: { type: "object" } }, { run: undefined, execute() {} }]) {
      expect(() => tool({ ...parts, ...change })).toThrow(/"t" needs `parameters: z.object/);
    }
  });

  test.each([
    [() => [5], /gold turn must be text/],
    [() => [{ tool: "add", args: { a: 2 } }, "5"], /call to add was refused.*b: /],
  ])("a faulty gold policy is an error", async (gold, message) => {
    const summary = await evaluate({ ...sums, gold }, { home: scratchStore(), policy: "gold" });
    expect(summary).toMatchObject({ reward: null, failures: [{ message: expect.stringMatching(message) }] });
  });

  test.each([
    [{ reward: {} }, {}, /Unrecognized key: "reward"/],
    [{ settings: { max_tokens: 5 } }, {}, /settings: there is no "max_tokens".*maxTokens/],
    [{ judge: { engine: "openai", url: "mine" } }, {}, /judge: there is no "url".*urls/],
    [{ agents: { critic: { modle: "m" } } }, {}, /agents.critic: there is no "modle"/],
    [{ split: () => "dev" }, { split: "test" }, /"dev", not one of train/],
    [{}, { export: "." }, /not a file/],
    [{ rewards: {} }, {}, /at least one reward/],
    [{ prompt: undefined }, {}, /a prompt or an agent/],
    [{ tools: [add, add] }, {}, /two share a name/],
    [{ gold: undefined }, {}, /no gold policy/],
    [{ groupRewards: { rank: () => [] } }, {}, /--rollouts 2/],
    [{}, { set: { data: "x" } }, /no option "data"/],
    [{}, { shard: "0/2" }, /from 1 to N/],
    [{}, { concurrency: 0 }, /concurrency/],
  ])("%o with %o is refused", async (change, options, message) => {
    const result = evaluate({ ...sums, ...change }, { home: scratchStore(), policy: "gold", ...options });
    await expect(result).rejects.toMatchObject({ name: "UsageError", message: expect.stringMatching(message) });
  });
});
