import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { databaseNames, generateDatabase } from "../../src/envs/sql/generate/database.ts";
import { generateTasks } from "../../src/envs/sql/generate/questions.ts";
import { executionMatch } from "../../src/envs/sql/match.ts";
import type { Database, Row } from "../../src/envs/sql/sandbox/protocol.ts";
import { goldOf, hasSpider, NO_SPIDER, SPIDER } from "../envs/sql/fixtures.ts";
import { askOracle } from "../support/python.ts";

/** SQLite versions add floats in different ways. */
const toTwelveDigits = (rows: Row[]) =>
  rows.map((row) => row.map((cell) => (typeof cell === "number" ? Number(cell.toPrecision(12)) : cell)));

/** Gives how many pairs of different queries matched, to show that both verdicts were exercised. */
async function compareWithPython(database: Database, queries: string[]) {
  const golds = await Promise.all(queries.map((sql) => goldOf(database, sql)));
  // Sorted gold is left out of the pairs: on ties, we differ from both scorers on purpose.
  const pairs = golds.flatMap((gold, i) => (gold.ordered || gold.rows.length === 0 ? [] : golds.map((_, j) => [i, j])));
  const [expected] = askOracle("sql.py", [{ database, queries, pairs }]);
  for (const [at, sql] of queries.entries()) {
    expect(toTwelveDigits(golds[at]!.rows), sql).toEqual(toTwelveDigits(expected.results[at]));
  }
  const matches = pairs.map(([i, j]) =>
    (["spider", "bird"] as const).map((rules) => executionMatch(golds[i!]!, golds[j!]!.rows, rules)),
  );
  expect(matches).toEqual(expected.matches);
  return matches.filter(([spider, bird], at) => pairs[at]![0] !== pairs[at]![1] && (spider || bird)).length;
}

test("Spider's gold queries give the rows, and the verdicts on each other, that Python's sqlite3 gives", async ({
  skip,
}) => {
  skip(!hasSpider, NO_SPIDER);
  const questions: { db_id: string; query: string }[] = JSON.parse(readFileSync(join(SPIDER, "dev.json"), "utf8"));
  let matched = 0;
  for (const name of new Set(questions.map((question) => question.db_id))) {
    const queries = new Set(questions.filter((question) => question.db_id === name).map((question) => question.query));
    matched += await compareWithPython({ path: join(SPIDER, "database", name, `${name}.sqlite`) }, [...queries]);
  }
  expect(matched).toBeGreaterThan(20);
});

test("so do the generated test tasks", async () => {
  const tasks = generateTasks("test");
  let matched = 0;
  for (const name of databaseNames("test")) {
    const queries = tasks.filter((task) => task.database === name).map((task) => task.sql);
    matched += await compareWithPython({ script: generateDatabase(name).script }, queries);
  }
  expect(matched).toBeGreaterThan(20);
});
