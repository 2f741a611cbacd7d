import { availableParallelism } from "node:os";
import { join, resolve } from "node:path";
import type { Learner } from "../learner.ts";
import type { Sampler } from "../sampler.ts";
import { architectureOf, spareMemory } from "./architecture.ts";
import type { Device } from "./devices.ts";
import { embeddedLearner } from "./embedded-learner.ts";
import { embeddedSampler } from "./embedded-sampler.ts";
import { fitToMemory } from "./fit-to-memory.ts";
import { readJsonFile } from "./json-file.ts";
import { cacheBytesPerToken } from "./sampling/prefix-cache.ts";
import { WorkerClient } from "./worker-client.ts";

export interface EmbeddedOptions {
  /** What saved adapters give as `base_model_name_or_path`, such as a hub id. The default is the folder. */
  baseModel?: string;
  /** The default is the CPU. One that is not available is an error. */
  device?: Device;
  /** The default is one for each core, up to 8. */
  threads?: number;
  /**
   * The most memory for keys and values, which bounds the context.
   * The default is a quarter of what the weights leave, and on WebGPU at most 2 GiB.
   */
  cacheBytes?: number;
  /** The most memory for saved activations. The default is a quarter of what the weights leave, up to 8 GiB. */
  activationBytes?: number;
}

const GIB = 2 ** 30;
const MOST_THREADS = 8;
/** What finished requests may leave in the cache, unless one whole context needs more. */
const IDLE_CACHE_BYTES = GIB;
const MOST_CONTEXTS_CACHED = 64;
/** ONNX Runtime does not say how much memory a GPU has. */
const WEBGPU_CACHE_BYTES = 2 * GIB;

const webGpuLock = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));

/** Loads the safetensors model in `folder` into a worker thread. `sampler.close()` ends the worker. */
export async function openEmbedded(
  folder: string,
  options: EmbeddedOptions = {},
): Promise<{ sampler: Sampler; learner: Learner }> {
  const architecture = architectureOf(readJsonFile(join(folder, "config.json")));
  const memory = spareMemory(architecture);
  const {
    baseModel = resolve(folder),
    device = "cpu",
    threads = Math.min(availableParallelism(), MOST_THREADS),
    cacheBytes = device === "webgpu" ? Math.min(memory / 4, WEBGPU_CACHE_BYTES) : memory / 4,
    activationBytes = Math.min(memory / 4, 8 * GIB),
  } = options;
  const tokensIn = (bytes: number): number => Math.floor(bytes / cacheBytesPerToken(architecture));
  const cacheTokens = Math.min(tokensIn(cacheBytes), MOST_CONTEXTS_CACHED * architecture.contextLength);
  const contextLength = Math.min(architecture.contextLength, cacheTokens);
  const idleCacheTokens = Math.max(tokensIn(IDLE_CACHE_BYTES), contextLength);

  // cuBLAS would round factors to ten bits, and logprobs would then depend on the batch that they were computed in.
  if (device === "cuda") process.env.NVIDIA_TF32_OVERRIDE ??= "0";
  const client = new WorkerClient({
    folder,
    architecture,
    baseModel,
    device,
    webGpuLock,
    threads,
    cacheTokens,
    idleCacheTokens,
    activationBytes,
  });
  try {
    await client.call("ready", undefined);
  } catch (error) {
    await client.close();
    throw error;
  }
  return {
    sampler: embeddedSampler(client, { contextLength, vocabSize: architecture.vocabSize }),
    // Half is what the cache and the saved activations leave.
    learner: fitToMemory(embeddedLearner(client, architecture), architecture, memory / 2),
  };
}
