import { createHash } from "node:crypto";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, test } from "vitest";
import { SPLITS } from "../../../src/envs/env.ts";
import { databaseNames, generateDatabase } from "../../../src/envs/sql/generate/database.ts";
import { generateTasks } from "../../../src/envs/sql/generate/questions.ts";

const tasks = { train: generateTasks("train"), validation: generateTasks("validation"), test: generateTasks("test") };
const all = Object.values(tasks).flat();
const opened = new Map(
  SPLITS.flatMap(databaseNames).map((name) => {
    const db = new DatabaseSync(":memory:", { enableForeignKeyConstraints: false });
    db.exec(generateDatabase(name).script);
    return [name, db];
  }),
);
const valuesOf = (database: string, sql: string) => opened.get(database)!.prepare(sql).all().flatMap(Object.values);

test("there are thousands of training tasks and hundreds held out, each split with every template", () => {
  expect(tasks.train.length).toBeGreaterThan(5000);
  expect(tasks.validation.length).toBeGreaterThan(300);
  expect(tasks.test.length).toBeGreaterThan(600);
  for (const split of SPLITS) expect(new Set(tasks[split].map((task) => task.template)).size).toBe(32);
  expect(new Set(all.map((task) => task.id)).size).toBe(all.length);
});

test("every gold query has a short answer that is neither empty, NULL nor 0", () => {
  const faulty = all.filter(({ database, sql, question }) => {
    const values = valuesOf(database, sql);
    return (
      values.length === 0 || values.length > 8 || values.some((value) => !value) || /undefined/.test(question + sql)
    );
  });
  expect(faulty).toEqual([]);
});

test("no table, column or text value of one split is in another, apart from id, name and title", () => {
  const wordsOf = (database: string) =>
    valuesOf(database, "SELECT name FROM sqlite_schema").flatMap((table) => [
      table,
      ...valuesOf(database, `SELECT name FROM pragma_table_info('${table}')`),
      ...valuesOf(database, `SELECT * FROM ${table}`).filter((value) => typeof value === "string"),
    ]);
  const words = SPLITS.flatMap((split) => [
    ...new Set(
      databaseNames(split)
        .flatMap(wordsOf)
        .map((word) => word.toLowerCase()),
    ),
  ]);
  const seen = new Set<string>();
  const shared = words.filter((word) => seen.has(word) || !seen.add(word));
  expect([...new Set(shared)].sort()).toEqual(["id", "name", "title"]);
});

test("the test tasks and their databases are frozen, so that scores stay comparable", () => {
  const scripts = databaseNames("test").map((name) => generateDatabase(name).script);
  const digest = createHash("sha256").update(JSON.stringify([tasks.test, scripts]));
  expect(digest.digest("hex").slice(0, 16)).toMatchInlineSnapshot(`"e37df13720e01962"`);
});
