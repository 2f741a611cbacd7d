import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { evaluate } from "../../../src/envs/evaluate.ts";
import type { TrainEvent } from "../../../src/learn/train/options.ts";
import { findVersion, listAdapters } from "../../../src/store/adapters.ts";
import { listRuns, listTasks } from "../../../src/store/runs.ts";
import { findTraining, listTrainings } from "../../../src/store/trainings.ts";
import { tinyTrainableModel } from "../../support/trainable-model.ts";
import { harness, letters } from "./harness.ts";

const tiny = await tinyTrainableModel();

function afterStep(number: number, act: () => void) {
  return (event: TrainEvent) => event.type === "step" && event.step.step === number && act();
}

function crash(): never {
  throw new Error("power cut");
}

describe("resuming", () => {
  test.each([
    ["sft", { checkpointEvery: 2 }],
    ["grpo", { beta: 0.1 }],
    ["grpo", { maxStaleness: 1 }],
  ] as const)("%s %o gives the weights and metrics of an unbroken training", async (method, own) => {
    const { train, weights, steps } = harness(tiny);
    const options = { method, steps: 5, batchSize: 3, ...own };
    const whole = await train(letters(), { ...options, adapter: "whole" });
    await expect(train(letters(), { ...options, onProgress: afterStep(3, crash) })).rejects.toThrow("power cut");
    const events: TrainEvent[] = [];
    const resumed = await train(letters(), { ...options, resume: true, onProgress: (event) => events.push(event) });

    expect(events[0]).toMatchObject({ resumedAt: method === "sft" ? 2 : 3 });
    expect(steps(resumed).map(({ loss }) => loss)).toEqual(steps(whole).map(({ loss }) => expect.closeTo(loss!, 4)));
    // Stale rollouts bring the sampler's rounding into their ratios.
    if (!("maxStaleness" in own)) expect(weights(resumed).equals(weights(whole))).toBe(true);
  });

  test("an interrupted training keeps its last step, serves nothing, and refuses other settings", async () => {
    const { train, store } = harness(tiny);
    const stop = new AbortController();
    const options = { method: "sft", steps: 4 } as const;
    const stopped = await train(letters(), {
      ...options,
      signal: stop.signal,
      onProgress: afterStep(2, () => stop.abort()),
    });
    expect(stopped).toMatchObject({ status: "stopped", adapter: null, steps: 2 });
    expect(findTraining(store, stopped.training)!.checkpoint).toBe(2);
    expect(listAdapters(store)).toEqual([]);

    await expect(train(letters(), { ...options, seed: 1, resume: true })).rejects.toThrow("seed was 0 and is now 1");
    await expect(train(letters({ tasks: [{ id: 1 }] }), { ...options, resume: true })).rejects.toThrow("fingerprint");
    const finished = await train(letters(), { ...options, resume: stopped.training });
    expect(await train(letters(), { ...options, resume: true })).toMatchObject({ adapter: finished.adapter, steps: 4 });
  });
});

test("the size of micro-batches changes the passes, and not the gradient", async () => {
  const { train, steps, passes } = harness(tiny);
  const [whole] = steps(await train(letters(), { method: "sft", steps: 1, batchSize: 4 }));
  expect(passes).toHaveLength(1);
  const [cut] = steps(await train(letters(), { method: "sft", steps: 1, batchSize: 4, microBatchTokens: 1 }));
  expect(passes).toHaveLength(5);
  expect(cut!.tokens).toBeGreaterThan(whole!.tokens);
  expect(cut!.loss).toBeCloseTo(whole!.loss!, 5);
  expect(cut!.gradNorm).toBeCloseTo(whole!.gradNorm!, 4);
});

