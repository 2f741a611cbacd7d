import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { PROJECTIONS } from "../../src/engines/embedded/architectures/family.ts";
import { openEmbedded } from "../../src/engines/embedded/embedded.ts";
import { uniform } from "../../src/engines/embedded/random.ts";
import { readSafetensors } from "../../src/engines/embedded/safetensors.ts";
import { modelFolder } from "../../src/engines/hub.ts";
import type { Query } from "../../src/engines/learner.ts";
import { adapterWeights, randomIds, relativeError, takeGradient } from "../engines/embedded/helpers.ts";
import { ADAM, allLogprobs, queryFrom, versionAt } from "../engines/learner-contract.ts";
import { askOracle } from "../support/python.ts";
import { type TinyModelOptions, writeTinyModel } from "../support/tiny-model.ts";

const TOLERANCE = 1e-3;
const root = mkdtempSync(join(tmpdir(), "turnloom-"));
const adam = { ...ADAM, weightDecay: 0.5, epsilon: 1e-6 };
const everyProjection = { r: 4, lora_alpha: 8, target_modules: PROJECTIONS };
const llama3Rope = {
  rope_type: "llama3",
  factor: 8,
  low_freq_factor: 1,
  high_freq_factor: 4,
  original_max_position_embeddings: 128,
};

interface Setting {
  /** Absent for the real checkpoint. */
  tiny?: TinyModelOptions;
  /** transformers saves it again, in shards of this type and with its own spelling of the config. */
  dtype?: string;
  lora: object;
  activationBytes?: number;
}

const SETTINGS: Record<string, Setting> = {
  "Llama with biases and Llama 3 rope": {
    tiny: { config: { attention_bias: true, mlp_bias: true, rope_scaling: llama3Rope } },
    lora: everyProjection,
  },
  "Llama 3 rope in bf16 shards, with rank-stabilised LoRA on two projections": {
    tiny: { tied: false, config: { rope_theta: 5000, rope_scaling: llama3Rope } },
    dtype: "bfloat16",
    lora: { r: 3, lora_alpha: 5, use_rslora: true, target_modules: ["q_proj", "down_proj"] },
  },
  "Qwen2 in fp16 shards": { tiny: { architecture: "qwen2" }, dtype: "float16", lora: everyProjection },
  "Qwen3, untied, with no memory to save activations in": {
    tiny: { architecture: "qwen3", tied: false },
    activationBytes: 0,
    lora: everyProjection,
  },
  "Qwen3 with LoRA on one layer": {
    tiny: { architecture: "qwen3", layers: 3 },
    lora: { ...everyProjection, layers_to_transform: [1] },
  },
  "SmolLM2-135M-Instruct": { lora: { ...everyProjection, r: 16, lora_alpha: 32 } },
};

const gradientsFor = (lengths: number[]) =>
  lengths.map((length, key) => Float32Array.from({ length }, (_, i) => uniform(key, i) - 0.7));

/** A tree with two roots and two levels of branching, with one or three targets, at two temperatures. */
function treeOfQueries(scale: number): Query[] {
  const prompt = randomIds(1, 9 * scale);
  const turn = [...prompt, ...randomIds(2, 3 * scale)];
  return [
    queryFrom([...turn, ...randomIds(3, 2 * scale)], prompt.length, { temperature: 0.7 }),
    queryFrom(randomIds(4, 4 * scale), 1),
    queryFrom([...prompt, ...randomIds(5, 4)], prompt.length, { targets: Uint32Array.from(randomIds(6, 12)) }),
    queryFrom([...turn, ...randomIds(7, 5 * scale)], turn.length),
  ];
}

function forOracle(queries: Query[]) {
  const targets = queries.map(({ tokens, positions, targets }) => [...(targets ?? positions.map((at) => tokens[at]!))]);
  const gradients = gradientsFor(targets.map(({ length }) => length));
  return queries.map(({ tokens, positions, temperature = 1 }, i) => ({
    tokens: [...tokens],
    positions: [...positions],
    temperature,
    targets: targets[i],
    gradient: [...gradients[i]!],
  }));
}

