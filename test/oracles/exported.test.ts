import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { encodeSafetensors, readSafetensors } from "../../src/engines/embedded/safetensors.ts";
import { exportAdapter } from "../../src/engines/export/export-adapter.ts";
import { openForTest, randomIds, relativeError, writeFolder } from "../engines/embedded/helpers.ts";
import { allLogprobs, queryFrom } from "../engines/learner-contract.ts";
import { askOracle } from "../support/python.ts";
import { scratchFolder } from "../support/scratch.ts";
import { writeTinyAdapter, writeTinyModel } from "../support/tiny-model.ts";

function splitInTwo(model: string) {
  const tensors = [...readSafetensors(join(model, "model.safetensors"))];
  const shardOf = (index: number) => `model-0000${1 + (index % 2)}-of-00002.safetensors`;
  const shard = (half: number) => Buffer.concat(encodeSafetensors(new Map(tensors.filter((_, i) => i % 2 === half))));
  const weight_map = Object.fromEntries(tensors.map(([name], index) => [name, shardOf(index)]));
  rmSync(join(model, "model.safetensors"));
  writeFolder(model, {
    [shardOf(0)]: shard(0),
    [shardOf(1)]: shard(1),
    "model.safetensors.index.json": JSON.stringify({ metadata: {}, weight_map }),
  });
}

async function exported(architecture: "llama" | "qwen2" | "qwen3") {
  const folder = scratchFolder();
  const config = { torch_dtype: "bfloat16" };
  const base = writeTinyModel(join(folder, "base"), { architecture, config, tied: architecture !== "qwen2" });
  if (architecture === "qwen2") splitInTwo(base);
  const version = await writeTinyAdapter(base, join(folder, "1"), { rankStabilised: architecture === "qwen3" });
  const job = { version, baseModel: base };
  const [peft, merged, bfloat16] = [join(folder, "peft"), join(folder, "merged"), join(folder, "bfloat16")];
  await exportAdapter({ ...job, format: "peft" }, peft);
  await exportAdapter({ ...job, format: "merged" }, merged);
  await exportAdapter({ ...job, format: "merged", dtype: "bfloat16" }, bfloat16);
  const tokens = randomIds(1, 24);
  const { learner } = await openForTest(base);
  const ours = allLogprobs(await learner.score([queryFrom(tokens, 1)], { version }));
  return { base, peft, merged, bfloat16, tokens, ours };
}

test("PEFT folders and merged models load in transformers with the adapter's logprobs", async () => {
  const jobs = [await exported("llama"), await exported("qwen2"), await exported("qwen3")];
  for (const [index, theirs] of askOracle("exported.py", jobs).entries()) {
    const { ours } = jobs[index]!;
    expect(relativeError(theirs.base, ours), "the adapter matters").toBeGreaterThan(0.02);
    expect(relativeError(theirs.peft, ours)).toBeLessThan(1e-5);
    expect(relativeError(theirs.merged, ours)).toBeLessThan(1e-5);
    expect(theirs).toMatchObject({ complaints: [], types: ["torch.float32", "torch.bfloat16"], roundedAsTorch: true });
  }
});
