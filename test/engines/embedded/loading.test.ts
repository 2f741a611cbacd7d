import { once } from "node:events";
import { readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { describe, expect, test } from "vitest";
import { architectureOf, checkArchitecture } from "../../../src/engines/embedded/architecture.ts";
import { readCheckpoint } from "../../../src/engines/embedded/checkpoint.ts";
import { openEmbedded } from "../../../src/engines/embedded/embedded.ts";
import { encodeSafetensors, readSafetensors } from "../../../src/engines/embedded/safetensors.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { writeTinyModel } from "../../support/tiny-model.ts";
import { collect, sampleRequest } from "../sampler-contract.ts";
import { inOwnProcess, openForTest, writeFolder } from "./helpers.ts";

const tinyModel = () => writeTinyModel(scratchFolder());
const configIn = (folder: string) => JSON.parse(readFileSync(join(folder, "config.json"), "utf8"));
const usageError = (message: RegExp) =>
  expect.objectContaining({ name: "UsageError", message: expect.stringMatching(message) });

describe("config.json", () => {
  test.each([
    [{ model_type: "gemma3" }, /"gemma3".*llama, qwen2, qwen3.*--engine/],
    [{ model_type: "qwen2", use_sliding_window: true }, /sliding-window.*--engine/],
    [{ layer_types: ["full_attention", "sliding_attention"] }, /sliding-window/],
    [{ rope_scaling: { type: "yarn", factor: 4 } }, /"yarn" rope scaling/],
    [{ rope_parameters: { rope_type: "dynamic" } }, /"dynamic" rope scaling/],
    [{ quantization_config: { quant_method: "awq" } }, /quantised weights.*bf16/],
    [{ architectures: ["LlamaForSequenceClassification"] }, /does not generate text/],
    [{ num_hidden_layers: 1e9 }, /36864\.0 GB of fp32 weights in [\d.]+ GB of memory.*smaller model/],
    [{ hidden_act: "gelu" }, /"gelu"/],
    [{ hidden_size: "wide" }, /hidden_size/],
  ])("with %j is refused", (change, message) => {
    expect(() => checkArchitecture({ ...configIn(tinyModel()), ...change })).toThrow(usageError(message));
  });

  test("may name a sliding window that is switched off, as Qwen2.5's does", () => {
    const config = { ...configIn(tinyModel()), model_type: "qwen2", sliding_window: 32768, use_sliding_window: false };
    expect(architectureOf({ ...config, rope_scaling: null }).biased).toEqual(["q_proj", "k_proj", "v_proj"]);
  });
});

describe("weights", () => {
  test.each([
    ["BF16", [0x3f80, 0xc040, 0x0001, 0x7f80], [1, -3, 2 ** -133, Number.POSITIVE_INFINITY]],
    ["F16", [0x3c00, 0xc200, 0x0001, 0x7bff], [1, -3, 2 ** -24, 65504]],
  ])("in %s are widened exactly", (dtype, bits, values) => {
    const header = Buffer.from(JSON.stringify({ x: { dtype, shape: [4], data_offsets: [0, 8] } }));
    const pieces = [BigUint64Array.of(BigInt(header.length)).buffer, header, Uint16Array.from(bits).buffer];
    const folder = writeFolder(scratchFolder(), { x: Buffer.concat(pieces.map((piece) => new Uint8Array(piece))) });
    expect([...readSafetensors(join(folder, "x")).get("x")!.data]).toEqual(values);
  });

  test.skipIf(process.platform === "win32")("load from shards that are symlinks out of the folder", () => {
    const whole = tinyModel();
    const tensors = [...readSafetensors(join(whole, "model.safetensors"))];
    const shard = (from: number, to?: number) => Buffer.concat(encodeSafetensors(new Map(tensors.slice(from, to))));
    const blobs = writeFolder(scratchFolder(), { a: shard(0, 5), b: shard(5) });
    const weight_map = Object.fromEntries(tensors.map(([name], index) => [name, index < 5 ? "a" : "b"]));
    const snapshot = writeFolder(scratchFolder(), {
      "model.safetensors.index.json": `\uFEFF${JSON.stringify({ weight_map })}`,
    });
    for (const name of ["a", "b"]) symlinkSync(join(blobs, name), join(snapshot, name));
    const architecture = architectureOf(configIn(whole));
    expect(readCheckpoint(snapshot, architecture)).toEqual(readCheckpoint(whole, architecture));
  });

  test("that are tied may be stored under either name or both, and stay apart if they differ", () => {
    const folder = writeTinyModel(scratchFolder(), { tied: false });
    const architecture = { ...architectureOf(configIn(folder)), tied: true };
    const stored = readSafetensors(join(folder, "model.safetensors"));
    const [embedding, head] = ["model.embed_tokens.weight", "lm_head.weight"];
    function readAsTied(tensors: typeof stored) {
      const files = { "model.safetensors": Buffer.concat(encodeSafetensors(tensors)) };
      return readCheckpoint(writeFolder(scratchFolder(), files), architecture);
    }
    expect(readAsTied(stored)).toMatchObject({ embedding: stored.get(embedding), head: { [head]: stored.get(head) } });
    const twice = new Map(stored).set(embedding, stored.get(head)!);
    const onlyHead = new Map([...stored].filter(([name]) => name !== embedding));
    for (const checkpoint of [twice, onlyHead].map(readAsTied)) {
      expect(checkpoint.embedding).toEqual(stored.get(head));
      expect(checkpoint.head[head]).toBe(checkpoint.embedding);
    }
  });

  test("that are absent, cut short, a pointer or another model's are refused with the cause", () => {
    const folder = tinyModel();
    const architecture = architectureOf(configIn(folder));
    const reading = (contents: string | Uint8Array) => () =>
      readCheckpoint(writeFolder(scratchFolder(), { "model.safetensors": contents }), architecture);
    expect(() => readCheckpoint(scratchFolder(), architecture)).toThrow(usageError(/has no model.safetensors/));
    expect(reading(readFileSync(join(folder, "model.safetensors")).subarray(0, -4))).toThrow(usageError(/cut short/));
    expect(reading("version https://git-lfs.github.com/spec/v1\n")).toThrow(usageError(/git lfs pull/));
    expect(() => readCheckpoint(folder, { ...architecture, tied: false })).toThrow(
      usageError(/lm_head.weight is missing/),
    );
  });
});

describe("the worker", () => {
  const endless = sampleRequest([1, 2], { maxTokens: 2000 });

  test("reports why it could not start", async () => {
    const folder = writeFolder(scratchFolder(), { "config.json": JSON.stringify(configIn(tinyModel())) });
    await expect(openEmbedded(folder)).rejects.toEqual(usageError(/has no model.safetensors/));
  });

  test("is not started from a thread that cannot turn the telemetry off", async () => {
    const source = new URL("../../../src/engines/embedded/embedded.ts", import.meta.url);
    // With no weights to read, an engine that did start would open no session.
    const script = `import { openEmbedded } from "${source}"; await openEmbedded(import.meta.dirname);`;
    const files = { "config.json": JSON.stringify(configIn(tinyModel())), "open.mjs": script };
    const worker = new Worker(join(writeFolder(scratchFolder(), files), "open.mjs"), { env: {} });
    await expect(once(worker, "exit")).rejects.toThrow(/ORT_DISABLE_TELEMETRY=1/);
  });

  test("fails pending requests when it dies, and is started again until the model loads", async () => {
    const started = new Promise<Worker>((resolve) => process.once("worker", resolve));
    const folder = tinyModel();
    const { sampler, learner } = await openForTest(folder);
    void (await started).terminate();
    await expect(collect(sampler, endless)).rejects.toMatchObject({
      kind: "provider",
      message: expect.stringMatching(/worker stopped/),
    });
    rmSync(join(folder, "model.safetensors"));
    await expect(learner.score([])).rejects.toMatchObject({
      status: 503,
      message: expect.stringMatching(/has no model.safetensors/),
    });
    writeTinyModel(folder);
    expect(await learner.score([])).toEqual([]);
  });

  test("fails a reply that is under way when it is closed", async () => {
    const { sampler } = await openForTest(tinyModel());
    const reading = async () => {
      for await (const _ of sampler.sample(endless)) await sampler.close();
    };
    await expect(reading()).rejects.toThrow(/has been closed/);
  });

  test("lets the process end when it is idle, and keeps ONNX Runtime off the main thread", () => {
    const printed = inOwnProcess(
      tinyModel(),
      `
      import { createRequire } from "node:module";
      await learner.score([query]);
      const loaded = Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes("onnxruntime"));
      console.log(JSON.stringify({ loaded, telemetryOff: process.env.ORT_DISABLE_TELEMETRY }));`,
    );
    expect(JSON.parse(printed)).toEqual({ loaded: false, telemetryOff: "1" });
  });
});
