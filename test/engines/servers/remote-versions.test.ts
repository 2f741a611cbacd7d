import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { exportAdapter } from "../../../src/engines/export/export-adapter.ts";
import { openEngines } from "../../../src/gateway/model-engines.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { writeTinyAdapter, writeTinyModel } from "../../support/tiny-model.ts";
import { toyTokenizer } from "../../support/toy-model.ts";
import { SHAPE, saved } from "../learner-contract.ts";
import { collect, sampleRequest } from "../sampler-contract.ts";
import { VOCABULARY } from "../tinker/bigram.ts";
import { fakeTinker } from "../tinker/fake-tinker.ts";
import { faultyServer } from "../tinker/faulty-server.ts";
import { fakeServer } from "./open-fake.ts";

test("a version trained on a Tinker server reaches vLLM and an export, and each key goes to its own server", async () => {
  const folder = writeTinyModel(scratchFolder(), { vocabSize: VOCABULARY });
  const checkpoint = (await writeTinyAdapter(folder, join(folder, "checkpoint"))).folder;
  const bucket = await faultyServer(({ route }) => ({ body: readFileSync(join(checkpoint, route)) }));
  const tinker = await fakeTinker();
  for (const { close } of [bucket, tinker]) onTestFinished(close);
  const files = ["adapter_config.json", "adapter_model.safetensors"];
  const urls = Object.fromEntries(files.map((file) => [file, `${bucket.url}/${file}`]));
  tinker.fault = ({ route }) => (route.endsWith("external_weights_urls") ? { body: { urls } } : undefined);
  const adapters = new Map<string, string>();
  const vllm = await fakeServer({ engine: "vllm", adapters });

  vi.stubEnv("TURNLOOM_LEARNER_KEY", "tml-learner");
  onTestFinished(() => void vi.unstubAllEnvs());
  const encode = async (text: string) => (await toyTokenizer.encode(text)).map((id) => id % VOCABULARY);
  const model = { folder, name: "toy/bigram", tokenizer: { ...toyTokenizer, encode } };
  const choice = { urls: [vllm.url], apiKey: "sk-sampler", learner: "tinker", learnerUrl: tinker.url } as const;
  const { sampler, learner, close } = await openEngines("vllm", model, choice);
  onTestFinished(close);
  const version = await saved(await learner!.open(SHAPE));
  await collect(sampler, sampleRequest([1, 2], { version }));
  const out = scratchFolder();
  await exportAdapter({ version, baseModel: folder, format: "peft" }, out);

  const weightsIn = (at: string) => readFileSync(join(at, files[1]!), "base64");
  expect(weightsIn(adapters.get(vllm.requests.at(-1)!.body.model)!)).toBe(weightsIn(checkpoint));
  expect(weightsIn(out)).toBe(weightsIn(checkpoint));
  expect(new Set(vllm.requests.map(({ authorization }) => authorization))).toEqual(new Set(["Bearer sk-sampler"]));
  expect(new Set(tinker.seen.map(({ headers }) => headers["x-api-key"]))).toEqual(new Set(["tml-learner"]));

  // Advice to use the engine's variable would send the Tinker server's key to vLLM.
  tinker.fault = () => ({ status: 401, body: { detail: "Wrong key" } });
  const advice = "Put its key in TURNLOOM_LEARNER_KEY.";
  await expect(openEngines("vllm", model, choice)).rejects.toThrow(advice);
  await expect(exportAdapter({ version, baseModel: folder, format: "peft" }, scratchFolder())).rejects.toThrow(advice);
});