test("`from` starts at those weights with a fresh optimiser, and keeps their shape", async () => {
  const { train, steps, weights } = harness(tiny);
  const first = await train(letters(), { method: "sft", steps: 6, rank: 2 });
  const second = await train(letters(), { method: "sft", steps: 1, from: "letters-sft", adapter: "next" });
  expect(second.from).toBe("letters-sft@1");
  expect(steps(second)[0]!.loss).toBeLessThan(steps(first)[0]!.loss! - 1);
  // Adam's first step moves every weight by the learning rate exactly, and later ones do not.
  const lastFloats = (bytes: Buffer) =>
    Array.from({ length: 32 }, (_, at) => bytes.readFloatLE(bytes.length - 4 - 4 * at));
  const before = lastFloats(weights(first));
  for (const [at, value] of lastFloats(weights(second)).entries())
    expect(Math.abs(value - before[at]!)).toBeCloseTo(0.01, 4);
  await expect(train(letters(), { method: "sft", from: "next", rank: 4 })).rejects.toThrow("have their shape");
});

test("a cap on the time ends a training that has no other end", async () => {
  const { train } = harness(tiny);
  expect(await train(letters(), { method: "sft", minutes: 1e-9 })).toMatchObject({ status: "finished", steps: 1 });
});

test("the version that validates best is the only one kept, whatever the test tasks say", async () => {
  const { train, store, weights } = harness(tiny);
  let step = 0;
  let mostOnDisk = 0;
  const env = letters({ accuracy: ({ task }) => (task.id < 16 ? [1, 0.2, 0.9, 0.5, 0.4, 0.3][step]! : step / 5) });
  const options = { method: "sft", schedule: "constant", warmup: 0 } as const;
  const result = await train(env, {
    ...options,
    steps: 5,
    validateEvery: 1,
    testLimit: 4,
    onProgress(event) {
      if (event.type !== "step") return;
      step = event.step.step;
      mostOnDisk = Math.max(mostOnDisk, readdirSync(join(store.home, "trainings", listTrainings(store)[0]!.id)).length);
      expect(listAdapters(store)).toEqual([]);
    },
  });
  expect(result.validations.map(({ value }) => value)).toEqual([0.2, 0.9, 0.5, 0.4, 0.3]);
  expect(result).toMatchObject({ chosenStep: 2, adapter: "letters-sft@1" });
  expect(mostOnDisk).toBe(3);
  expect(existsSync(join(store.home, "trainings", result.training))).toBe(false);
  expect(weights(result).equals(weights(await train(letters(), { ...options, steps: 2 })))).toBe(true);
});

test.each([
  ["worse", 0.4, 1],
  ["no worse", 0.5, 2],
])("weights that validate %s than the version in service, whatever the test says", async (_, score, serving) => {
  const { train, store, model } = harness(tiny);
  await train(letters(), { method: "sft", steps: 1 });
  let run = "";
  const sampler: typeof model.sampler = Object.create(model.sampler);
  sampler.sample = (request, ...more) => {
    run = `${request.version?.adapter}@${request.version?.number}`;
    return model.sampler.sample(request, ...more);
  };
  // The test tasks always say the opposite of the validation tasks.
  const accuracy = ({ task }: { task: { id: number } }) =>
    run === "letters-sft@1" ? 0.5 : task.id < 16 ? score : 10 * (0.5 - score);
  const result = await train(letters({ accuracy }), {
    method: "sft",
    steps: 1,
    from: "letters-sft",
    model: { ...model, sampler },
    validateEvery: undefined,
    testLimit: 12,
  });
  expect(result).toMatchObject({ status: "finished", adapter: "letters-sft@2", before: 0.5 });
  expect(result.difference! > 0).toBe(serving === 1);
  expect(findVersion(store, "letters-sft", tiny.name)!.number).toBe(serving);
  expect(result.refusal).toBe(
    serving === 1 ? "Its validation accuracy is 0.400, and that of letters-sft@1 is 0.500." : null,
  );
  expect(result.notes.join().includes("adapters use letters-sft@2")).toBe(serving === 1);
});

test("a version in service that cannot be scored stays, and the new weights are kept beside it", async () => {
  const { train, store, model } = harness(tiny);
  await train(letters(), { method: "sft", steps: 1 });
  const sampler: typeof model.sampler = Object.create(model.sampler);
  sampler.sample = (request) => (request.version?.adapter === "letters-sft" ? crash() : model.sampler.sample(request));
  const options = { method: "sft", steps: 1, model: { ...model, sampler }, validateEvery: 1, retries: 0 } as const;
  const { adapter, refusal } = await train(letters(), options);
  expect([adapter, refusal]).toEqual(["letters-sft@2", expect.stringContaining("compared with letters-sft@1")]);
  expect(findVersion(store, "letters-sft", tiny.name)!.number).toBe(1);
});

