import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { type EmbeddedOptions, openEmbedded } from "../../../src/engines/embedded/embedded.ts";
import { uniform } from "../../../src/engines/embedded/random.ts";
import { readSafetensors } from "../../../src/engines/embedded/safetensors.ts";
import type { Draft } from "../../../src/engines/learner.ts";
import { type TinyModelOptions, writeTinyModel } from "../../support/tiny-model.ts";
import { ADAM } from "../learner-contract.ts";

/** An engine that is closed when the running test ends. */
export async function openForTest(folder: string, options: EmbeddedOptions = {}) {
  const engine = await openEmbedded(folder, { threads: 1, ...options });
  onTestFinished(() => engine.sampler.close());
  return engine;
}

/** One engine for all of a file's tests. */
export function sharedTinyEngine(model: TinyModelOptions, options: EmbeddedOptions) {
  const folder = mkdtempSync(join(tmpdir(), "turnloom-"));
  const engine = { folder } as Awaited<ReturnType<typeof openEmbedded>> & { folder: string };
  beforeAll(async () => {
    Object.assign(engine, await openEmbedded(writeTinyModel(folder, model), { threads: 1, ...options }));
  });
  afterAll(async () => {
    await engine.sampler.close();
    rmSync(folder, { recursive: true });
  });
  return engine;
}

/** Runs a script that has a `learner` and a `query`, and returns what it prints. A bad exit throws. */
export function inOwnProcess(folder: string, script: string) {
  const start = `
    import { openEmbedded } from "${new URL("../../../src/engines/embedded/embedded.ts", import.meta.url)}";
    const { learner } = await openEmbedded(${JSON.stringify(folder)}, { threads: 1 });
    const query = { tokens: new Uint32Array(500), positions: Uint32Array.of(499) };`;
  const loader = new URL("../../../scripts/run-typescript.mjs", import.meta.url).href;
  const options = { encoding: "utf8", timeout: 50_000, env: { ...process.env, ORT_DISABLE_TELEMETRY: "" } } as const;
  return execFileSync(process.execPath, ["--import", loader, "--input-type=module", "-e", start + script], options);
}

export const randomIds = (key: number, length: number) =>
  Array.from({ length }, (_, i) => Math.floor(512 * uniform(key, i)));

export const adapterWeights = (folder: string) => readSafetensors(join(folder, "adapter_model.safetensors"));

/** With no momentum and no clipping, the first moment that a step saves is the gradient itself. */
export async function takeGradient(draft: Draft, folder: string) {
  await draft.step({ ...ADAM, learningRate: 0, beta1: 0, maxGradNorm: 0 });
  await draft.save(folder);
  const moments = readSafetensors(join(folder, "optimizer.safetensors"), (name) => name.endsWith(".exp_avg"));
  return new Map([...moments].map(([name, tensor]) => [name.replace(/\.exp_avg$/, ""), tensor]));
}

/** |actual − expected| / |expected|, in the Euclidean norm. */
export function relativeError(actual: ArrayLike<number>, expected: ArrayLike<number>) {
  if (actual.length !== expected.length) return Number.POSITIVE_INFINITY;
  let [error, size] = [0, 0];
  for (let i = 0; i < expected.length; i++) {
    error += (actual[i]! - expected[i]!) ** 2;
    size += expected[i]! ** 2;
  }
  return Math.sqrt(error / size);
}

export function writeFolder(folder: string, files: Record<string, string | Uint8Array>) {
  mkdirSync(folder, { recursive: true });
  for (const [name, contents] of Object.entries(files)) writeFileSync(join(folder, name), contents);
  return folder;
}
