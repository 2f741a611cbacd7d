// What gpu.test.ts runs in another process. Takes a job's name and a model's folder, and prints JSON.
import { join } from "node:path";
import { architectureOf } from "../../src/engines/embedded/architecture.ts";
import { readCheckpoint } from "../../src/engines/embedded/checkpoint.ts";
import type { Device } from "../../src/engines/embedded/devices.ts";
import { openEmbedded } from "../../src/engines/embedded/embedded.ts";
import { ExitGate } from "../../src/engines/embedded/exit-gate.ts";
import { CudaRuntime } from "../../src/engines/embedded/gpu/cuda-runtime.ts";
import { WebGpuLayers } from "../../src/engines/embedded/gpu/webgpu-layers.ts";
import { WebGpuRuntime } from "../../src/engines/embedded/gpu/webgpu-runtime.ts";
import { Runtime } from "../../src/engines/embedded/graph/runtime.ts";
import { type Native, Sessions } from "../../src/engines/embedded/graph/sessions.ts";
import { readJsonFile } from "../../src/engines/embedded/json-file.ts";
import { freshLora } from "../../src/engines/embedded/lora.ts";
import { Model } from "../../src/engines/embedded/model.ts";
import { uniform } from "../../src/engines/embedded/random.ts";
import { readSafetensors } from "../../src/engines/embedded/safetensors.ts";
import { planStep } from "../../src/engines/embedded/sampling/step.ts";
import { AdamW } from "../../src/engines/embedded/training/adamw.ts";
import { Pass } from "../../src/engines/embedded/training/pass.ts";
import { buildPrefixTree } from "../../src/engines/embedded/training/prefix-tree.ts";
import { Workspace } from "../../src/engines/embedded/training/workspace.ts";
import type { SampleRequest, Sampler } from "../../src/engines/sampler.ts";

process.env.ORT_DISABLE_TELEMETRY = "1";
const [job, folder] = process.argv.slice(2) as [string, string];
const architecture = architectureOf(readJsonFile(join(folder, "config.json")));

const SHAPE = { rank: 4, alpha: 8, seed: 1 };
// A large epsilon keeps a step proportional to the gradient, so that rounding errors in small ones stay small.
const ADAM = { learningRate: 0.02, beta1: 0, beta2: 0.9, epsilon: 1, weightDecay: 0, maxGradNorm: 0 };
const ids = (key: number, length: number) => Array.from({ length }, (_, i) => Math.floor(512 * uniform(key, i)));
const slopes = (logprobs: Float32Array[]) => logprobs.map((row) => row.map((_, i) => (i % 3) - 1.5));

/** Three branches of one prefix, each at its own temperature. */
const tree = (prefix: number) =>
  [1, 0.7, 2].map((temperature, branch) => ({
    tokens: Uint32Array.from([...ids(0, prefix), ...ids(branch + 1, 3)]),
    positions: Uint32Array.of(prefix, prefix + 1, prefix + 2),
    targets: Uint32Array.from(ids(branch + 7, 6)),
    temperature,
  }));

async function sample(sampler: Sampler, prompt: number[], version?: SampleRequest["version"]) {
  const request = { maxTokens: 5, temperature: 1, topK: 0, topP: 1, minP: 0, stopTokens: [], seed: 1, version };
  const reply = { tokens: [] as number[], logprobs: [] as number[], cached: 0 };
  for await (const event of sampler.sample({ ...request, prompt: Uint32Array.from(prompt) })) {
    if (event.type === "end") reply.cached = event.cachedTokens!;
    else for (const name of ["tokens", "logprobs"] as const) reply[name].push(...event[name]);
  }
  return reply;
}

async function exercise(device: Device) {
  const { sampler, learner } = await openEmbedded(folder, { device, threads: 1 });
  const queries = tree(140);
  const scores = await learner.score(queries, { topK: 3 });
  // The second step's gradient reaches both halves of the adapter, and is wrong if the device kept the first weights.
  const draft = await learner.open(SHAPE);
  for (let step = 0; step < 2; step++) {
    await draft.accumulate(queries, slopes);
    await draft.step(ADAM);
  }
  const version = { adapter: device, number: 1, folder: join(folder, device) };
  await draft.save(version.folder);
  const moments = readSafetensors(join(version.folder, "optimizer.safetensors"), (name) => name.endsWith(".exp_avg"));

  // The cache grows while it holds the first prompt, and the last request reads that again.
  const replies = [await sample(sampler, ids(0, 254), version)];
  replies.push(...(await Promise.all([1, 2, 3].map((key) => sample(sampler, ids(key, 9 * key), version)))));
  replies.push(await sample(sampler, ids(0, 20)), await sample(sampler, ids(0, 260), version));
  await sampler.close();
  return {
    scores: scores.flatMap(({ logprobs }) => [...logprobs]),
    "top ids": scores.flatMap(({ top }) => [...top!.ids]),
    "top logprobs": scores.flatMap(({ top }) => [...top!.logprobs]),
    ...Object.fromEntries([...moments].map(([name, { data }]) => [`gradient of ${name}`, [...data]])),
    "sampled ids": replies.flatMap(({ tokens }) => tokens),
    "sampled logprobs": replies.flatMap(({ logprobs }) => logprobs),
    "cached ids": [replies.at(-1)!.cached],
  };
}

