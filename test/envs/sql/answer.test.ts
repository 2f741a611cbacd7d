import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { isRightAnswer } from "../../../src/envs/sql/answer.ts";
import type { Row, Rows } from "../../../src/envs/sql/sandbox/protocol.ts";
import { shapingOf } from "../../../src/envs/sql/shaping.ts";
import { showResult } from "../../../src/envs/sql/show.ts";
import { sqlIn } from "../../../src/envs/sql/sql-text.ts";
import { goldOf, PETS, resultOf } from "./fixtures.ts";

const pets = { script: PETS };

describe("typed answers", () => {
  test.each<[gold: string, right: string[], wrong: string[]]>([
    [
      "SELECT 1200",
      ["1200", " 1200.0 ", "1,200", '"1200"', "```\n1200\n```", "Answer: 1200", "The answer is 1200.", "[1200]"],
      ["1201", "1200.4", "", "1200, 1201", "1200\n1200", "about 1200", "@rows"],
    ],
    ["SELECT 0", ["0", "0.0"], ["", "NULL", "0.001"]],
    ["SELECT 9007199254740993", ["9007199254740993"], ["9007199254740992"]],
    ["SELECT 100.0 / 3", ["33.3333", "33.333333333333336", "33.3", "33.6"], ["33.7", "-33.33", "NaN"]],
    ["SELECT 'Smith, Jo'", ["smith, jo", "'Smith, Jo'"], ["Smith", "Jo, Smith"]],
    ["SELECT 'a|b'", ["a|b", "a\\|b"], ["a"]],
    ["SELECT '007'", ["007"], ["7"]],
    ["SELECT ' Lyon '", ["Lyon", "' Lyon '"], ["Lyons"]],
    [
      "SELECT kind FROM pets",
      ["bird, cat, cat, dog", "dog\r\ncat\r\n\r\nbird\r\ncat", '["cat", "dog", "cat", "bird"]'],
      ["bird, cat, dog", "bird, cat, dog, dog", "bird, cat, cat, dog, fish"],
    ],
    [
      "SELECT name FROM pets ORDER BY age",
      ["Pip, Tom, Kit, Rex", "Pip, Kit, Tom, Rex"],
      ["Rex, Tom, Kit, Pip", "Tom, Pip, Kit, Rex"],
    ],
    [
      "SELECT name, weight FROM pets WHERE owner_id = 2",
      ["Kit | 3.5\nPip | NULL", "null|Pip, 3.5|Kit", "Kit, 3.5\nPip, NULL", '[["Pip", null], ["Kit", 3.5]]'],
      ["Kit | NULL\nPip | 3.5", "Kit, Pip", "Kit | 3.5\nPip | 0"],
    ],
    ["SELECT 2, 5", ["2 | 5", "2, 5", "[2, 5]"], ["2", "2\n5", "2 | 2"]],
  ])("%s", async (sql, right, wrong) => {
    const gold = await goldOf(pets, sql);
    expect([...right, ...wrong].filter((answer) => isRightAnswer(gold, answer, "spider"))).toEqual(right);
  });

  test("a degenerate reply is wrong, and neither an error nor a hang", async () => {
    const gold = await goldOf(pets, "SELECT 1");
    expect(isRightAnswer(gold, "[".repeat(20_000) + "]".repeat(20_000), "spider")).toBe(false);
    expect(sqlIn(`${"\n".repeat(1_000_000)}No.\n  select 2`)).toBe("select 2");
  });

  test("BIRD's rules ignore repeats, but not an order that was asked for", async () => {
    expect(isRightAnswer(await goldOf(pets, "SELECT kind FROM pets"), "bird, cat, dog", "bird")).toBe(true);
    expect(isRightAnswer(await goldOf(pets, "SELECT id FROM owners ORDER BY id"), "2, 1", "bird")).toBe(false);
  });

  test("any result that is shown whole is right when copied, and wrong without its last row", () => {
    const awkward = fc.string({ unit: fc.constantFrom(..."a1.,|\\'\"` \n\r[é"), maxLength: 6 });
    const cell = fc.oneof(fc.constant(null), fc.double({ noNaN: true }), fc.bigInt(), fc.uint8Array(), awkward);
    const table = (width: number) => fc.array(fc.array(cell, { minLength: width, maxLength: width }), { minLength: 1 });
    const property = fc.property(fc.integer({ min: 1, max: 3 }).chain(table), (rows: Row[]) => {
      const gold = { rows, tables: [], ordered: true, spans: rows.map((row) => ({ count: 1, pool: [row] })) };
      const lines = showResult({ kind: "rows", columns: ["a"], rows, capped: false, tables: [] }).split("\n");
      fc.pre(!lines.at(-1)!.startsWith("(Cut"));
      expect(isRightAnswer(gold, lines.slice(1).join("\n"), "spider")).toBe(true);
      expect(isRightAnswer(gold, lines.slice(1, -1).join("\n"), "spider")).toBe(false);
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

describe("shaping", async () => {
  const GOLD = "SELECT name FROM pets WHERE age > 1";
  const NEAR = "SELECT name FROM pets";
  const IDLE = ["SELECT 1", "VALUES ('Rex'), ('Tom'), ('Kit')", "SELECT * FROM owners", "SELECT * FROM pets"];
  const gold = await goldOf(pets, GOLD);
  const results = new Map<string, Rows>();
  for (const sql of [GOLD, NEAR, ...IDLE]) results.set(sql, await resultOf(pets, sql));
  const shaped = (calls: string[], correct = false) =>
    shapingOf(gold, { correct, calls, last: results.get(calls.findLast((call) => results.has(call)) ?? "") });
  const callsOf = (queries: string[]) =>
    fc.array(fc.constantFrom("describe pets", "sample pets", ...queries), { maxLength: 40, size: "max" });

  test("a query nearer the gold rows earns more, and the ideal trajectory neither gains nor loses", () => {
    expect(shaped([NEAR])).toBeGreaterThan(0);
    expect(shaped([GOLD])).toBeGreaterThan(shaped([NEAR]));
    expect(shaped(["describe pets", GOLD], true)).toBe(0);
  });

  test("idle calls never earn anything", () => {
    fc.assert(
      fc.property(callsOf(IDLE), (calls) => shaped(calls) <= 0),
      { seed: 1 },
    );
  });

  test("no calls before a query add to what that query earns alone", () => {
    const last = fc.constantFrom(...results.keys());
    const property = fc.property(
      callsOf([...results.keys()]),
      last,
      (calls, sql) => shaped([...calls, sql]) <= shaped([sql]),
    );
    fc.assert(property, { seed: 1 });
  });

  test("the most wasteful right answer beats the best wrong one", () => {
    const calls = callsOf([...results.keys()]);
    fc.assert(
      fc.property(calls, calls, (right, wrong) => 1 + shaped(right, true) > shaped(wrong)),
      { seed: 1 },
    );
  });
});
