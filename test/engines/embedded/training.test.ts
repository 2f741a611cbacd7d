import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { encodeSafetensors } from "../../../src/engines/embedded/safetensors.ts";
import type { Tensor } from "../../../src/engines/embedded/tensor.ts";
import { buildPrefixTree } from "../../../src/engines/embedded/training/prefix-tree.ts";
import type { Learner, Query } from "../../../src/engines/learner.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { randomTensor } from "../../support/tiny-model.ts";
import { ADAM, allLogprobs, likelier, queryFrom, SHAPE, saved, trainFor, versionAt } from "../learner-contract.ts";
import {
  adapterWeights,
  openForTest,
  randomIds,
  relativeError,
  sharedTinyEngine,
  takeGradient,
  writeFolder,
} from "./helpers.ts";

const engine = sharedTinyEngine({ architecture: "qwen3" }, { baseModel: "acme/tiny" });
const prompt = randomIds(1, 300);
const group = [2, 3, 4].map((key) => queryFrom([...prompt, ...randomIds(key, 40 * key)], 300, { temperature: 0.8 }));

function adapterWith(weights: Map<string, Tensor>, config: object = {}) {
  const files = {
    "adapter_config.json": JSON.stringify({ r: SHAPE.rank, lora_alpha: SHAPE.alpha, ...config }),
    "adapter_model.safetensors": Buffer.concat(encodeSafetensors(weights)),
  };
  return versionAt(writeFolder(scratchFolder(), files));
}

async function randomWeights() {
  const fresh = adapterWeights((await saved(await engine.learner.open(SHAPE))).folder);
  return new Map([...fresh].map(([name, { dims }], key) => [name, randomTensor([...dims], key, 0.1)]));
}

async function gradientOf(learner: Learner, weights: Map<string, Tensor>, batches: Query[][]) {
  const draft = await learner.open(adapterWith(weights));
  for (const queries of batches) await draft.accumulate(queries, likelier);
  return takeGradient(draft, join(scratchFolder(), "gradient"));
}

function worstError(actual: Map<string, Tensor>, expected: Map<string, Tensor>) {
  return Math.max(...[...expected].map(([name, { data }]) => relativeError(actual.get(name)!.data, data)));
}

test("the prefix tree has each distinct prefix once, and leads back from a readout to its context", () => {
  const sequences = fc.array(fc.array(fc.nat(2), { minLength: 2, maxLength: 8 }), { maxLength: 8 });
  const property = fc.property(sequences, (sequences) => {
    const { tokens, parents, positions, readouts } = buildPrefixTree(sequences.map((ids) => queryFrom(ids, 1)));
    const pathTo = (node: number): number[] => (node < 0 ? [] : [...pathTo(parents[node]!), tokens[node]!]);
    const contexts = sequences.map((ids) => ids.slice(1).map((_, i) => ids.slice(0, i + 1)));
    expect(readouts.map((nodes) => nodes.map(pathTo))).toEqual(contexts);
    expect(tokens).toHaveLength(new Set(contexts.flat().map(String)).size);
    expect(positions).toEqual(tokens.map((_, node) => pathTo(node).length - 1));
  });
  fc.assert(property, { seed: 1 });
});

describe("the gradient", () => {
  test("matches a finite difference along itself", async () => {
    const weights = await randomWeights();
    const gradient = await gradientOf(engine.learner, weights, [group]);
    const norm = Math.hypot(...[...gradient.values()].flatMap(({ data }) => [...data]));
    async function lossAt(distance: number) {
      const moved = [...weights].map(([name, { data, dims }]): [string, Tensor] => [
        name,
        { dims, data: data.map((weight, i) => weight + (distance * gradient.get(name)!.data[i]!) / norm) },
      ]);
      const scores = await engine.learner.score(group, { version: adapterWith(new Map(moved)) });
      return allLogprobs(scores).reduce((loss, logprob) => loss - logprob, 0);
    }
    expect(((await lossAt(0.002)) - (await lossAt(-0.002))) / 0.004 / norm).toBeCloseTo(1, 2);
  });

  test("of a tree is the sum of its sequences' gradients", async () => {
    const weights = await randomWeights();
    const apart = await gradientOf(
      engine.learner,
      weights,
      group.map((query) => [query]),
    );
    expect(worstError(await gradientOf(engine.learner, weights, [group]), apart)).toBeLessThan(1e-4);
  });

  test("is the same when one layer's activations are saved and the other's computed again", async () => {
    const weights = await randomWeights();
    const { learner } = await openForTest(engine.folder, { activationBytes: 5_000_000 });
    expect(await gradientOf(learner, weights, [group])).toEqual(await gradientOf(engine.learner, weights, [group]));
  });

  test("is the same while another draft trains and a batch is scored", async () => {
    const weights = await randomWeights();
    const [crowded] = await Promise.all([
      gradientOf(engine.learner, weights, [group]),
      gradientOf(engine.learner, weights, [group.slice(1)]),
      engine.learner.score(group),
    ]);
    expect(crowded).toEqual(await gradientOf(engine.learner, weights, [group]));
  });
});

