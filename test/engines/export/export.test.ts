import { mkdirSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { unzipSync } from "fflate";
import { expect, test } from "vitest";
import { encodeSafetensors } from "../../../src/engines/embedded/safetensors.ts";
import { zeros } from "../../../src/engines/embedded/tensor.ts";
import { adapterDownload } from "../../../src/engines/export/download.ts";
import { exportAdapter } from "../../../src/engines/export/export-adapter.ts";
import { ADAPTER_FORMATS } from "../../../src/engines/export/formats.ts";
import { publishVersion } from "../../../src/store/publish-version.ts";
import { openStore } from "../../../src/store/store.ts";
import { turnloom } from "../../support/cli.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { writeTinyAdapter, writeTinyModel } from "../../support/tiny-model.ts";
import { writeFolder } from "../embedded/helpers.ts";

async function trained() {
  const folder = scratchFolder();
  const baseModel = writeTinyModel(join(folder, "base"), { vocabSize: 16 });
  return { baseModel, version: await writeTinyAdapter(baseModel, join(folder, "1")), out: join(folder, "out") };
}

function editJson(path: string, changes: object) {
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), ...changes }));
}

test.each(ADAPTER_FORMATS)("%s: nothing that exists is overwritten", async (format) => {
  const job = { ...(await trained()), format };
  const weights = join(job.baseModel, "model.safetensors");
  const before = readFileSync(weights);
  for (const out of [job.baseModel, weights]) await expect(exportAdapter(job, out)).rejects.toThrow(/already exists/);
  expect(readFileSync(weights).equals(before)).toBe(true);
});

test("a folder that only looks empty is refused with what it holds", async () => {
  const job = await trained();
  mkdirSync(join(job.out, ".left.partial"), { recursive: true });
  await expect(exportAdapter({ ...job, format: "peft" }, job.out)).rejects.toThrow("holds .left.partial");
});

test("a merged model goes into an empty folder, with its tokenizer and none of the base's other weights", async () => {
  const job = await trained();
  writeFolder(job.baseModel, { "tokenizer.json": "{}", "chat_template.jinja": "", "pytorch_model.bin": "" });
  mkdirSync(job.out);
  await exportAdapter({ ...job, format: "merged" }, job.out);
  expect(readdirSync(job.out)).toEqual(["chat_template.jinja", "config.json", "model.safetensors", "tokenizer.json"]);
});

test("a merge that fails part of the way leaves no file", async () => {
  const job = await trained();
  const weights = join(job.baseModel, "model.safetensors");
  truncateSync(weights, statSync(weights).size - 4);
  await expect(exportAdapter({ ...job, format: "merged" }, job.out)).rejects.toThrow(/cut short/);
  expect(readdirSync(job.out)).toEqual([]);
});

test.each([
  ["gguf", { model_type: "gemma3" }, /this model is "gemma3"/],
  ["merged", { quantization_config: { bits: 4 } }, /quantised/],
] as const)("%s: a model with %j is refused", async (format, changes, message) => {
  const job = await trained();
  editJson(join(job.baseModel, "config.json"), changes);
  await expect(exportAdapter({ ...job, format }, job.out)).rejects.toThrow(message);
});

test.each([
  ["gguf", "lm_head", "AB", /not one of a layer's seven projections/],
  ["merged", "lm_head", "AB", /shares with its embeddings/],
  ["merged", "model.layers.7.mlp.up_proj", "AB", /is missing/],
  ["merged", "model.layers.0.mlp.up_proj", "AB", /has the shape \[64,32\] instead of \[5,5\]/],
  ["gguf", "model.layers.0.mlp.up_proj", "A", /not half of a linear layer's LoRA/],
] as const)("%s: %s with the halves %s is refused, not left out", async (format, module, halves, message) => {
  const job = await trained();
  const tensors = new Map([...halves].map((half) => [`base_model.model.${module}.lora_${half}.weight`, zeros(5, 5)]));
  writeFolder(job.version.folder, { "adapter_model.safetensors": Buffer.concat(encodeSafetensors(tensors)) });
  await expect(exportAdapter({ ...job, format }, job.out)).rejects.toThrow(message);
});

test("a download holds what an export writes", async () => {
  const job = await trained();
  const files = await exportAdapter({ ...job, format: "peft" }, job.out);
  const zipped = unzipSync((await adapterDownload({ ...job, format: "peft" })).bytes);
  expect(Object.keys(zipped)).toEqual(["tiny-1/adapter_model.safetensors", "tiny-1/adapter_config.json"]);
  expect(Buffer.concat(Object.values(zipped)).equals(Buffer.concat(files.map(({ path }) => readFileSync(path))))).toBe(
    true,
  );

  await exportAdapter({ ...job, format: "gguf" }, `${job.out}.gguf`);
  const { fileName, bytes } = await adapterDownload({ ...job, format: "gguf" });
  expect([fileName, readFileSync(`${job.out}.gguf`).equals(bytes)]).toEqual(["tiny-1.gguf", true]);
});

test("the command exports the version that is named, and refuses one that is not there", async () => {
  const cwd = scratchFolder();
  const baseModel = writeTinyModel(join(cwd, "base"), { vocabSize: 16 });
  const store = openStore(join(cwd, ".turnloom"));
  const publish = (seed: number, replaces?: Parameters<typeof publishVersion>[1]["replaces"]) =>
    publishVersion(store, {
      adapter: "cat",
      baseModel,
      replaces,
      origin: { lesson: "A cat." },
      save: async (folder) => void (await writeTinyAdapter(baseModel, folder, { seed })),
    });
  const first = await publish(1);
  await publish(2, first);
  store.close();

  const done = await turnloom(["adapters", "export", "cat@1", "--out", "cat", "--json"], { cwd });
  expect(JSON.parse(done.stdout)).toMatchObject({ adapter: "cat", version: 1, format: "peft", files: { length: 2 } });
  const [ours, exported] = [first!.folder, join(cwd, "cat")].map((at) =>
    readFileSync(join(at, "adapter_model.safetensors")),
  );
  expect(exported!.equals(ours!)).toBe(true);
  const refused = await turnloom(["adapters", "export", "cat@3", "--out", "other"], { cwd });
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('"cat@3" names no version') });
});
