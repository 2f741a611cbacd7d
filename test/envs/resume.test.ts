import { expect, test } from "vitest";
import { z } from "zod";
import { exportTraces } from "../../src/datasets/export.ts";
import { compare } from "../../src/envs/compare.ts";
import { defineEnv, withOptions } from "../../src/envs/env.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { saveInfo } from "../../src/store/traces.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";
import { listTraces } from "../support/traces.ts";
import { numbered } from "./support.ts";

const base = defineEnv({ name: "base", tasks: numbered(6), prompt: ({ id }) => `#${id}`, rewards: { done: () => 1 } });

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
  expect(listTraces(home)).toHaveLength(2);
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