test("weights that collapse are not served, and the last good version stays", async () => {
  const { train, store } = harness(tiny);
  await train(letters(), { method: "sft", steps: 1 });
  const broken = { ...tiny.learner, score: brokenUnderAdapters };
  async function brokenUnderAdapters(...[queries, options]: Parameters<typeof tiny.learner.score>) {
    const scores = await tiny.learner.score(queries, options);
    return options?.version ? scores.map(({ logprobs }) => ({ logprobs: logprobs.fill(Number.NaN) })) : scores;
  }
  await expect(train(letters(), { method: "sft", steps: 1, model: { ...tiny, learner: broken } })).rejects.toThrow();
  expect(findVersion(store, "letters-sft", tiny.name)!.number).toBe(1);
  expect(listTrainings(store)[0]!.status).toBe("failed");
});

describe("the paired test", () => {
  test("is greedy, on test tasks from every cluster, and the same for every seed", async () => {
    const { train, store } = harness(tiny);
    const samples = [];
    for (const seed of [0, 1]) {
      const { runs, clusters } = await train(letters(), { method: "sft", steps: 1, seed, testLimit: 4 });
      expect(clusters).toBe(4);
      expect(listRuns(store).find(({ id }) => id === runs!.after)!.config["main.settings"]).toMatchObject({
        temperature: 0,
      });
      samples.push([...listTasks(store, runs!.before)].map(({ id }) => Number(id)));
    }
    expect(samples[0]).toEqual(samples[1]);
    expect(Math.min(...samples[0]!)).toBeGreaterThanOrEqual(16);
  });

  test("reuses an eval of the same weights on the same tasks, and refuses any other before training", async () => {
    const { train, store, model } = harness(tiny);
    const options = { method: "sft", steps: 1, testLimit: 8 } as const;
    const plain = await evaluate(letters(), { home: store, model, split: "test", settings: { temperature: 0 } });
    const first = await train(letters(), { ...options, before: true });
    expect(first).toMatchObject({ runs: { before: plain.run }, tasks: 8 });
    const second = await train(letters(), { ...options, from: "letters-sft", adapter: "next", before: true });
    expect(second).toMatchObject({ runs: { before: first.runs!.after }, before: first.after });

    const refusal = (more: object, before: string) => expect(train(letters(), { ...options, ...more, before })).rejects;
    await refusal({}, first.runs!.after).toThrow('main.adapter was "letters-sft@1"');
    await refusal({ settings: { maxTokens: 2 } }, plain.run).toThrow("main.settings");
    await refusal({ from: "letters-sft", testLimit: 12 }, first.runs!.after).toThrow("lacks 4 of the 12 test tasks");
    expect(listTrainings(store)).toHaveLength(2);
  });
});

test.each([
  [{ method: "ppo" }, 'There is no method "ppo"'],
  [{ batchSize: 0 }, "batchSize"],
  [{ adapter: "a/b" }, "cannot name an adapter"],
  [{ from: "nobody" }, 'There is no adapter "nobody"'],
  [{ metric: "bleu" }, "It has: reward, accuracy, rewards.letters"],
  [{ redact: String }, "for a run or for traffic"],
  [{ agent: "critic" }, 'has no agent "critic"'],
  [{ method: "grpo", groupSize: 1 }, "--group-size 2"],
  [{ method: "grpo", settings: { temperature: 0 } }, "--temperature above 0"],
])("%o is refused by name", async (given, message) => {
  await expect(harness(tiny).train(letters(), { method: "sft", ...(given as object) })).rejects.toThrow(message);
});

test("tasks may come from an endless generator, given a limit", async () => {
  function* tasks() {
    for (let id = 0; ; id++) yield { id };
  }
  const result = await harness(tiny).train(letters({ tasks: tasks() }), { method: "sft", limit: 4, testLimit: 2 });
  expect(result).toMatchObject({ steps: 2, tasks: 2 });
});
