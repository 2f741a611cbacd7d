import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { executionMatch } from "../../../src/envs/sql/match.ts";
import { closeOperators, sqlIn } from "../../../src/envs/sql/sql-text.ts";
import { goldOf, PETS, rowsOf } from "./fixtures.ts";

const pets = { script: PETS };
const BY_AGE = "SELECT name FROM pets ORDER BY age";

describe("execution match", () => {
  test.each<[claim: string, gold: string, predicted: string, spider: boolean, bird: boolean]>([
    ["other rows", "SELECT name FROM pets", "SELECT kind FROM pets", false, false],
    ["another order, none asked for", "SELECT name FROM pets", BY_AGE, true, true],
    ["the wrong order", BY_AGE, `${BY_AGE} DESC`, false, true],
    ["a tie broken one way", BY_AGE, `${BY_AGE}, name`, true, true],
    ["a tie broken the other way", `${BY_AGE}; -- note`, `${BY_AGE}, name DESC`, true, true],
    ["one side of a tie at the LIMIT", `${BY_AGE} LIMIT 2`, "VALUES ('Pip'), ('Kit')", true, true],
    ["the other side of that tie", `${BY_AGE} LIMIT 2`, "VALUES ('Pip'), ('Tom')", true, true],
    ["a row that is not in the tie", `${BY_AGE} LIMIT 2`, "VALUES ('Pip'), ('Rex')", false, false],
    ["ORDER BY in a subquery only", `SELECT * FROM (${BY_AGE} LIMIT 9)`, `${BY_AGE} DESC`, true, true],
    ["order by in a string only", "SELECT name FROM pets WHERE kind != 'order by'", BY_AGE, true, true],
    ["a sorted UNION reversed", "SELECT 1 UNION SELECT 2 ORDER BY 1", "VALUES (2), (1)", false, true],
    ["duplicates dropped", "SELECT kind FROM pets", "SELECT DISTINCT kind FROM pets", false, true],
    [
      "DISTINCT left out of a count",
      "SELECT COUNT(DISTINCT kind) FROM pets",
      "SELECT COUNT(kind) FROM pets",
      false,
      false,
    ],
    ["columns swapped", "SELECT name, age FROM pets", "SELECT age, name FROM pets", true, false],
    ["columns swapped in one row only", "VALUES (1, 2), (3, 4)", "VALUES (1, 2), (4, 3)", false, false],
    ["an extra column", "SELECT name FROM pets", "SELECT name, age FROM pets", false, false],
    ["1.0 for 1", "SELECT 1, 10", "SELECT 1.0, 10", true, true],
    ["'1' for 1", "SELECT 1", "SELECT '1'", false, false],
    ["'' for NULL", "SELECT NULL, 1", "SELECT '', 1", false, false],
    ["a big integer that is off by one", "SELECT 9007199254740993", "SELECT 9007199254740992", false, false],
    ["no rows", "SELECT 1", "SELECT 1 WHERE 0", false, false],
  ])("%s", async (_, goldSql, predicted, spider, bird) => {
    const [gold, rows] = [await goldOf(pets, goldSql), await rowsOf(pets, predicted)];
    expect([executionMatch(gold, rows, "spider"), executionMatch(gold, rows, "bird")]).toEqual([spider, bird]);
  });

  test("forty equal columns do not take factorial time", async () => {
    const gold = await goldOf(pets, `SELECT ${"1, ".repeat(40)} 2`);
    expect(executionMatch(gold, [[...Array(40).fill(1), 3]], "spider")).toBe(false);
  });

  const permutations = <T>(items: T[]): T[][] =>
    items.length === 0
      ? [[]]
      : items.flatMap((item, at) => permutations(items.toSpliced(at, 1)).map((rest) => [item, ...rest]));

  test("a result matches exactly when some way of breaking the ties gives it", async () => {
    const small = fc.integer({ min: 0, max: 2 });
    const table = fc.array(fc.tuple(small, fc.integer({ min: 0, max: 3 })), { minLength: 3, maxLength: 5 });
    const property = fc.asyncProperty(table, small, small, fc.boolean(), async (rows, offset, more, commaForm) => {
      const limit = more + 1;
      const cut = commaForm ? `LIMIT ${offset}, ${limit}` : `LIMIT ${limit} OFFSET ${offset}`;
      const values = rows.map((row) => `(${row})`).join();
      const gold = await goldOf(pets, `WITH t(k, v) AS (VALUES ${values}) SELECT v FROM t ORDER BY k ${cut}`);
      const shown = (order: typeof rows) => order.slice(offset, offset + limit).map(([, value]) => [value]);
      const orders = permutations(rows);
      const sorted = orders.filter((order) => order.every(([key], at) => at === 0 || order[at - 1]![0] <= key));
      const right = new Set(sorted.map((order) => String(shown(order))));
      for (const order of orders) {
        expect(executionMatch(gold, shown(order), "spider")).toBe(right.has(String(shown(order))));
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });
});

describe("reading SQL", () => {
  test("split operators are closed outside strings only", () => {
    expect(closeOperators("a > = 1 AND b ! = '< =' -- > =")).toBe("a >= 1 AND b != '< =' -- > =");
  });

  test.each([
    [
      "First ```sql\nSELECT 1\n```\nFinal SQL query:\n```sql\nSELECT sql, value FROM t\n```",
      "SELECT sql, value FROM t",
    ],
    ["```\r\nSELECT ';'\r\n```", "SELECT ';'"],
    ["```sql SELECT 1```", "SELECT 1"],
    ["```SELECT\n1```", "SELECT\n1"],
    ["```sql\nSELECT 1 FROM", "SELECT 1 FROM"],
    ["We select with care: SELECT a\nFROM t\n\nThat is all.", "SELECT a\nFROM t"],
    ["I do not know.", ""],
  ])("the SQL in %j is found", (reply, sql) => expect(sqlIn(reply)).toBe(sql));
});
