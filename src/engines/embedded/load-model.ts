import { createRequire } from "node:module";
import { messageOf, UsageError } from "../../trace/errors.ts";
import { readCheckpoint } from "./checkpoint.ts";
import type { ExitGate } from "./exit-gate.ts";
import { CudaRuntime } from "./gpu/cuda-runtime.ts";
import { withLock } from "./gpu/device-lock.ts";
import { WebGpuLayers } from "./gpu/webgpu-layers.ts";
import { WebGpuRuntime } from "./gpu/webgpu-runtime.ts";
import { Graph } from "./graph/graph.ts";
import { Runtime } from "./graph/runtime.ts";
import { native, Sessions } from "./graph/sessions.ts";
import { Model } from "./model.ts";
import type { Setup } from "./protocol.ts";
import { HostLayers } from "./sampling/host-layers.ts";
import type { CachedLayers } from "./sampling/step.ts";
import { zeros } from "./tensor.ts";

export interface LoadedModel {
  model: Model;
  layers: CachedLayers;
}

export async function loadModel(setup: Setup, gate: ExitGate): Promise<LoadedModel> {
  const { device, folder, architecture, threads, cacheTokens } = setup;
  const host = new Runtime(new Sessions("cpu", threads, gate));
  if (device === "cpu") {
    const model = new Model(architecture, readCheckpoint(folder, architecture), host);
    return { model, layers: new HostLayers(model, host, cacheTokens) };
  }
  const sessions = new Sessions(device, 1, device === "webgpu" ? withLock(gate, setup.webGpuLock) : gate);
  await tryOut(sessions);
  const checkpoint = readCheckpoint(folder, architecture);
  if (device === "cuda") {
    const model = new Model(architecture, checkpoint, new CudaRuntime(sessions, checkpoint));
    // The cache cannot stay on this device, and attending to it on the host costs less than sending it at each step.
    return { model, layers: new HostLayers(model, host, cacheTokens) };
  }
  const runtime = new WebGpuRuntime(sessions, architecture.layers);
  await runtime.load(checkpoint).catch(async (error) => {
    await runtime.release();
    throw new UsageError(`The WebGPU device did not take the model's weights: ${messageOf(error)}`, { cause: error });
  });
  const model = new Model(architecture, checkpoint, runtime);
  return { model, layers: new WebGpuLayers(model, runtime, cacheTokens) };
}

/** Before any weights are read. */
async function tryOut(sessions: Sessions): Promise<void> {
  const graph = new Graph();
  const square = graph.product(graph.input("x"), "x", "right");
  try {
    await (await sessions.open(graph.extract([square]))).run({ x: native(zeros(1, 1)) });
  } catch (error) {
    // ONNX Runtime's messages start with a place in its source.
    const reason = messageOf(error)
      .replace(/^.* was false\. /s, "")
      .trim();
    const advice = sessions.device === "cuda" ? cudaAdvice() : WEBGPU_ADVICE;
    throw new UsageError(`The device ${sessions.device} is not available: ${reason}\n${advice}`, { cause: error });
  }
}

const WEBGPU_ADVICE =
  "It needs a GPU with a Metal, Direct3D 12 or Vulkan driver. On Linux it also needs x64 and the Vulkan loader (libvulkan1).";

function cudaAdvice(): string {
  const installer = createRequire(import.meta.url).resolve("onnxruntime-node/script/install.js");
  return (
    "It needs Linux on x64, an NVIDIA GPU, CUDA 13, cuDNN 9, and ONNX Runtime's CUDA libraries, which this downloads:\n" +
    `  ONNXRUNTIME_NODE_INSTALL=cuda12 node ${JSON.stringify(installer)}`
  );
}
