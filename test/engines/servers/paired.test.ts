// A sampling server with the embedded engine as its learner, through the loops that make versions.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { openModel } from "../../../src/gateway/model.ts";
import type { TrainableModel } from "../../../src/learn/sequences.ts";
import { loadRenderer } from "../../../src/render/load-renderer.ts";
import { findVersion } from "../../../src/store/adapters.ts";
import { harness, letters } from "../../learn/train/harness.ts";
import { learningServer, QUICK } from "../../support/learning-server.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { writeTinyModel } from "../../support/tiny-model.ts";
import { tinyId, writeTinyTokenizer } from "../../support/tiny-tokenizer.ts";
import { fakeServer } from "./open-fake.ts";

async function paired(engine: "vllm" | "sglang") {
  const folder = writeTinyModel(scratchFolder(), { vocabSize: tinyId("</tool_call>") + 1 });
  await writeTinyTokenizer(folder);
  const { tokenizer } = await loadRenderer(folder);
  const adapters = new Map<string, string>();
  const favour = () => "a".charCodeAt(0);
  const fake = await fakeServer({
    engine,
    adapters,
    favour,
    contextLength: 2048,
    decode: (ids) => tokenizer.decode(ids),
  });
  const model = (await openModel({ engine, model: folder, urls: [fake.url], learner: "embedded" })) as TrainableModel;
  onTestFinished(model.close);
  fake.requests.length = 0;
  /** The copy that each request was sampled from. */
  const copies = () => fake.requests.map(({ body }) => adapters.get(body.lora_path ?? body.model));
  return { model, copies };
}

const weightsIn = (folder: string) => readFileSync(join(folder, "adapter_model.safetensors"), "base64");

test("after a feedback, the server samples from the version that the learner made", async () => {
  const { model, copies } = await paired("vllm");
  const { chat, give, store } = await learningServer(model);
  expect(await give(await chat(), QUICK)).toMatchObject({ trained: true, version: 1 });
  await chat();
  expect(copies()[0]).toBeUndefined();
  expect(weightsIn(copies().at(-1)!)).toBe(weightsIn(findVersion(store, "default@1", model.name)!.folder));
});

test("each step of GRPO is sampled on the server from the weights of the step before", async () => {
  const { model, copies } = await paired("sglang");
  const env = letters({ rewards: { first: ({ rollout }) => rollout === 0 } });
  await harness(model).train(env, { method: "grpo", steps: 3, batchSize: 1, groupSize: 2, maxStaleness: 0 });
  const rollouts = copies().slice(0, 6);
  expect(rollouts.map((copy) => copy?.split("-").at(-2))).toEqual([undefined, undefined, "1", "1", "2", "2"]);
  expect(weightsIn(rollouts[2]!)).not.toBe(weightsIn(rollouts[4]!));
});

test.each([
  [{ learner: "embedded" }, /need --engine vllm or sglang/],
  [{ engine: "llamacpp", model: "m", urls: ["http://127.0.0.1:1"], learner: "embedded" }, /vllm or sglang/],
  [{ engine: "vllm", model: "m", urls: ["http://127.0.0.1:1"], device: "webgpu" }, /for the embedded engine/],
  [{ learnerUrl: "http://127.0.0.1:1" }, /needs --learner tinker/],
] as const)("%j is refused before anything is opened", async (choice, message) => {
  await expect(openModel(choice)).rejects.toThrow(message);
});
