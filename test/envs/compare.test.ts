import { expect, test } from "vitest";
import { compare } from "../../src/envs/compare.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { scratchStore } from "../support/gateway.ts";
import { numbered } from "./support.ts";

async function runOf(home, tasks, score, more = {}) {
  const env = {
    name: "e",
    tasks,
    agent: async () => "",
    gold: () => [],
    rewards: { score: ({ task }) => score(task.id) },
    ...more,
  };
  return (await evaluate(env, { home, policy: "gold" })).run;
}

const half = (id: number) => id % 2;
const mostly = (id: number) => id % 2 === 1 || id < 40;

test.each([
  ["20 more wins in 100", 100, half, mostly, 0, "better"],
  ["20 more losses in 100", 100, mostly, half, 0.05, "worse"],
  ["the same scores, with a margin", 100, half, half, 0.05, "no worse"],
  ["the same scores, with no margin", 100, half, half, 0, "undecided"],
  ["the same scores on a few tasks", 5, half, half, 0.05, "undecided"],
  ["three wins in three", 3, () => 0, () => 1, 0, "undecided"],
  ["one task", 1, () => 0, () => 1, 0, "undecided"],
])("%s", async (_, count, before, after, margin, verdict) => {
  const home = scratchStore();
  const runs = [await runOf(home, numbered(count), before), await runOf(home, numbered(count), after)];
  expect((await compare(runs[0], runs[1], { home, margin })).verdict).toBe(verdict);
});

test("wins that all come from two clusters of five prove nothing", async () => {
  const home = scratchStore();
  const more = { cluster: ({ id }) => `db${Math.floor(id / 20)}` };
  const runs = [await runOf(home, numbered(100), half, more), await runOf(home, numbered(100), mostly, more)];
  expect(await compare(runs[0], runs[1], { home })).toMatchObject({
    verdict: "undecided",
    difference: 0.2,
    clusters: 5,
  });
});

test("tasks that cannot be paired are counted by reason, and in neither mean", async () => {
  const home = scratchStore();
  const before = await runOf(home, numbered(5), (id) => id);
  const tasks = [{ id: 1 }, { id: 2, edited: true }, { id: 3 }, { id: 4 }, { id: 5 }];
  const after = await runOf(home, tasks, (id) => (id === 3 ? Number.NaN : id + 1));
  expect(await compare(before, after, { home })).toMatchObject({
    tasks: 2,
    baseline: 2.5,
    candidate: 3.5,
    unpaired: { onlyInBaseline: 1, onlyInCandidate: 1, changed: 1, unscored: 1 },
  });
  await expect(compare(before, after, { home, metric: "acuracy" })).rejects.toThrow(/They have: reward, accuracy/);
});
