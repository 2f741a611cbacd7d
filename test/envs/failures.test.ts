import { once } from "node:events";
import OpenAI from "openai";
import { expect, test } from "vitest";
import { z } from "zod";
import { command } from "../../src/envs/command.ts";
import { defineEnv } from "../../src/envs/env.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { tool } from "../../src/envs/tool.ts";
import { CallError } from "../../src/trace/errors.ts";
import { rewardOf } from "../../src/trace/graph.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";
import { listTraces } from "../support/traces.ts";
import { callOf, episodesOf, numbered } from "./support.ts";

const boom = () => {
  throw new Error("boom");
};
const untilOver = ({ signal }) => signal.aborted || once(signal, "abort");
const toolThat = (run) => [tool({ name: "work", description: "Works.", parameters: z.object({}), run })];
const base = defineEnv({ name: "base", tasks: numbered(1), prompt: () => "Go.", rewards: { done: () => 1 } });

test.each([
  ["a reward throws", { rewards: { bad: boom } }, "scorer", /bad: boom \(failures.test.ts:\d+\)/],
  ["a reward is NaN", { rewards: { bad: () => Number.NaN } }, "scorer", /NaN/],
  ["a reward returns nothing", { rewards: { bad: () => undefined } }, "scorer", /undefined/],
  ["a metric hangs", { metrics: { slow: () => new Promise(() => {}) } }, "scorer", /slow: Timed out/],
  ["a tool throws", { tools: toolThat(boom) }, "tool", /work: boom/],
  ["a tool hangs", { tools: toolThat((_, episode) => untilOver(episode)) }, "tool", /Timed out.*in work/],
  [
    "an agent hides a tool's error",
    { tools: toolThat(boom), agent: ({ callTool }) => callTool("work", {}).catch(String) },
    "tool",
    /boom/,
  ],
  ["set-up throws", { setup: boom }, "tool", /Set-up: boom/],
  ["the user throws", { user: boom }, "tool", /user: boom/],
  ["a message is malformed", { prompt: () => [{ role: "user", text: "Go." }] }, "tool", /content: must be text/],
  ["a command is one string", { agent: command("node agent.js") }, "agent", /Give it a list/],
  ["data is not JSON", { data: () => ({ seen: new Set() }) }, "tool", /data.seen is a Set/],
  ["the agent throws", { agent: async () => boom() }, "agent", /boom/],
  ["the agent never returns", { agent: () => new Promise(() => {}) }, "agent", /Timed out/],
])("when %s, the episode has an error and no reward", async (name, change, blame, message) => {
  const home = scratchStore();
  const model = await scriptedModel(["tools" in change ? callOf("work", {}) : "ok"]);
  const timeout = /hangs|never/.test(name) ? 0.5 : 60;
  const summary = await evaluate({ ...base, ...change }, { home, model, timeout, retries: 0 });
  expect(summary).toMatchObject({
    episodes: 1,
    errors: 1,
    reward: null,
    accuracy: null,
    errorsByBlame: { [blame]: 1 },
  });
  expect(summary.failures[0].message).toMatch(message);
  for (const { info } of listTraces(home)) expect(rewardOf(info)).toBeNull();
});

test("a failed call is the provider's fault even if the agent swallows it, and a 401 is not tried again", async () => {
  const model = await scriptedModel(() => Promise.reject(new CallError("provider", "bad key", { status: 401 })));
  const agent = ({ baseURL, apiKey }) =>
    new OpenAI({ baseURL, apiKey }).chat.completions
      .create({ model: "m", messages: [{ role: "user", content: "Go." }] })
      .catch(() => "I give up.");
  const summary = await evaluate({ ...base, agent }, { home: scratchStore(), model });
  expect(summary).toMatchObject({ reward: null, retried: 0, failures: [{ blame: "provider", message: "bad key" }] });
});

test("one failed call among several at once is the provider's fault", async () => {
  let calls = 0;
  const model = await scriptedModel(() => (calls++ ? "ok" : Promise.reject(new CallError("provider", "busy"))), {
    beforeToken: (_, request) => untilOver(request),
  });
  const agent = ({ chat }) => Promise.all([chat("One."), chat("Two.")]);
  const summary = await evaluate({ ...base, agent }, { home: scratchStore(), model, retries: 0 });
  expect(summary.errorsByBlame).toEqual({ provider: 1 });
});

test("a model that never answers is the provider's fault", async () => {
  const model = await scriptedModel(["ok"], { beforeToken: (_, request) => untilOver(request) });
  const summary = await evaluate(base, { home: scratchStore(), model, timeout: 0.5 });
  expect(summary.errorsByBlame).toEqual({ provider: 1 });
});

test("an overloaded provider is tried again, and the failed attempt is kept but not counted", async () => {
  const home = scratchStore();
  let calls = 0;
  const model = await scriptedModel(() => (calls++ ? "ok" : Promise.reject(new CallError("provider", "busy"))));
  const summary = await evaluate(base, { home, model });
  expect(summary).toMatchObject({ episodes: 1, errors: 0, retried: 1, reward: 1 });
  expect(episodesOf(home, summary.run).map(({ error }) => error?.message)).toEqual(["busy", undefined]);
});

test("a provider that fails everything ends the run early", async () => {
  const model = await scriptedModel(() => Promise.reject(new CallError("provider", "bad key", { status: 401 })));
  const summary = await evaluate({ ...base, tasks: numbered(150) }, { home: scratchStore(), model, concurrency: 1 });
  expect(summary).toMatchObject({ errors: 100, unfinished: 50 });
});

test("a prompt that is too long is a clean stop", async () => {
  const model = await scriptedModel(["ok"], { contextLength: 4 });
  expect(await evaluate(base, { home: scratchStore(), model })).toMatchObject({
    errors: 0,
    stopped: { context_length: 1 },
  });
});

test("a crashed agent is tried again only when asked, and each attempt is torn down", async () => {
  const model = await scriptedModel(["ok"]);
  let [attempts, teardowns] = [0, 0];
  const env = { ...base, agent: async () => (++attempts < 4 ? boom() : "ok"), teardown: () => void teardowns++ };
  expect(await evaluate(env, { home: scratchStore(), model })).toMatchObject({ errors: 1, retried: 0 });
  expect(await evaluate(env, { home: scratchStore(), model, retries: 5 })).toMatchObject({ errors: 0, retried: 2 });
  expect(teardowns).toBe(4);
});

test("failed episodes leave the mean alone, and a resumed run scores them without a new rollout", async () => {
  const home = scratchStore();
  const model = await scriptedModel(["ok"]);
  const env = { ...base, tasks: numbered(4), rewards: { done: ({ task }) => (task.id < 2 ? 1 : boom()) } };
  expect(await evaluate(env, { home, model })).toMatchObject({ reward: 1, scored: 2, errors: 2 });
  const mended = { ...env, rewards: { done: () => 0 } };
  expect(await evaluate(mended, { home, model, resume: true })).toMatchObject({ reward: 0.5, scored: 4, errors: 0 });
  expect(model.seen).toHaveLength(4);
});
