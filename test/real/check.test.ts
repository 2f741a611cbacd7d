import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { audit } from "../../src/datasets/audit/audit.ts";
import { trainingRows } from "../../src/datasets/training-data/rows.ts";
import { defineEnv } from "../../src/envs/env.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { sqlEnv } from "../../src/envs/sql/sql-env.ts";
import { openModel, type TokenModel } from "../../src/gateway/model.ts";
import { rowsOf } from "../datasets/recorded.ts";
import { turnloom } from "../support/cli.ts";
import { scratchStore } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";
import { listTraces } from "../support/traces.ts";

test("gold sql rows line up with real rollouts, and planted faults fail the command", async () => {
  const cwd = scratchFolder();
  await evaluate(sqlEnv, { home: join(cwd, ".turnloom"), policy: "gold", split: "train", limit: 5 });
  await turnloom(["export", "--format", "trl-sft", "--out", "sft.jsonl"], { cwd });
  const clean = await turnloom(["check", "sft.jsonl", "--env", "sql", "--show"], { cwd });
  expect([clean.code, clean.stdout]).toEqual([0, expect.stringMatching(/⟦<tool_call>.*Replayed in sql: 5\./s)]);

  const rows = rowsOf(readFileSync(join(cwd, "sft.jsonl"), "utf8"));
  rows[0].messages[0].content = "Query the database, and call answer.";
  rows[1].tools.splice(1, 1);
  const { function: called } = rows[2].messages[2].tool_calls[0];
  called.arguments = JSON.stringify(JSON.stringify(called.arguments));
  rows[3].messages[3].content += " ";
  writeFileSync(join(cwd, "sft.jsonl"), rows.map((row) => JSON.stringify(row)).join("\n"));
  const planted = await turnloom(["check", "sft.jsonl", "--env", "sql", "--json"], { cwd });
  expect(planted.code).toBe(1);
  expect(JSON.parse(planted.stdout).faults).toMatchObject([
    { place: "line 1", kind: "system_prompt", context: { found: expect.stringMatching(/^ and/) } },
    { place: "line 2", kind: "tools", context: { expected: expect.stringMatching(/^sample/) } },
    { place: "line 3", kind: "double_encoded" },
    { place: "line 4", kind: "prompt" },
  ]);
});

test("a real conversation is clean, and rendering its text gives the ids that were sampled", async () => {
  const [home, model] = [scratchStore(), (await openModel()) as TokenModel];
  const env = defineEnv({
    name: "capitals",
    tasks: ["France"],
    prompt: (country) => `What is the capital of ${country}?`,
    user: () => "And of Italy?",
    settings: { temperature: 0, maxTokens: 12 },
    limits: { maxTurns: 2 },
    rewards: { any: () => 1 },
  });
  try {
    await evaluate(env, { home, model });
    expect(await audit({ home, env })).toMatchObject({ faults: [], compared: { rows: 1, turns: 2 } });
    const example = { kind: "trace", place: "", trace: listTraces(home)[0]! } as const;
    const [[sampled], [rendered]] = await Promise.all(
      [model, { ...model, name: "another" }].map((each) => trainingRows(each, example)),
    );
    expect([sampled!.rendered, rendered!.rendered]).toEqual([false, true]);
    expect([rendered!.tokens, rendered!.mask]).toEqual([sampled!.tokens, sampled!.mask]);
  } finally {
    await model.close();
  }
});
