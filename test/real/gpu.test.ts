// The GPU paths against the CPU's, on Mesa's software Vulkan. The driver is chosen through the environment, which the
// dynamic linker reads only at the start, so each job runs in a process of its own.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { relativeError } from "../engines/embedded/helpers.ts";
import { scratchFolder } from "../support/scratch.ts";
import { type TinyModelOptions, writeTinyModel } from "../support/tiny-model.ts";

const vulkan = fileURLToPath(new URL("../../.cache/vulkan/", import.meta.url));
const LAVAPIPE = {
  LD_LIBRARY_PATH: join(vulkan, "lib"),
  VK_DRIVER_FILES: join(vulkan, "share/vulkan/icd.d/lvp_icd.x86_64.json"),
};

type Results = Record<string, number[]>;

function runJob(job: string, model: TinyModelOptions, env: object = LAVAPIPE) {
  const script = fileURLToPath(new URL("gpu-jobs.ts", import.meta.url));
  const folder = writeTinyModel(scratchFolder(), model);
  const options = { env: { ...process.env, ...env }, encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 26 } as const;
  const loader = new URL("../../scripts/run-typescript.mjs", import.meta.url).href;
  return JSON.parse(execFileSync(process.execPath, ["--import", loader, script, job, folder], options));
}

function expectAlike(actual: Results, expected: Results) {
  expect(Object.keys(actual)).toEqual(Object.keys(expected));
  for (const name of Object.keys(expected)) {
    if (name.endsWith("ids")) expect(actual[name], name).toEqual(expected[name]);
    else expect(relativeError(actual[name]!, expected[name]!), name).toBeLessThan(1e-4);
  }
}

test("WebGPU gives the CPU's logprobs, gradients and samples", () => {
  // With biases, Qwen3 has every operation of the three architectures. Compiling them is nearly all of the time.
  const { cpu, webgpu } = runJob("compare", { architecture: "qwen3", config: { attention_bias: true } });
  expectAlike(webgpu, cpu);
  expect(webgpu.scores, "other kernels ran, and they round differently").not.toEqual(cpu.scores);
  expect(webgpu["cached ids"][0]).toBeGreaterThan(250);
});

test("two engines can use WebGPU at once", () => {
  const [first, second] = runJob("together", {});
  expect(first.length).toBeGreaterThan(0);
  expect(first).toEqual(second);
});

test("a WebGPU step sends no weights and no cache, and brings back only the last layer's output", () => {
  const { sent, received } = runJob("traffic", { hiddenSize: 64 });
  // For one token of four heads: its embedding, three empty rows, two angles, a mask and slots for 41 tokens.
  expect(sent).toBe(4 * (4 * 64 + 2 * 8 + 2 * 41 + 2 * 41 + 2 + 1));
  expect(received).toBe(4 * 64);
});

test("the graphs for CUDA, which hold their weights, give the CPU's results when the CPU runs them", () => {
  const { plain, holding, largestInput } = runJob("holding", { architecture: "qwen2", layers: 3 });
  expectAlike(holding, plain);
  expect(largestInput, "less than the smallest projection").toBeLessThan(16 * 32);
});

test("a device that is not there is an error that says what it needs", () => {
  const { webgpu, cuda } = runJob("missing", {}, { VK_DRIVER_FILES: "none.json", CUDA_VISIBLE_DEVICES: "" });
  expect(webgpu).toMatch(/^UsageError: The device webgpu is not available: Failed to get a WebGPU adapter.*Vulkan/s);
  expect(cuda).toMatch(/^UsageError: The device cuda is not available.*ONNXRUNTIME_NODE_INSTALL=cuda12 node /s);
});
