import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { Split } from "../../../src/envs/env.ts";
import { labelSql } from "../../../src/envs/sql/label.ts";
import type { SqlTask } from "../../../src/envs/sql/task.ts";
import { openTaskSet } from "../../../src/envs/sql/task-set.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { ENDLESS, forEver, PETS, sqliteFile } from "./fixtures.ts";

const COUNT = "SELECT COUNT(*) FROM pets";

function folderOf(databases: string[], files: Record<string, unknown>) {
  const folder = scratchFolder();
  for (const database of databases) sqliteFile(PETS, join(folder, database));
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(join(folder, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  return folder;
}

async function load(options: Parameters<typeof openTaskSet>[0], split?: Split) {
  const { databases, taskSet } = await openTaskSet(options);
  const [tasks, skipped]: [SqlTask[], string[]] = [[], []];
  if (typeof taskSet.tasks !== "function") throw new Error("Tasks should be made on request.");
  for await (const task of await taskSet.tasks({ split, skip: (reason) => skipped.push(reason) })) tasks.push(task);
  return { databases, taskSet, tasks, skipped };
}

test("gold that cannot tell right from wrong keeps its task out, counted by reason", async () => {
  const golds = [
    COUNT,
    COUNT,
    "SELECT 1 WHERE 0",
    "SELECT MAX(age) FROM pets WHERE 0",
    "SELECT nothing FROM pets",
    "DELETE FROM pets",
    forEver("SELECT zeroblob(10000000) FROM n"),
  ];
  const data = folderOf(["pets.db"], { "questions.json": golds.map((sql) => ({ question: "?", sql })) });
  const { tasks, skipped } = await load({ data });
  expect(tasks.map((task) => task.sql)).toEqual([COUNT]);
  expect(skipped).toEqual(["duplicate", "gold_empty", "gold_null", "gold_fails", "gold_fails", "gold_too_large"]);
  const slow = folderOf(["pets.db"], { "questions.json": [{ question: "?", sql: ENDLESS }] });
  expect((await load({ data: slow, querySeconds: 0.05 })).skipped).toEqual(["gold_timeout"]);
});

test("wrong rows, bad SQL, a slow query and gold that fails are four outcomes, and the last is an error", async () => {
  const data = folderOf(["pets.db"], { "questions.json": [{ question: "?", sql: COUNT }] });
  const { databases, tasks } = await load({ data, querySeconds: 0.3 });
  const labels = [];
  for (const sql of ["SELECT 4", "SELECT 5", "SELEC 4", ENDLESS])
    labels.push(await labelSql(databases, tasks[0]!, sql));
  expect(labels).toEqual(["match", "wrong_rows", "bad_sql", "timeout"]);
  await expect(labelSql(databases, { ...tasks[0]!, sql: "SELECT x" }, "SELECT 4")).rejects.toThrow(/gold SQL fails/);
});

test("Spider's layout is split by database, and every database of a test suite must agree", async () => {
  const names = ["a", "b", "c", "d"];
  const rows = names.flatMap((db_id) => ["x", "y"].map((question) => ({ db_id, question, query: COUNT, sql: {} })));
  const data = folderOf(
    names.map((name) => `database/${name}/${name}.sqlite`),
    { "dev.json": rows, "tables.json": [] },
  );
  sqliteFile(`${PETS} DELETE FROM pets WHERE age = 1`, join(data, "database/a/a2.sqlite"));
  const { databases, taskSet, tasks } = await load({ data });
  expect(new Set(tasks.map((task) => `${task.database} ${task.split}`)).size).toBe(4);
  expect(new Set(tasks.map((task) => task.split)).size).toBe(3);
  expect([taskSet.cluster!(tasks[0]!), taskSet.evalSplit]).toEqual(["a", undefined]);
  expect(await labelSql(databases, tasks[0]!, COUNT)).toBe("match");
  expect(await labelSql(databases, tasks[0]!, "SELECT 4")).toBe("wrong_rows");
  expect(await labelSql(databases, tasks[2]!, "SELECT 4")).toBe("match");
});

test("BIRD's layout brings its rules, hints and grades, and beside training files its dev file is the test set", async () => {
  const row = (db_id: string, difficulty: string) => ({
    question_id: 1,
    db_id,
    question: difficulty,
    evidence: "a hint",
    SQL: COUNT,
    difficulty,
  });
  const data = folderOf(["dev_databases/a/a.sqlite", "train_databases/b/b.sqlite", "train_databases/c/c.sqlite"], {
    "dev.json": [row("a", "simple"), row("a", "moderate")],
    "train.json": [row("b", "simple"), row("c", "simple")],
  });
  const { databases, taskSet, tasks } = await load({ data, difficulty: "simple" });
  expect([databases.rules, taskSet.evalSplit]).toEqual(["bird", "test"]);
  expect(tasks.map((task) => task.split).sort()).toEqual(["test", "train", "validation"]);
  expect((await load({ data, difficulty: "simple" }, "test")).tasks).toMatchObject([
    { database: "a", evidence: "a hint" },
  ]);
});

test("a user's file takes a CSV as a spreadsheet saves it, and paraphrases share a split", async () => {
  const lines = Array.from({ length: 60 }, (_, at) => `Question ${at},"SELECT ${at % 30}, 1",`);
  const folder = folderOf(["pets.db", "other.db"], {
    "asked.csv": `\ufeffQuestion,SQL,split\r\n${lines.join("\r\n")}\r\n\r\n`,
  });
  const { tasks } = await load({ data: join(folder, "pets.db") });
  expect(tasks).toHaveLength(60);
  expect(new Set(tasks.map((task) => `${task.sql} ${task.split}`)).size).toBe(30);
  expect(new Set(tasks.map((task) => task.split)).size).toBe(3);
});

test("data that cannot be used is refused with the cause", async () => {
  const asked = { "questions.json": [{ question: "?", sql: COUNT }] };
  const refusals: [Parameters<typeof load>[0], RegExp][] = [
    [{ data: join(scratchFolder(), "none") }, /there is no .*none/],
    [{ data: folderOf(["pets.db"], {}) }, /no file of questions/],
    [{ data: folderOf(["a.db", "b.db"], asked) }, /more than one SQLite file \(a.db, b.db\)/],
    [{ data: folderOf(["a.db"], { "dev.json": [{ db_id: "b", question: "?", query: COUNT }] }) }, /db_id "b"/],
    [{ data: folderOf(["a.db"], { "q.csv": "question,answer\nHow many?,4" }) }, /line 2: sql/],
    [{ difficulty: "simple" }, /"simple". The grades are: .*easy/],
  ];
  for (const [options, cause] of refusals) await expect(load(options, "test")).rejects.toThrow(cause);
});
