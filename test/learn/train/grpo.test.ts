import { expect, test } from "vitest";
import { Tally } from "../../../src/datasets/pairs/pair-sets.ts";
import { runSource } from "../../../src/datasets/pairs/run-source.ts";
import { summarize } from "../../../src/envs/summary.ts";
import { attemptsAt, findTask } from "../../../src/store/runs.ts";
import { loadTrace } from "../../../src/store/traces.ts";
import { sum } from "../../../src/trace/arithmetic.ts";
import { tinyTrainableModel } from "../../support/trainable-model.ts";
import { harness, letters } from "./harness.ts";

const tiny = await tinyTrainableModel();

const ONE_GROUP = { method: "grpo", steps: 1, batchSize: 1, groupSize: 2 } as const;
const firstWins = { first: ({ rollout }: { rollout: number }) => rollout === 0 };

test("reward rises on held-out tasks, and the trainer's logprobs are the sampler's at its temperature", async () => {
  const { train, steps } = harness(tiny);
  const env = letters({
    cluster: undefined,
    rewards: { letters: ({ answer }) => answer.replace(/[^a-z]/g, "").length },
  });
  const result = await train(env, {
    method: "grpo",
    steps: 6,
    batchSize: 4,
    groupSize: 8,
    testLimit: 12,
    beta: 0.01,
    settings: { temperature: 0.7 },
  });
  expect(result.interval![0]).toBeGreaterThan(0);
  for (const { logprobGap } of steps(result)) expect(logprobGap).toBeLessThan(1e-4);
  expect(steps(result).map(({ kl }) => kl! > 0)).toEqual([false, true, true, true, true, true]);
});

test.each([
  [0, [undefined, 1, 2, 3]],
  [2, [undefined, undefined, undefined, 1]],
])("at a staleness of %i, recorded calls name the weights that made them", async (maxStaleness, versions) => {
  const { train, steps, store } = harness(tiny);
  const env = letters({ rewards: firstWins });
  const result = await train(env, { ...ONE_GROUP, steps: 4, limit: 2, maxStaleness });
  const calls = steps(result).map(({ tasks }) => {
    const [episode] = attemptsAt(store, findTask(store, result.training, tasks![0]!)!);
    return loadTrace(store, episode!.traces.main!)!.calls[0]!;
  });
  expect(calls.map(({ version }) => version)).toEqual(
    versions.map((number) => number && { adapter: result.training, number }),
  );
  expect(steps(result).map(({ staleness }) => staleness)).toEqual(versions.map((number, at) => at - (number ?? 0)));
  expect(summarize(store, result.training)).toMatchObject({ tasks: 4, episodes: 8, unfinished: 0 });
  expect(steps(result)[3]!.logprobGap! > 1e-3).toBe(maxStaleness > 0);
});

test("flat groups and failed episodes are counted and cost no pass, and a failure is no reward of 0", async () => {
  const { train, passes } = harness(tiny);
  const env = letters({
    rewards: {
      score({ task, rollout }) {
        if (task.id === 0) return rollout;
        if (rollout === 0) throw new Error("no judge");
        return 1;
      },
    },
  });
  const result = await train(env, { method: "grpo", limit: 2, groupSize: 3, retries: 0 });
  expect(result.skipped).toEqual({ flat_group: 1, scorer_failed: 1, no_advantage: 1 });
  expect(passes.map(({ queries }) => queries.length)).toEqual([2]);
});

test("a negative weight scales the push on losers alone, and at 0 they cost no pass", async () => {
  const { train, passes } = harness(tiny);
  const env = letters({ rewards: firstWins });
  const skipped = [];
  for (const negativeWeight of [1, 0.25, 0]) {
    skipped.push((await train(env, { ...ONE_GROUP, groupSize: 3, negativeWeight })).skipped);
  }
  const [whole, quarter, none] = passes.map(({ gradients }) => gradients.map(sum));
  expect(whole!.map(Math.sign)).toEqual([-1, 1, 1]);
  expect(quarter).toEqual(whole!.map((push, at) => expect.closeTo(at === 0 ? push : push / 4, 5)));
  expect(none).toEqual([expect.closeTo(whole![0]!, 5)]);
  expect(skipped).toEqual([{}, {}, { no_advantage: 2 }]);
});

test("a task's epochs are one question in the pairs of a training's run", async () => {
  const { train, store } = harness(tiny);
  const { training } = await train(letters({ rewards: firstWins }), { ...ONE_GROUP, steps: 2, limit: 1 });
  const questions = [];
  for await (const { question } of runSource(store, training).read(new Tally())) questions.push(question);
  expect(questions).toEqual(["0", "0"]);
});

test("a training that had only flat groups says so, and makes no adapter", async () => {
  const env = letters({ rewards: { nothing: () => 0 } });
  await expect(harness(tiny).train(env, ONE_GROUP)).rejects.toThrow("1 flat_group");
});

test("a step whose episodes all fail stops the training with their error", async () => {
  const env = letters({ setup: () => Promise.reject(new Error("no database")) });
  await expect(harness(tiny).train(env, { method: "grpo" })).rejects.toThrow("no database");
});

test.each(["token", "rollout"] as const)("by %s, a reply that branches share trains once", async (average) => {
  const { train, passes, steps, store } = harness(tiny);
  const env = letters({
    rewards: firstWins,
    async agent({ chat, rollout, messages }) {
      const { message } = await chat(messages);
      if (rollout > 0) return;
      for (const content of ["left", "right"]) await chat([...messages, message, { role: "user", content }]);
    },
  });
  const result = await train(env, { ...ONE_GROUP, average });
  expect(passes[0]!.queries).toHaveLength(3);
  expect(steps(result)[0]!.lossTokens).toBe(summarize(store, result.training).usage.completionTokens);
  const [left, right, loser] = passes[0]!.gradients.map(sum);
  // The winner has three replies to the loser's one.
  expect((left! + right!) / loser!).toBeCloseTo(average === "rollout" ? -1 : -3, 3);
});

test("every agent that shares the weights trains on the episode's outcome, and no other does", async () => {
  const { train, passes, model } = harness(tiny);
  const env = letters({
    rewards: firstWins,
    agents: { planner: {}, fixer: {}, bystander: { trained: false } },
    async agent({ agent, rollout }) {
      for (const name of ["planner", "fixer", "bystander"]) await agent(name).chat(`${name} ${rollout}`);
    },
  });
  const pushes = () => {
    const { queries, gradients } = passes.pop()!;
    const prompts = queries.map(({ tokens }) => /user\n(\w+ \d)/.exec(model.renderer.tokenizer.decode(tokens))![1]);
    return prompts.map((prompt, at) => `${prompt} ${sum(gradients[at]!) < 0 ? "up" : "down"}`);
  };
  await train(env, ONE_GROUP);
  expect(pushes()).toEqual(["planner 0 up", "fixer 0 up", "planner 1 down", "fixer 1 down"]);
  await train(env, { ...ONE_GROUP, agent: "fixer" });
  expect(pushes()).toEqual(["fixer 0 up", "fixer 1 down"]);
});
