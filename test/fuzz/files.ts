import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { importFile } from "../../src/datasets/import.ts";
import { readRollouts } from "../../src/datasets/pairs/rollouts-file.ts";
import { readExamples } from "../../src/datasets/training-data/data-file.ts";
import { readSafetensors } from "../../src/engines/embedded/safetensors.ts";
import { taskFile } from "../../src/envs/task-file.ts";
import { UsageError } from "../../src/trace/errors.ts";
import { exported, recordedStore, rowsOf } from "../datasets/recorded.ts";
import { scratchStore } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";
import { isCrash, mutatedJson, mutatedText, readOrRefuse } from "./mutations.ts";

const [USER, REPLY] = [
  { role: "user", content: "1 + 2?" },
  { role: "assistant", content: "3" },
];
const CALLING = { role: "assistant", tool_calls: [{ id: "a", function: { name: "add", arguments: '{"a":1}' } }] };
const TOOLS = [{ type: "function", function: { name: "add", parameters: { type: "object" } } }];
const LOGS = [
  {
    messages: [USER, CALLING, { role: "tool", tool_call_id: "a", content: "3" }, { ...REPLY, weight: 1 }],
    tools: TOOLS,
  },
  { request: { model: "m", messages: [USER] }, response: { id: "r", created: 1, choices: [{ message: REPLY }] } },
  { request: { model: "m", messages: [USER] }, response: { error: { message: "Slow down" } } },
  { id: "old", nodes: [{ message: USER }, { parent: 0, message: REPLY, sampled: true }], rewards: { right: 1 } },
];
const TRAINING_ROWS = [
  ...LOGS,
  { prompt: "1 + 2?", completion: [REPLY], chat_template_kwargs: {} },
  { chosen: [USER, REPLY], rejected: [USER, CALLING], tools: TOOLS.map((tool) => JSON.stringify(tool)) },
  { input: { messages: [USER] }, preferred_output: [REPLY], non_preferred_output: [CALLING] },
  { token_ids: [1, 2], mask: [0, 1], logprobs: [0, -1], calls: [{ start: 1, end: 2 }] },
];
const ROLLOUTS = [{ question: "é?", trajectories: [{ planner_prompt: "a\n", is_fixed_correct: true, other: [{}] }] }];

function damaged(rows: unknown[]) {
  const texts = rows.flatMap((row) => [JSON.stringify(row), JSON.stringify([row], null, 1)]);
  return fc.oneof({ arbitrary: mutatedJson(rows), weight: 3 }, mutatedText(texts));
}

/** Whether `work` ended well. */
async function isAccepted(work: Promise<unknown>) {
  try {
    await work;
    return true;
  } catch (error) {
    if (error instanceof UsageError && !isCrash(error)) return false;
    throw error;
  }
}

async function drain(rows: AsyncIterable<unknown>) {
  for await (const row of rows) expect(row).toBeDefined();
}

export function fuzzFiles(effort: number) {
  test("a damaged safetensors header is refused, or each tensor is the bytes that it names", () => {
    const path = join(scratchFolder(), "model.safetensors");
    const header = {
      __metadata__: { format: "pt" },
      a: { dtype: "F32", shape: [2, 2], data_offsets: [0, 16] },
      b: { dtype: "BF16", shape: [4], data_offsets: [16, 24] },
    };
    const property = fc.property(damaged([header]), (json) => {
      const length = new BigUint64Array([BigInt(Buffer.byteLength(json))]);
      writeFileSync(path, Buffer.concat([Buffer.from(length.buffer), Buffer.from(json), Buffer.alloc(24, 1)]));
      for (const [name, { data }] of readOrRefuse(UsageError, () => readSafetensors(path)) ?? []) {
        const { dtype, data_offsets: offsets } = JSON.parse(json)[name];
        expect(data.length * (dtype === "F32" ? 4 : 2)).toBe(offsets[1] - offsets[0]);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 100 * effort });
  });

  test("a damaged log or episode is refused, or is stored and can be exported", async () => {
    const path = join(scratchFolder(), "traces.jsonl");
    const episodes = rowsOf(exported((await recordedStore()).store, "verifiers"));
    const store = scratchStore();
    const property = fc.asyncProperty(fc.oneof(damaged(LOGS), mutatedJson(episodes)), async (text) => {
      writeFileSync(path, text);
      if (!(await isAccepted(importFile(store, path)))) return;
      expect(rowsOf(exported(store, "verifiers"))).not.toEqual([]);
      exported(store, "samples");
      await store.commit(() => store.sql("DELETE FROM traces").run());
    });
    await fc.assert(property, { seed: 1, numRuns: 30 * effort });
  });

  test.each([
    ["data.jsonl", damaged(TRAINING_ROWS), readExamples],
    ["rollouts.jsonl", damaged(ROLLOUTS), (path: string) => readRollouts(path, true)],
    ["tasks.csv", mutatedText(['q,n\n"a ""b"",\nc",1\n', "q;n\r\na;2"]), (path: string) => taskFile(path, z.any())],
  ])("a damaged %s is read or refused", async (name, texts, rowsIn) => {
    const path = join(scratchFolder(), name);
    const property = fc.asyncProperty(texts, async (text) => {
      writeFileSync(path, text);
      await isAccepted(drain(rowsIn(path)));
    });
    await fc.assert(property, { seed: 1, numRuns: 60 * effort });
  });
}
