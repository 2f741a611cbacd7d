import { readFileSync } from "node:fs";
import { join } from "node:path";
import { tableFromIPC } from "apache-arrow";
import { z } from "zod";
import { fileSource } from "../../../src/datasets/pairs/file-source.ts";
import { writePairs } from "../../../src/datasets/pairs/write-pairs.ts";
import { defineEnv } from "../../../src/envs/env.ts";
import { evaluate } from "../../../src/envs/evaluate.ts";
import { tool } from "../../../src/envs/tool.ts";
import { scratchStore, scriptedModel } from "../../support/gateway.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { rowsOf } from "../recorded.ts";

export const linesIn = (out: string, set: string) => rowsOf(readFileSync(join(out, `${set}.jsonl`), "utf8"));

export function splitIn(out: string, folder: string, split: string) {
  const table = tableFromIPC(readFileSync(join(out, folder, split, "data-00000-of-00001.arrow")));
  return table.toArray().map((row) => row.toJSON());
}

export function pairsOf(file: string, { out = scratchFolder(), hf = true, seed = 42, samePrompt = false } = {}) {
  return writePairs(fileSource(file, samePrompt), { out, hf, seed });
}

const called = (name: string, json: string) => `<tool_call>\n{"name": "${name}", "arguments": ${json}}\n</tool_call>`;

/**
 * Two tasks of four rollouts. Each looks a word up or adds, and then answers; only the first rollout is right.
 * The tools share no argument, so a column of structs would give each the other's as null.
 */
export async function toolRun() {
  const replies = [
    [called("add", '{"b": 2, "a": 1.0}'), "Three."],
    [called("add", '{"b": 2, "a": 1.0}'), "Four."],
    [called("look_up", '{"word": "three"}'), "Five."],
    [called("look_up", '{"word": "three"}'), "Five."],
  ].flat();
  const model = await scriptedModel(replies);
  const env = defineEnv({
    name: "sums",
    tasks: [
      { id: "a", question: "1 + 2?" },
      { id: "b", question: "2 + 1?" },
    ],
    prompt: ({ question }) => question,
    tools: [
      tool({
        name: "add",
        description: "Adds.",
        parameters: z.object({ a: z.number(), b: z.number() }),
        run: ({ a, b }) => a + b,
      }),
      tool({
        name: "look_up",
        description: "Defines.",
        parameters: z.object({ word: z.string() }),
        run: () => "A number.",
      }),
    ],
    rewards: { right: ({ answer }) => answer === "Three." },
    metrics: { short: ({ answer }) => -answer.length },
  });
  const store = scratchStore();
  const { run } = await evaluate(env, { home: store, model, rollouts: 4, concurrency: 1 });
  return { store, run, model };
}