async function prepare([name, { tiny, dtype, lora, activationBytes }]: [string, Setting], index: number) {
  const folder = join(root, String(index));
  const source = tiny
    ? writeTinyModel(join(folder, "source"), tiny)
    : await modelFolder("HuggingFaceTB/SmolLM2-135M-Instruct");
  // The tiny models' tree is long enough to span several segments and attention blocks.
  const queries = treeOfQueries(tiny ? 40 : 4);
  const model = dtype ? join(folder, "resaved") : source;
  const resave = dtype && { from: source, dtype };
  return {
    name,
    folder,
    model,
    resave,
    lora,
    activationBytes,
    queries,
    adam,
    spread: tiny ? 0.1 : 0.02,
    steps: tiny ? 3 : 1,
  };
}

async function runOurs({ folder, model, activationBytes, queries, steps }: Awaited<ReturnType<typeof prepare>>) {
  const { sampler, learner } = await openEmbedded(model, { threads: 1, activationBytes });
  const start = versionAt(join(folder, "start"));
  const loss = (logprobs: Float32Array[]) => gradientsFor(logprobs.map(({ length }) => length));
  const [probe, draft] = [await learner.open(start), await learner.open(start)];
  await probe.accumulate(queries, loss);
  const norms: number[] = [];
  for (let step = 0; step < steps; step++) {
    await draft.accumulate(queries, loss);
    norms.push((await draft.step(adam)).gradNorm);
  }
  await draft.save(join(folder, "ours"));
  const results = {
    norms,
    base: await learner.score(queries),
    adapted: await learner.score(queries, { version: start, topK: 3 }),
    trained: await learner.score(queries, { version: versionAt(join(folder, "ours")) }),
    gradient: await takeGradient(probe, join(folder, "probe")),
  };
  await sampler.close();
  return results;
}

let cases: Awaited<ReturnType<typeof prepare>>[];
const ours: Awaited<ReturnType<typeof runOurs>>[] = [];
let theirs: { base: number[][]; adapted: number[][]; top: { ids: number[]; logprobs: number[] }; norms: number[] }[];
let theirsUnderOurAdapter: number[][][];

beforeAll(async () => {
  cases = await Promise.all(Object.entries(SETTINGS).map(prepare));
  const asked = cases.map((each) => ({
    ...each,
    queries: forOracle(each.queries),
    adapter: join(each.folder, "ours"),
  }));
  theirs = askOracle("embedded.py", { job: "train", cases: asked });
  for (const each of cases) ours.push(await runOurs(each));
  theirsUnderOurAdapter = askOracle("embedded.py", { job: "score", cases: asked });
});
afterAll(() => rmSync(root, { recursive: true }));

function expectEachClose(actual: number[], expected: number[]) {
  expect(actual).toHaveLength(expected.length);
  expect(Math.max(...actual.map((value, i) => Math.abs(value / expected[i]! - 1)))).toBeLessThan(TOLERANCE);
}

describe.each(Object.keys(SETTINGS).map((name, index) => [name, index] as const))("%s", (_, index) => {
  test("logprobs agree with transformers", () => {
    expectEachClose(allLogprobs(ours[index]!.base), theirs[index]!.base.flat());
  });

  test("under a random adapter that PEFT wrote, logprobs and the top ids agree", () => {
    expectEachClose(allLogprobs(ours[index]!.adapted), theirs[index]!.adapted.flat());
    const { ids, logprobs } = ours[index]!.adapted[0]!.top!;
    expect([...ids]).toEqual(theirs[index]!.top.ids);
    expectEachClose([...logprobs], theirs[index]!.top.logprobs);
  });

  test("each LoRA tensor's gradient agrees with autograd", () => {
    const expected = readSafetensors(join(cases[index]!.folder, "gradient.safetensors"));
    const { gradient } = ours[index]!;
    expect([...gradient.keys()].sort()).toEqual([...expected.keys()].sort());
    for (const [name, { data }] of expected)
      expect(relativeError(gradient.get(name)!.data, data), name).toBeLessThan(TOLERANCE);
  });

  test("clipped AdamW moves each tensor as torch does", () => {
    const [start, expected, actual] = ["start", "end", "ours"].map((name) =>
      adapterWeights(join(cases[index]!.folder, name)),
    );
    expectEachClose(ours[index]!.norms, theirs[index]!.norms);
    for (const [name, { data }] of start!) {
      const change = (end: typeof start) => end!.get(name)!.data.map((weight, i) => weight - data[i]!);
      expect(relativeError(change(actual), change(expected)), name).toBeLessThan(TOLERANCE);
    }
  });

  test("PEFT loads the adapter that we saved, and gives the same logprobs", () => {
    expectEachClose(allLogprobs(ours[index]!.trained), theirsUnderOurAdapter[index]!.flat());
  });
});
