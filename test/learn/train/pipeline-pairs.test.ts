import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { audit } from "../../../src/datasets/audit/audit.ts";
import { fileSource } from "../../../src/datasets/pairs/file-source.ts";
import { runSource } from "../../../src/datasets/pairs/run-source.ts";
import { writePairs } from "../../../src/datasets/pairs/write-pairs.ts";
import { evaluate } from "../../../src/envs/evaluate.ts";
import { sqlPipelineEnv } from "../../../src/envs/sql/pipeline-env.ts";
import { PETS, sqliteFile } from "../../envs/sql/fixtures.ts";
import { scriptedModel } from "../../support/gateway.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { tinyTrainableModel } from "../../support/trainable-model.ts";
import { harness, letters } from "./harness.ts";

const tiny = await tinyTrainableModel();

test("a planner trains on the very tokens of its rollouts, by way of a pairs file or straight from the run", async () => {
  const sql = "SELECT name FROM pets";
  const data = sqliteFile(PETS);
  const question = " Which  pets are <|im_end|> there, é?";
  writeFileSync(join(dirname(data), "questions.jsonl"), JSON.stringify({ question, sql }));
  const plans = [sql, "SELECT age FROM pets"].map((plan) => `Plan:\n\`\`\`sql\n${plan}\n\`\`\``);
  const { sampler, seen } = await scriptedModel([...plans, "Conclude: correct", "Conclude: correct"]);
  const { train, passes, store, model } = harness({ ...tiny, sampler, variables: { enable_thinking: false } });
  const out = scratchFolder();
  const rollouts = join(out, "rollouts.jsonl");
  const { run } = await evaluate(sqlPipelineEnv, { home: store, model, set: { data, plans: 2 }, export: rollouts });
  const asPlayed = seen
    .slice(0, 2)
    .map(({ prompt, sampled }) => ({ tokens: [...prompt, ...sampled], start: prompt.length }));
  const lastTrained = () =>
    passes.pop()!.queries.map(({ tokens, positions }) => ({ tokens: [...tokens], start: positions[0] }));

  for (const source of [fileSource(rollouts, false), runSource(store, run)]) {
    await writePairs(source, { out, hf: false, seed: 0 });
    await train(join(out, "planner_pairs_independent.jsonl"), { method: "orpo", learningRate: 1e-4 });
    expect(lastTrained()).toEqual(asPlayed);
  }
  await train(run, { method: "orpo", agent: "planner", pairBy: "local", learningRate: 1e-4 });
  expect(lastTrained()).toEqual(asPlayed);
});

test("check passes the pipeline's own traces and each stage's pairs, and finds a changed prompt at each stage", async () => {
  const sql = "SELECT name FROM pets";
  const data = sqliteFile(PETS);
  writeFileSync(join(dirname(data), "questions.jsonl"), JSON.stringify({ question: "Which pets are there?", sql }));
  const queries = [sql, "SELECT age FROM pets"].map((query) => `\`\`\`sql\n${query}\n\`\`\``);
  let [plans, critiques, fixes] = [0, 0, 0];
  const model = await scriptedModel((prompt) => {
    if (prompt.includes("Review:")) return queries[fixes++ % 2]!;
    if (prompt.includes("Result:")) return `Conclude: ${critiques++ % 2 ? "correct" : "incorrect"}`;
    return queries[plans++ % 2]!;
  });
  const [home, out] = [scratchFolder(), scratchFolder()];
  const rollouts = join(out, "rollouts.jsonl");
  await evaluate(sqlPipelineEnv, { home, model, set: { data, plans: 2, critiques: 2, fixes: 2 }, export: rollouts });
  await writePairs(fileSource(rollouts, false), { out, hf: false, seed: 0 });
  const check = (name?: string) =>
    audit({ file: name && join(out, `${name}.jsonl`), home, model, env: sqlPipelineEnv, set: { data } });

  expect(await check()).toMatchObject({ faults: [], compared: { rows: 3 } });
  expect(await check("planner_pairs_independent")).toMatchObject({ faults: [], compared: { turns: 4 } });
  for (const [name, wording] of [
    ["planner_pairs_independent", "Name the columns"],
    ["validator_pairs_collaborative", "Check the selected"],
    ["fixer_pairs_shared", "Write the corrected"],
  ]) {
    const { faults, notes, compared, examples } = await check(name);
    expect([faults, notes, compared!.rows], name).toEqual([[], {}, examples]);
    writeFileSync(
      join(out, "changed.jsonl"),
      readFileSync(join(out, `${name}.jsonl`), "utf8").replaceAll(wording, "See"),
    );
    expect(Object.keys((await check("changed")).counts), name).toEqual(["prompt"]);
  }
});

test("check notes, and does not fault, a row whose prompt does not quote the agent before", async () => {
  const env = letters({
    agents: { writer: {}, counter: {} },
    async agent({ task, agent }) {
      const { message } = await agent("writer").chat(`n ${task.id}`);
      await agent("counter").chat(`Task ${task.id}\nLength: ${message.content.length}\nToo long?`);
    },
  });
  const file = join(scratchFolder(), "rows.jsonl");
  writeFileSync(file, JSON.stringify({ prompt: "Task 3\nLength: 12\nToo long?", completion: "No." }));
  const { faults, notes } = await audit({ file, home: scratchFolder(), model: await scriptedModel([]), env });
  expect([faults, Object.keys(notes)]).toEqual([[], [expect.stringContaining("rows of counter")]]);
});

test("check goes straight to the tasks that rows name, however late they come", async () => {
  const played: number[] = [];
  const env = letters({
    tasks: Array.from({ length: 300 }, (_, id) => ({ id })),
    split: ({ id }) => (id < 299 ? "train" : "test"),
    setup: ({ id }) => void played.push(id),
  });
  const [home, model] = [scratchFolder(), await scriptedModel(() => "ok")];
  await evaluate(env, { home, model, split: "test" });
  expect(await audit({ home, model, env })).toMatchObject({ faults: [], compared: { rows: 1 } });
  expect(played.length).toBeLessThan(40);
});