describe("an adapter's folder", () => {
  const queries = [queryFrom([1, 2, 3, 4], 1)];

  test("resumes to exactly the weights of an unbroken run", async () => {
    const draft = await engine.learner.open(SHAPE);
    await trainFor(3, draft, queries);
    const resumed = await engine.learner.open(await saved(draft));
    for (const each of [draft, resumed]) await trainFor(1, each, queries);
    expect(adapterWeights((await saved(resumed)).folder)).toEqual(adapterWeights((await saved(draft)).folder));
  });

  test("names its base model and its targets, and the model's folder stays as it was", async () => {
    const { folder } = await saved(await engine.learner.open({ ...SHAPE, targets: ["up_proj", "v_proj"] }));
    expect(JSON.parse(readFileSync(join(folder, "adapter_config.json"), "utf8"))).toMatchObject({
      base_model_name_or_path: "acme/tiny",
      target_modules: ["v_proj", "up_proj"],
    });
    expect(adapterWeights(folder).size).toBe(8);
    expect(readdirSync(engine.folder).sort()).toEqual(["config.json", "model.safetensors"]);
  });

  test("is never overwritten, and a failed save leaves nothing behind", async () => {
    const parent = scratchFolder();
    const draft = await engine.learner.open(SHAPE);
    await draft.save(join(parent, "1"));
    const before = adapterWeights(join(parent, "1"));
    await trainFor(1, draft, queries);
    await expect(draft.save(join(parent, "1"))).rejects.toThrow(/Cannot save the adapter/);
    await expect(draft.save(join(parent, "1", "adapter_config.json", "2"))).rejects.toThrow(/Cannot save the adapter/);
    expect(adapterWeights(join(parent, "1"))).toEqual(before);
    expect(readdirSync(parent)).toEqual(["1"]);
  });

  test.each([
    [{ use_dora: true }, /DoRA \(use_dora\)/],
    [{ peft_type: "IA3" }, /IA3/],
    [{ modules_to_save: ["lm_head"] }, /modules_to_save/],
    [{ alpha_pattern: { q_proj: 2 } }, /alpha_pattern/],
    [{ init_lora_weights: "pissa" }, /pissa/],
    [{ r: 8 }, /q_proj.lora_A.weight has the shape \[4,32\] instead of \[8,32\]/],
  ])("with %j is refused by name", async (config, message) => {
    const opening = engine.learner.open(adapterWith(await randomWeights(), config));
    await expect(opening).rejects.toMatchObject({ name: "UsageError", message: expect.stringMatching(message) });
  });

  test("with a weight that would go unused is refused", async () => {
    const weights = (await randomWeights()).set("base_model.model.lm_head.lora_A.weight", randomTensor([4, 32], 1, 1));
    await expect(engine.learner.score(queries, { version: adapterWith(weights) })).rejects.toThrow(/lm_head/);
  });
});

test("bad ids, lengths, shapes and settings are refused with their cause", async () => {
  const { learner } = engine;
  await expect(learner.score([queryFrom([1, 512], 1)])).rejects.toThrow(/Sequence 1 of 1 has the id 512/);
  await expect(learner.score([queryFrom(randomIds(1, 2100), 1)])).rejects.toThrow(/context is 2048/);
  const noPositions = { tokens: Uint32Array.of(1), positions: Uint32Array.of(), targets: Uint32Array.of(2) };
  await expect(learner.score([noPositions, queryFrom([1, 2], 1)])).rejects.toThrow(/1 targets for 0 positions/);
  await expect(learner.open({ ...SHAPE, targets: ["lm_head"] })).rejects.toThrow(/targets must be some of q_proj/);
  await expect((await learner.open(SHAPE)).step({ ...ADAM, learningRate: Number.NaN })).rejects.toThrow(/learningRate/);
});
