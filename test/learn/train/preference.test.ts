import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { tracesByTask } from "../../../src/datasets/pairs/run-pairs.ts";
import { evaluate } from "../../../src/envs/evaluate.ts";
import { clustersOf, kinshipOf } from "../../../src/learn/train/preference-split.ts";
import { sum } from "../../../src/trace/arithmetic.ts";
import { pathTo, tokensOf } from "../../../src/trace/graph.ts";
import type { Message } from "../../../src/trace/message.ts";
import { scriptedModel } from "../../support/gateway.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { tinyTrainableModel } from "../../support/trainable-model.ts";
import { harness, letters } from "./harness.ts";

const tiny = await tinyTrainableModel();
const decode = (tokens: Uint32Array) => tiny.renderer.tokenizer.decode(tokens);

const user = (content: string): Message => ({ role: "user", content });
const assistant = (content: string): Message => ({ role: "assistant", content });

function fileOf(rows: object[]) {
  const path = join(scratchFolder(), "pairs.jsonl");
  writeFileSync(path, rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
  return path;
}

const numbered = (count: number, sides = { chosen: "yes", rejected: "no" }) =>
  Array.from({ length: count }, (_, at) => ({ prompt: `n ${at}`, ...sides }));

describe.each(["dpo", "orpo"] as const)("%s", (method) => {
  test("turns the model towards the chosen side on prompts that it never saw", async () => {
    const { train } = harness(tiny);
    // Both ways round, so that no leaning of the random weights can pass for learning.
    for (const [chosen, rejected] of [
      ["yes", "nah"],
      ["nah", "yes"],
    ]) {
      const path = fileOf(numbered(80, { chosen, rejected }));
      const { after, extras } = await train(path, { method, steps: 5, testLimit: 20 });
      expect(after).toBe(1);
      expect(extras.margin!.interval![0]).toBeGreaterThan(0);
      expect(extras.loss!.difference).toBeLessThan(0);
    }
  });

  test("has the same step in one pass as in several", async () => {
    const { train, steps, passes } = harness(tiny);
    const path = fileOf(numbered(3).map((row, at) => ({ ...row, chosen: "y".repeat(at + 1) })));
    const [whole] = steps(await train(path, { method, batchSize: 3 }));
    const [cut] = steps(await train(path, { method, batchSize: 3, microBatchTokens: 1 }));
    expect(passes.map(({ queries }) => queries.length)).toEqual([6, 2, 2, 2]);
    expect(cut!.loss).toBeCloseTo(whole!.loss!, 4);
    expect(cut!.gradNorm).toBeCloseTo(whole!.gradNorm!, 4);
  });
});

test("DPO's reference is the weights that it starts from, so its first loss is ln 2", async () => {
  const { train, steps } = harness(tiny);
  const path = fileOf(numbered(80));
  const first = await train(path, { method: "dpo", steps: 2 });
  const second = await train(path, { method: "dpo", steps: 2, from: first.adapter!, testLimit: 20 });
  expect(steps(second)[0]!.loss).toBeCloseTo(Math.LN2, 4);
  expect(steps(second)[1]!.loss).toBeLessThan(Math.LN2 - 0.01);
  expect(second.extras["reward accuracy"]).toMatchObject({ before: 0.5, after: 1 });
});

test("DPO resumed in its second epoch, with no reference scores at hand, ends with the same weights", async () => {
  const { train, weights } = harness(tiny);
  const [path, options] = [fileOf(numbered(4)), { method: "dpo", epochs: 2 } as const];
  const stop = new AbortController();
  const onProgress = (event) => event.step?.step === 2 && stop.abort();
  expect(await train(path, { ...options, signal: stop.signal, onProgress })).toMatchObject({ status: "stopped" });
  const resumed = weights(await train(path, { ...options, resume: true }));
  expect(resumed.equals(weights(await train(path, { ...options, adapter: "unbroken" })))).toBe(true);
});

test.each([
  ["TRL's standard", { prompt: "hi", chosen: "yes", rejected: "no" }],
  ["TRL's conversational", { prompt: [user("hi")], chosen: [assistant("yes")], rejected: [assistant("no")] }],
  ["TRL's implicit prompt", { chosen: [user("hi"), assistant("yes")], rejected: [user("hi"), assistant("no")] }],
  [
    "OpenAI's",
    {
      input: { messages: [user("hi")] },
      preferred_output: [assistant("yes")],
      non_preferred_output: [assistant("no")],
    },
  ],
])("in %s layout the loss is on the completions alone, and the prompt runs once", async (_, row) => {
  const { train, passes, trainedText, steps } = harness(tiny);
  const [step] = steps(await train(fileOf([row]), { method: "orpo" }));
  const { queries, gradients } = passes[0]!;
  expect(queries.map(trainedText)).toEqual(["yes<|im_end|>", "no<|im_end|>"]);
  expect(gradients.map((gradient) => Math.sign(sum(gradient)))).toEqual([-1, 1]);
  expect(step!.tokens).toBe(queries[0]!.positions[0]! + "yesno".length);
});

test("a pair whose sides are the same, or differ only past the length limit, is counted and left out", async () => {
  const long = "x".repeat(100);
  const rows = [
    ...numbered(1),
    { prompt: "same", chosen: "yes", rejected: "yes" },
    { prompt: "long", chosen: `${long} yes`, rejected: `${long} no` },
  ];
  const { skipped } = await harness(tiny).train(fileOf(rows), { method: "dpo", maxLength: 60 });
  expect(skipped).toEqual({ equal_sides: 1, too_long: 1 });
});

test("a row that is no pair is refused by its line", async () => {
  const path = fileOf([...numbered(1), { messages: [user("hi"), assistant("yes")] }]);
  await expect(harness(tiny).train(path, { method: "dpo" })).rejects.toThrow(/line 2.*--method sft/);
});

test("a pair that fails the audit is refused by its line", async () => {
  const call = { type: "function", function: { name: "look", arguments: "{}" } };
  const row = { prompt: [user("hi")], chosen: [{ ...assistant(""), tool_calls: [call] }], rejected: [assistant("no")] };
  await expect(harness(tiny).train(fileOf([row]), { method: "orpo" })).rejects.toThrow(/fails a check.*line 1/s);
});

test("no question is both trained on and scored, though its pairs have different prompts", async () => {
  const { train, passes, model } = harness(tiny);
  const scored: Uint32Array[] = [];
  model.learner.score = (queries, options) => {
    scored.push(...queries.map(({ tokens }) => tokens));
    return tiny.learner.score(queries, options);
  };
  const rows = numbered(90).map((row, at) => ({ ...row, prompt: `q${at % 30}q ${at}`, question: `q${at % 30}` }));
  const result = await train(fileOf(rows), { method: "orpo", batchSize: 90, testLimit: 90 });
  const questionsIn = (all: Uint32Array[]) => new Set(all.flatMap((tokens) => /q\d+q/.exec(decode(tokens)) ?? []));
  const trained = questionsIn(passes.flatMap(({ queries }) => queries.map(({ tokens }) => tokens)));
  const tested = questionsIn(scored);
  expect([...tested].filter((question) => trained.has(question))).toEqual([]);
  expect(trained.size + tested.size).toBe(30);
  expect(result).toMatchObject({ clusters: tested.size, tasks: 3 * tested.size });
});

test("pairs share a cluster through a prompt, a question or an earlier turn, in any order, and by nothing else", () => {
  const shots = [user("example"), assistant("answer")];
  const rows: [cluster: number, prompt: Message[], question?: string][] = [
    [0, [user("a")], "first"],
    [0, [user("a")], "second"],
    [0, [user("b")], "second"],
    [0, [{ role: "system", content: "Be brief." }, user("b")]],
    [0, [user("b"), assistant("yes"), user("and?")]],
    [1, [...shots, user("c")]],
    [2, [...shots, user("d")]],
  ];
  const namesIn = (order: typeof rows) => clustersOf(order.map(([, prompt, question]) => kinshipOf(prompt, question)));
  const names = [...new Set(namesIn(rows))];
  const property = fc.property(fc.shuffledSubarray(rows, { minLength: rows.length }), (order) => {
    expect(namesIn(order)).toEqual(order.map(([cluster]) => names[cluster]));
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});

describe("from rollouts", () => {
  const firstWins = letters({ prompt: ({ id }) => `secret ${id}`, rewards: { first: ({ rollout }) => rollout === 0 } });

  test("a run's pairs keep their sampled ids, and its held-out tasks are never trained on", async () => {
    const { train, passes, store, model } = harness(tiny);
    const { run } = await evaluate(firstWins, { home: store, model, rollouts: 2, limit: 14 });
    const { skipped } = await train(run, { method: "dpo", env: firstWins, batchSize: 14 });
    const recorded = [...tracesByTask(store, run)].flat().filter(({ info }) => Number(info.task) < 12);
    const ids = recorded.map((trace) => tokensOf(pathTo(trace, trace.nodes.length - 1)).join());
    const given = passes.flatMap(({ queries }) => queries.map(({ tokens }) => tokens.join()));
    expect(given.toSorted()).toEqual(ids.toSorted());
    expect(skipped).toEqual({ held_out_task: 2 });
  });

  test("a run is redacted before it is trained on", async () => {
    const { train, passes, store, model } = harness(tiny);
    const { run } = await evaluate(firstWins, { home: store, model, rollouts: 2, limit: 2 });
    await train(run, { method: "orpo", redact: (text) => text.replace("secret", "hidden") });
    const prompts = passes[0]!.queries.map(({ tokens }) => /user\n(\w+)/.exec(decode(tokens))![1]);
    expect(prompts).toEqual(["hidden", "hidden", "hidden", "hidden"]);
  });

  test("another model's replies are rendered from their text", async () => {
    const { train, passes, store, trainedText } = harness(tiny);
    const model = await scriptedModel(["abc", "123"]);
    const { run } = await evaluate(letters(), { home: store, model, rollouts: 2, limit: 1, concurrency: 1 });
    await train(run, { method: "orpo" });
    expect(passes[0]!.queries.map(trainedText)).toEqual(["abc<|im_end|>", "123<|im_end|>"]);
  });

  test("DPO on an environment raises its held-out reward", async () => {
    const env = letters({
      cluster: undefined,
      rewards: { letters: ({ answer }) => answer.replace(/[^a-z]/g, "").length },
    });
    const result = await harness(tiny).train(env, {
      method: "dpo",
      steps: 6,
      batchSize: 4,
      groupSize: 8,
      testLimit: 12,
    });
    expect(result.difference).toBeGreaterThan(0);
  });
});
