import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import type { GoldTurn } from "../../../src/envs/env.ts";
import type { Outcome } from "../../../src/envs/episode.ts";
import { type EvaluateOptions, evaluate } from "../../../src/envs/evaluate.ts";
import { sqlPipelineEnv } from "../../../src/envs/sql/pipeline-env.ts";
import { sqlEnv } from "../../../src/envs/sql/sql-env.ts";
import { textOf } from "../../../src/trace/message.ts";
import { scriptedModel } from "../../support/gateway.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { forEver, PETS, sqliteFile } from "./fixtures.ts";

const OLDEST_FIRST = "SELECT name FROM pets ORDER BY age DESC";

function dataFor(sql: string) {
  const path = sqliteFile(PETS);
  writeFileSync(join(dirname(path), "questions.jsonl"), JSON.stringify({ question: "Who is oldest?", sql }));
  return path;
}

const linesOf = (file: string) =>
  readFileSync(file, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

describe("sql", () => {
  const query = (sql: string) => ({ tool: "query", args: { sql } });
  const answer = (value: string | number | string[]) => ({ tool: "answer", args: { value } });

  /** Plays `turns` through the real tools, or the gold policy where there are none. */
  async function play(sql: string, turns?: GoldTurn[], set = {}) {
    const env = await sqlEnv.build(sqlEnv.options.parse({ data: dataFor(sql), ...set }));
    let outcome!: Outcome<unknown, unknown>;
    const keep = (kept: Outcome<unknown, unknown>) => {
      outcome = kept;
      return 0;
    };
    const played = { ...env, metrics: { keep }, gold: turns ? () => turns : env.gold };
    const { errors, accuracy, reward } = await evaluate(played, { home: scratchFolder(), policy: "gold" });
    expect(errors).toBe(0);
    const shown = outcome.messages.filter(({ role }) => role === "tool").map(textOf);
    return { accuracy, reward, shown, answer: outcome.answer, prompt: textOf(outcome.messages[1]!) };
  }

  test("the gold policy describes, queries, and answers with what it was shown", async () => {
    expect(await play("SELECT name, weight FROM pets WHERE owner_id = 2")).toEqual({
      prompt: 'Tables: "owners", "pets"\nQuestion: Who is oldest?',
      shown: [
        "pets (4 rows): name TEXT, kind TEXT, age INTEGER, weight REAL, owner_id INTEGER -> owners.id",
        "name | weight\nKit | 3.5\nPip | NULL",
      ],
      answer: "Kit | 3.5\nPip | NULL",
      accuracy: 1,
      reward: 1,
    });
  });

  test("a long result says how to answer with all of it, and the rows that were not shown still count", async () => {
    const upTo = (last: number) => forEver(`SELECT i FROM n LIMIT ${last}`);
    const { shown, ...gold } = await play(upTo(500));
    expect(shown[0]).toMatch(/\n20\n\(Cut: 500 rows in all\. Answer @rows to give them all\.\)$/);
    expect(gold).toMatchObject({ answer: "@rows", accuracy: 1 });
    expect((await play(upTo(500), [query(upTo(499)), answer("@rows")])).accuracy).toBe(0);
  });

  test.each<[string, GoldTurn[], number]>([
    ["a list sent as JSON", [answer(["Rex", "Kit", "Tom", "Pip"])], 1],
    ["the rows of the last query, after a lead-in", [query(OLDEST_FIRST), "Answer: @rows"], 1],
    ["every column, the right one among them", [query("SELECT * FROM pets ORDER BY age DESC"), answer("@rows")], 0],
    ["a wrong value", [answer(4)], 0],
    ["the right rows in the wrong order", [query("SELECT name FROM pets ORDER BY age"), answer("@rows")], 0],
    ["wrong SQL", [query("SELECT kind FROM pets"), answer("@rows")], 0],
    ["the SQL in place of its result", [answer(OLDEST_FIRST)], 0],
    ["the right query with no answer", [query(OLDEST_FIRST)], 0],
    ["a second guess", [answer("Pip"), answer("Rex, Kit, Tom, Pip")], 0],
  ])("%s scores as it should", async (_, turns, score) => {
    expect(await play(OLDEST_FIRST, turns)).toMatchObject({ accuracy: score, reward: score });
  });

  test("the model sees its own mistakes, and the episode goes on", async () => {
    const look = (tool: string, table_name: string) => ({ tool, args: { table_name } });
    const turns = [
      look("describe", 'pets"; --'),
      look("sample", "OWNERS"),
      query("SELECT x"),
      query("SELECT 1 WHERE 0"),
    ];
    expect((await play(OLDEST_FIRST, [...turns, answer("")])).shown).toEqual([
      'Error: no table pets"; --. Tables: "owners", "pets"',
      "id | name\n1 | Ada\n2 | Bo",
      "Error: no such column: x",
      "No rows.",
    ]);
  });

  test("with shaping, a near miss earns a little reward and no accuracy", async () => {
    const turns = [query("SELECT name FROM pets ORDER BY age"), answer("@rows")];
    expect(await play(OLDEST_FIRST, turns, { shaping: true })).toMatchObject({ accuracy: 0, reward: 0.15 });
  });

  test("idle queries spend the budget and lose reward", async () => {
    const idle = Array.from({ length: 15 }, (_, at) => query(`SELECT ${at} FROM pets`));
    const { accuracy, reward } = await play(OLDEST_FIRST, [...idle, answer("Rex, Kit, Tom, Pip")], { shaping: true });
    expect(accuracy).toBe(0);
    expect(reward).toBeLessThan(0);
  });
});

describe("sql-pipeline", () => {
  const fenced = (sql: string) => `\`\`\`sql\n${sql}\n\`\`\``;
  const WRONG = "SELECT name FROM pets ORDER BY age";

  /** Each stage's replies go round its list. */
  async function run(
    replies: Record<"plans" | "critiques" | "fixes", string[]>,
    options: EvaluateOptions = {},
    contextLength?: number,
  ) {
    const used = { plans: 0, critiques: 0, fixes: 0 };
    const reply = (prompt: string) => {
      const stage = prompt.includes("Review:") ? "fixes" : prompt.includes("Result:") ? "critiques" : "plans";
      return replies[stage][used[stage]++ % replies[stage].length]!;
    };
    const [model, home] = [await scriptedModel(reply, { contextLength }), scratchFolder()];
    const [set, file] = [{ data: dataFor(OLDEST_FIRST), ...options.set }, join(home, "rollouts.jsonl")];
    const summary = await evaluate(sqlPipelineEnv, { ...options, home, model, set, export: file });
    expect(summary.errors).toBe(0);
    return { summary, lines: linesOf(file), seen: model.seen };
  }

  test.each([
    ["an accepted plan stands", OLDEST_FIRST, "Conclude: correct", WRONG, [true, true, false]],
    ["a critique with no verdict lets it stand", WRONG, "It looks incorrect.", OLDEST_FIRST, [false, false, false]],
    ["a rejected plan is rescued", WRONG, "**Conclude:** Incorrect", OLDEST_FIRST, [false, true, true]],
    ["a right plan can be spoiled", OLDEST_FIRST, "Conclude: incorrect", WRONG, [true, false, true]],
    ["an SQL error calls the fixer", "SELECT x", "Conclude: correct", OLDEST_FIRST, [false, true, true]],
    ["a fix that fails yields to the plan", OLDEST_FIRST, "Conclude: incorrect", "SELECT x", [true, true, true]],
  ])("%s", async (_, plan, critique, fix, expected) => {
    const { lines } = await run({ plans: [fenced(plan)], critiques: [critique], fixes: [fenced(fix)] });
    const [{ is_planner_correct, is_fixed_correct, fixer_prompt }] = lines[0].trajectories;
    expect([is_planner_correct, is_fixed_correct, fixer_prompt !== null]).toEqual(expected);
  });

  test("K rollouts are one line, whose siblings at each stage share an identical prompt", async () => {
    const replies = {
      plans: [fenced(WRONG)],
      critiques: ["Conclude: correct", "Conclude: incorrect"],
      fixes: [fenced(OLDEST_FIRST), fenced(WRONG)],
    };
    const { summary, lines, seen } = await run(replies, {
      rollouts: 2,
      concurrency: 1,
      set: { critiques: 2, fixes: 2 },
    });
    expect(lines).toMatchObject([
      { question: "Who is oldest?", db_id: "pets", db_path: expect.stringMatching(/pets\.sqlite$/) },
    ]);
    const trajectories: Record<string, unknown>[] = lines[0].trajectories;
    const distinct = (field: string) =>
      new Set(trajectories.map((trajectory) => trajectory[field]).filter(Boolean)).size;
    expect(trajectories).toHaveLength(6);
    expect(["planner_prompt", "validator_prompt", "fixer_prompt"].map(distinct)).toEqual([1, 1, 1]);
    expect(["validator_output", "fixer_output"].map(distinct)).toEqual([2, 2]);
    expect([seen.length, new Set(seen.map(({ prompt }) => String(prompt))).size]).toEqual([10, 3]);
    // Half of the critiques call the fixer, and half of its fixes are right.
    expect(summary.accuracy).toBe(0.25);
  });

  test("a plan stands where the validator's prompt would overflow the context", async () => {
    const replies = { plans: [fenced(OLDEST_FIRST)], critiques: ["Conclude: correct"], fixes: [] };
    const { seen } = await run(replies);
    const { summary, lines } = await run(replies, {}, seen[1]!.prompt.length - 1);
    expect(summary.accuracy).toBe(1);
    expect(lines[0].trajectories).toMatchObject([{ validator_prompt: null, is_fixed_correct: true }]);
  });
});

test("with no data, the gold policy solves generated test tasks in both environments", async () => {
  for (const env of [sqlEnv, sqlPipelineEnv]) {
    const summary = await evaluate(env, { home: scratchFolder(), policy: "gold", limit: 60 });
    expect(summary).toMatchObject({ episodes: 60, errors: 0, accuracy: 1, reward: 1 });
  }
});
