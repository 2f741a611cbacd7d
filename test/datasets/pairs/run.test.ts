import { expect, test } from "vitest";
import { pairsOfRun } from "../../../src/datasets/pairs/run-pairs.ts";
import { runSource } from "../../../src/datasets/pairs/run-source.ts";
import { writePairs } from "../../../src/datasets/pairs/write-pairs.ts";
import { evaluate } from "../../../src/envs/evaluate.ts";
import { sqlPipelineEnv } from "../../../src/envs/sql/pipeline-env.ts";
import { attemptsAt, listRuns, listTasks } from "../../../src/store/runs.ts";
import type { Store } from "../../../src/store/store.ts";
import { scratchStore, scriptedModel } from "../../support/gateway.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { linesIn, toolRun } from "./fixtures.ts";

const written = (store: Store, run: string, localReward?: string) =>
  writePairs(runSource(store, run, localReward), { out: scratchFolder(), hf: true, seed: 42 });

test("rollouts are paired where they part, with the ids that the engine saw and sampled", async () => {
  const { store, run, model } = await toolRun();
  const pairs = [...pairsOfRun(store, run)];
  const said = pairs.map(({ task, chosen, rejected }) => [
    task,
    ...[chosen, rejected].map(({ message, reward }) => `${message.toolCalls?.[0].name ?? message.content} ${reward}`),
  ]);
  expect(said).toEqual(
    ["a", "b"].flatMap((task) => [
      [task, "add 0.5", "look_up 0"],
      [task, "Three. 1", "Four. 0"],
    ]),
  );
  const exchanges = model.seen.map(({ prompt, sampled }) => ({ prompt, sampled }));
  for (const { promptTokens, chosen, rejected } of pairs) {
    for (const side of [chosen, rejected]) {
      expect(exchanges).toContainEqual({ prompt: [...promptTokens], sampled: [...side.completion] });
    }
  }
});

test("an agent has an independent set only where a local reward is named or given", async () => {
  const { store, run } = await toolRun();
  const plain = await written(store, run);
  expect(plain).toMatchObject({ questions: 2, trajectories: 8, mixed: 2 });
  expect(plain.sets).toEqual({
    main_pairs_collaborative: expect.objectContaining({
      pairs: 4,
      skipped: { equal_sides: 2 },
      train_dpo: 2,
      test_dpo: 2,
    }),
  });
  expect(Object.keys(plain.absent)).toEqual(["main_pairs_independent"]);
  const { out } = await written(store, run, "short");
  expect(linesIn(out, "main_pairs_independent")[1]).toMatchObject({ chosen: [{ content: "Four." }], question: "a" });
  await expect(written(store, run, "nope")).rejects.toThrow('no reward or metric named "nope"');
});

test("a branched sql-pipeline run gives the four sets, and a rescued plan wins only by the final reward", async () => {
  const store = scratchStore();
  const turns = new Map<string, number>();
  // The right plan is always rejected and then spoiled. The wrong one is rescued after one of its two critiques.
  const model = await scriptedModel((prompt) => {
    const { id } = listRuns(store)[0];
    const gold = `\`\`\`sql\n${JSON.parse([...listTasks(store, id)][0].data).sql}\n\`\`\``;
    const wrong = (n: number) => `\`\`\`sql\nSELECT -${n}\n\`\`\``;
    const turn = turns.set(prompt, (turns.get(prompt) ?? -1) + 1).get(prompt)!;
    if (turns.keys().next().value === prompt) return turn === 0 ? gold : wrong(77);
    if (!prompt.includes("Critique ")) return `Critique ${turn}. Conclude: incorrect`;
    return prompt.includes("SELECT -77") && prompt.includes("Critique 0") && turn === 0 ? gold : wrong(turn + 1);
  });
  const set = { plans: 2, critiques: 2, fixes: 2 };
  const { run } = await evaluate(sqlPipelineEnv, { home: store, model, limit: 1, set });
  const { out, sets, mixed } = await written(store, run);
  expect(mixed).toBe(1);
  const rows = Object.keys(sets).map((set) => linesIn(out, set));
  const isPlanned = expect.not.stringContaining("SELECT -");
  expect(rows).toMatchObject([
    [{ chosen: isPlanned, rejected: expect.stringContaining("-77") }],
    [{ chosen: expect.stringContaining("-77"), rejected: isPlanned }],
    [{ chosen: expect.stringContaining("Critique 0"), rejected: expect.stringContaining("Critique 1") }],
    [{ chosen: isPlanned, rejected: expect.stringContaining("-2"), db_path: expect.stringMatching(/^generated:/) }],
  ]);
  const trajectories = JSON.stringify(attemptsAt(store, [...listTasks(store, run)][0])[0].data);
  for (const { prompt, chosen, rejected } of rows.flat()) {
    for (const output of [chosen, rejected])
      expect(trajectories).toContain(JSON.stringify({ prompt, output }).slice(1));
  }
});
