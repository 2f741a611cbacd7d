import { execFile } from "node:child_process";
import { join } from "node:path";
import { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { exportTraces } from "../../src/datasets/export.ts";
import { exportConversations } from "../../src/datasets/export-conversations.ts";
import { runSource } from "../../src/datasets/pairs/run-source.ts";
import { writePairs } from "../../src/datasets/pairs/write-pairs.ts";
import { parquetOf } from "../../src/datasets/parquet.ts";
import { writeWhole } from "../../src/envs/text-file.ts";
import { feedbackClient } from "../../src/server/client/feedback-client.ts";
import { serve } from "../../src/server/serve.ts";
import { linesIn, pairsOf, toolRun } from "../datasets/pairs/fixtures.ts";
import { exported, rowsOf } from "../datasets/recorded.ts";
import { askOracle, pythonEnv, pythonIn } from "../support/python.ts";
import { scratchFolder } from "../support/scratch.ts";
import { writeTinyModel } from "../support/tiny-model.ts";
import { writeTinyTokenizer } from "../support/tiny-tokenizer.ts";

interface Expected {
  file: string;
  counts: object;
  sets: Record<string, { row: object; borrowed: boolean }[]>;
}

const randomFiles = (...seeds: number[]): Expected[] => askOracle("pairs.py", { folder: scratchFolder(), seeds });

function tinyModelFolder() {
  const folder = scratchFolder();
  return writeTinyModel(folder, { ...writeTinyTokenizer(folder), contextLength: 8192 });
}

test("random rollouts files give the oracle's rows, in its order", async () => {
  for (const { file, counts, sets } of randomFiles(1, 2, 3, 4)) {
    const all = await pairsOf(file);
    const same = await pairsOf(file, { samePrompt: true });
    expect(all).toMatchObject(counts);
    for (const [name, pairs] of Object.entries(sets)) {
      const own = pairs.filter(({ borrowed }) => !borrowed);
      expect(own.length).toBeGreaterThan(20);
      expect(linesIn(all.out, name)).toEqual(pairs.map(({ row }) => row));
      expect(linesIn(same.out, name)).toEqual(own.map(({ row }) => row));
      expect(all.sets[name]).toMatchObject({ pairs: pairs.length, borrowed: pairs.length - own.length });
    }
  }
});

test("datasets opens every folder and export as it was written, and TRL trains on the tokens that were sampled", async () => {
  const scratch = scratchFolder();
  const { store, run, model } = await toolRun();
  const [{ file }] = randomFiles(5);
  const { out } = await pairsOf(file);
  await writePairs(runSource(store, run), { out, hf: true, seed: 1 });
  const lone = {
    question: "Q",
    trajectories: [true, false].map((is_fixed_correct) => ({
      fixer_prompt: "Fix.",
      fixer_output: `${is_fixed_correct}`,
      is_fixed_correct,
    })),
  };
  await writeWhole(join(scratch, "lone.jsonl"), [JSON.stringify(lone)]);
  const loneFolder = join((await pairsOf(join(scratch, "lone.jsonl"))).out, "hf_fixer_shared");
  const at = (name: string) => join(out, name);
  for (const format of ["trl-sft", "trl-preference"] as const) {
    await writeWhole(at(`${format}.jsonl`), exportConversations(store, format).lines);
    await writeWhole(
      at(`${format}.parquet`),
      Readable.from(parquetOf(exportConversations(store, format).lines, format)),
    );
  }
  await writeWhole(at("samples.parquet"), Readable.from(parquetOf(exportTraces(store, "samples").lines, "samples")));

  const inputs = {
    [at("hf_validator_collaborative")]: [],
    [loneFolder]: ["dpo", "orpo"],
    [at("hf_main_collaborative")]: ["dpo", "orpo"],
    [at("trl-sft.jsonl")]: ["sft"],
    [at("trl-sft.parquet")]: ["sft"],
    // ORPO's trainer writes text over the prompt column, which `datasets` has taken for a list here.
    [at("trl-preference.jsonl")]: ["dpo"],
    [at("trl-preference.parquet")]: ["dpo", "orpo"],
    [at("samples.parquet")]: [],
  };
  const loaded = askOracle("trl-data.py", { model: tinyModelFolder(), scratch, inputs });
  for (const [path, methods] of Object.entries(inputs)) {
    for (const method of methods) expect(loaded[path][method]).toMatchObject({ moved: true, loss: expect.any(Number) });
  }

  const sorted = (rows: object[]) => rows.map((row) => JSON.stringify(row)).sort();
  for (const set of ["validator", "main"]) {
    const { train_dpo, test_dpo } = loaded[at(`hf_${set}_collaborative`)];
    expect(test_dpo).not.toEqual([]);
    expect(sorted([...train_dpo, ...test_dpo])).toEqual(sorted(linesIn(out, `${set}_pairs_collaborative`)));
  }
  expect(loaded[loneFolder].test_dpo).toEqual([]);
  expect(loaded[at("samples.parquet")].train_dpo).toMatchObject(rowsOf(exported(store, "samples")));

  // The template ends each turn with a line break, which no engine samples.
  const sampled = model.seen.map(({ prompt, sampled }) => [...prompt, ...sampled, 10]);
  for (const ending of ["jsonl", "parquet"]) {
    const [sft, preference] = ["trl-sft", "trl-preference"].map((format) => {
      expect(loaded[at(`${format}.${ending}`)].train_dpo).toEqual(linesIn(out, format));
      return loaded[at(`${format}.${ending}`)];
    });
    for (const { input_ids } of sft.sft.tokens) expect(sampled).toContainEqual(input_ids);
    for (const { prompt_ids, chosen_ids, rejected_ids } of preference.dpo.tokens) {
      for (const side of [chosen_ids, rejected_ids]) expect(sampled).toContainEqual([...prompt_ids, ...side]);
    }
  }
});

test("the Python example takes the gateway's rollouts into an update that lowers their loss", async () => {
  const server = await serve({ model: tinyModelFolder(), home: scratchFolder() });
  onTestFinished(server.close);
  // With an adapter in service, only rollouts of the base model have PyTorch's logprobs.
  const body = JSON.stringify({ model: "default", messages: [{ role: "user", content: "Hi" }], max_tokens: 4 });
  const headers = { "content-type": "application/json" };
  const reply = await fetch(`${server.url}/v1/chat/completions`, { method: "POST", headers, body });
  const { id } = (await reply.json()) as { id: string };
  expect(await feedbackClient(server.url).give({ id, correction: "Hello" })).toMatchObject({ serving: 1 });

  const example = fileURLToPath(new URL("../../examples/pytorch-update.py", import.meta.url));
  const env = { ...pythonEnv, NO_PROXY: "127.0.0.1" };
  const { stdout } = await promisify(execFile)(pythonIn(), [example, server.url], { env });
  const { samples, logprob_gap, before, after } = JSON.parse(stdout);
  expect(samples).toBe(4);
  expect(logprob_gap).toBeLessThan(1e-3);
  expect(after).toBeLessThan(before);
});
