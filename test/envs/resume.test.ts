import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { exportTraces } from "../../src/datasets/export.ts";
import { compare } from "../../src/envs/compare.ts";
import { defineEnv, withOptions } from "../../src/envs/env.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { listRuns } from "../../src/store/runs.ts";
import { openStore } from "../../src/store/store.ts";
import { listTraces, saveInfo } from "../../src/store/traces.ts";
import { rewardOf } from "../../src/trace/graph.ts";
import { startFakeProvider } from "../support/fake-provider.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";
import { episodesOf, numbered, startCli } from "./support.ts";

const base = defineEnv({ name: "base", tasks: numbered(6), prompt: ({ id }) => `#${id}`, rewards: { done: () => 1 } });

test("an eval killed with SIGKILL resumes with no episode lost or repeated, and no orphan trace", async () => {
  const folder = scratchFolder();
  const source = `import { defineEnv } from "turnloom";
    export default defineEnv({
      name: "two-turns",
      tasks: Array.from({ length: 40 }, (_, id) => ({ id })),
      prompt: ({ id }) => "#" + id,
      user: (messages) => (messages.length < 3 ? "Again." : undefined),
      rewards: { id: ({ task }) => (console.log("noise"), task.id) },
    });`;
  writeFileSync(join(folder, "env.ts"), source);
  let killed = false;
  const provider = await startFakeProvider(({ text }) => {
    // In a second turn, so that an episode has left half a trace.
    if (!killed && text.includes("#20") && text.includes("Again.")) killed = first.child.kill("SIGKILL");
    return "ok";
  });
  const args = [
    "eval",
    "env.ts",
    "--engine",
    "openai",
    "--url",
    `${provider.url}/v1`,
    "--model",
    "m",
    "--rollouts",
    "2",
  ];
  const first = startCli(folder, ...args, "--concurrency", "5");
  expect((await first.result).code).toBeNull();

  const store = openStore(join(folder, ".turnloom"));
  onTestFinished(() => store.close());
  const [{ id: run }] = listRuns(store);
  const kept = episodesOf(store, run);
  expect(kept.length).toBeGreaterThan(20);
  expect([...listTraces(store)].length).toBeGreaterThan(kept.length);
  const callsBefore = provider.requests.length;

  const { code, stdout } = await startCli(folder, ...args, "--resume", "--json").result;
  expect([code, JSON.parse(stdout)]).toMatchObject([0, { run, episodes: 80, errors: 0, retried: 0, reward: 19.5 }]);
  expect(provider.requests.length - callsBefore).toBe(2 * (80 - kept.length));
  const episodes = episodesOf(store, run);
  expect(episodes).toEqual(expect.arrayContaining(kept));
  const traces = [...listTraces(store)];
  expect(traces.map(({ info }) => info.id).sort()).toEqual(episodes.map(({ traces }) => traces.main).sort());
  for (const { info } of traces) expect(rewardOf(info)).toBe(Number(info.task));
});

test("an interrupted group keeps its finished rollouts, and is scored whole once resumed", async () => {
  const home = scratchStore();
  const interrupt = new AbortController();
  const model = await scriptedModel(() => {
    if (model.seen.length === 3) interrupt.abort();
    return "ok";
  });
  const env = { ...base, rewards: {}, groupRewards: { size: (outcomes) => outcomes.map(() => outcomes.length) } };
  const options = { home, model, rollouts: 4, limit: 1, concurrency: 1 };
  expect(await evaluate(env, { ...options, signal: interrupt.signal })).toMatchObject({ episodes: 0, unfinished: 4 });
  expect([...listTraces(home)]).toHaveLength(2);
  expect(await evaluate(env, { ...options, resume: true })).toMatchObject({ scored: 4, reward: 4, accuracy: null });
  expect(model.seen).toHaveLength(5);
});

test("a run is resumed only with the settings that it had", async () => {
  const options = { home: scratchStore(), model: await scriptedModel(["ok"]), resume: true };
  await evaluate(base, { ...options, settings: { temperature: 1 } });
  await expect(evaluate(base, { ...options, settings: { temperature: 0 } })).rejects.toThrow(
    'main.settings was {"temperature":1} and is now {"temperature":0}',
  );
  await expect(evaluate(base, { ...options, resume: "nope" })).rejects.toThrow(/no run "nope".*latest are base-/);
});

test("a run that is still going cannot be resumed", async () => {
  const home = scratchStore();
  let second: Promise<unknown> | undefined;
  const model = await scriptedModel(async () => {
    second ??= evaluate(base, { home, model, resume: true }).catch(String);
    await second;
    return "ok";
  });
  expect(await evaluate(base, { home, model })).toMatchObject({ scored: 6 });
  expect(await second).toMatch(/still going/);
});

test("rescoring replaces the environment's own rewards, keeps others, and opens no model", async () => {
  const home = scratchStore();
  const { run } = await evaluate(base, { home, model: await scriptedModel(["four"]) });
  const human = { score: 1, weight: 0 };
  for (const { info } of listTraces(home)) saveInfo(home, { ...info, rewards: { ...info.rewards, human } });
  const stricter = { ...base, rewards: { length: ({ answer, messages }) => answer.length + messages.length } };
  const summary = await evaluate(stricter, { home, model: "no/such-model", rescore: true });
  expect(summary).toMatchObject({ run, scored: 6, reward: 6 });
  for (const { info } of listTraces(home)) expect(info.rewards).toEqual({ human, length: { score: 6, weight: 1 } });
});

test("rescoring never falls back to an option's default, and a comparison names the option that changed", async () => {
  const env = withOptions(z.object({ worth: z.int().default(0) }), ({ worth }) => ({
    ...base,
    rewards: { done: () => worth },
  }));
  const options = { home: scratchStore(), model: await scriptedModel(["ok"]), set: { worth: 2 } };
  const [first, second] = [await evaluate(env, options), await evaluate(env, options)];
  await expect(evaluate(env, { home: options.home, rescore: true })).rejects.toThrow(/option worth = 2/);
  await evaluate(env, { ...options, rescore: true, set: { worth: 3 } });
  expect(await compare(first.run, second.run, options)).toMatchObject({
    difference: 1,
    changes: ["set.worth was 2 and is now 3"],
  });
});

test("a trace whose rescoring failed is no training sample", async () => {
  const home = scratchStore();
  await evaluate(base, { home, model: await scriptedModel(["ok"]) });
  await evaluate({ ...base, rewards: { done: () => Number.NaN } }, { home, rescore: true });
  const { lines, report } = exportTraces(home, "samples");
  expect([[...lines], report.skipped]).toEqual([[], { not_scored: 6 }]);
});