/** Reports each tensor that a run takes from the host's memory or leaves there. */
function watched(device: Device, watch: { sent(tensor: Native): void; received?(tensor: Native): void }) {
  const sessions = new Sessions(device, 1, new ExitGate());
  const open = sessions.open.bind(sessions);
  const onHost = (tensors: Record<string, Native>) => Object.values(tensors).filter((one) => one.location === "cpu");
  sessions.open = async (...args) => {
    const { inputNames, run } = await open(...args);
    return {
      inputNames,
      async run(inputs, into) {
        for (const tensor of onHost(inputs)) watch.sent(tensor);
        const outputs = await run(inputs, into);
        for (const tensor of onHost(outputs)) watch.received?.(tensor);
        return outputs;
      },
    };
  };
  return sessions;
}

async function gradientsOn(model: Model) {
  const lora = freshLora(architecture, SHAPE);
  for (const { data } of lora.tensors.values()) data.set(data.map((_, i) => uniform(3, i) - 0.5));
  const optimizer = new AdamW(lora.tensors);
  const queries = tree(1).slice(0, 2);
  const pass = new Pass(model, lora, { queries, tree: buildPrefixTree(queries) }, new Workspace(2 ** 20));
  const logprobs = (await pass.forward({ training: true })).map((scores) => scores.logprobs);
  await pass.backward(slopes(logprobs), optimizer);
  const gradients = [...lora.tensors.keys()].map((name) => [name, [...optimizer.gradientOf(name)]]);
  return { scores: logprobs.flatMap((row) => [...row]), ...Object.fromEntries(gradients) };
}

const JOBS: Record<string, () => Promise<unknown>> = {
  compare: async () => ({ cpu: await exercise("cpu"), webgpu: await exercise("webgpu") }),

  async together() {
    const engines = await Promise.all([1, 2].map(() => openEmbedded(folder, { device: "webgpu" })));
    const replies = await Promise.all(engines.map(({ sampler }) => sample(sampler, ids(0, 8))));
    // The other is still open when the process ends.
    await engines[0]!.sampler.close();
    return replies.map(({ logprobs }) => logprobs);
  },

  async traffic() {
    const bytes = { sent: 0, received: 0 };
    const count = (way: keyof typeof bytes) => (tensor: Native) => {
      bytes[way] += 4 * tensor.size;
    };
    const sessions = watched("webgpu", { sent: count("sent"), received: count("received") });
    const runtime = new WebGpuRuntime(sessions, architecture.layers);
    const checkpoint = readCheckpoint(folder, architecture);
    await runtime.load(checkpoint);
    const model = new Model(architecture, checkpoint, runtime);
    const layers = new WebGpuLayers(model, runtime, 64);
    const lora = freshLora(architecture, SHAPE);
    const rows = ids(0, 41).map((token, slot) => ({ token, position: slot, slot }));
    const parents = Int32Array.from(rows, ({ slot }) => slot - 1);
    await layers.run(lora, planStep(model, parents, rows.slice(0, 40), []));
    Object.assign(bytes, { sent: 0, received: 0 });
    await layers.run(lora, planStep(model, parents, rows.slice(40), [0]));
    await model.close();
    return bytes;
  },

  async holding() {
    let largestInput = 0;
    const sent = ({ size }: Native) => {
      largestInput = Math.max(largestInput, size);
    };
    const [first, second] = [readCheckpoint(folder, architecture), readCheckpoint(folder, architecture)];
    const plain = new Model(architecture, first, new Runtime(new Sessions("cpu", 1, new ExitGate())));
    const holding = new Model(architecture, second, new CudaRuntime(watched("cpu", { sent }), second));
    return { plain: await gradientsOn(plain), holding: await gradientsOn(holding), largestInput };
  },

  async missing() {
    const failure = (device: Device) => openEmbedded(folder, { device }).then(() => "It opened.", String);
    return { webgpu: await failure("webgpu"), cuda: await failure("cuda") };
  },
};

console.log(JSON.stringify(await JOBS[job]!()));
