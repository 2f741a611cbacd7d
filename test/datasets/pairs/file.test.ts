import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { turnloom } from "../../support/cli.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { fileOf } from "../recorded.ts";
import { linesIn, pairsOf, splitIn } from "./fixtures.ts";

function trajectory(name: string, planned: boolean, fixed: boolean, schema = "") {
  return {
    planner_prompt: `${schema}plan é`,
    planner_output: `plan ${name}`,
    validator_prompt: `review ${name}`,
    validator_output: `critique ${name}`,
    fixer_prompt: "fix",
    fixer_output: `fix ${name}`,
    is_planner_correct: planned,
    is_fixed_correct: fixed,
  };
}

const question = (text: string, trajectories = [trajectory("a", true, false), trajectory("b", false, true)]) => ({
  question: text,
  db_id: "db",
  trajectories,
});
const questions = (count: number) => Array.from({ length: count }, (_, at) => question(`Q${at}`));
const jsonl = (rows: object[]) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");

function contents(out: string) {
  const files = readdirSync(out, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return Object.fromEntries(
    files.map(({ parentPath, name }) => [join(parentPath, name), readFileSync(join(parentPath, name), "latin1")]),
  );
}

test("the first two winners are crossed with the first two losers, and only then are bad pairs dropped", async () => {
  const trajectories = [..."abcdef"].map((name, at) => trajectory(name, at % 2 === 0, false));
  trajectories[1].planner_output = " plan a\u0085";
  trajectories[2].planner_output = "";
  const { out, sets } = await pairsOf(fileOf(jsonl([question("Q", trajectories)])));
  expect(linesIn(out, "planner_pairs_independent")).toEqual([
    { prompt: "plan é", chosen: "plan a", rejected: "plan d", db_path: null, question: "Q", db_id: "db" },
  ]);
  expect(sets.planner_pairs_independent).toMatchObject({
    skipped: { equal_sides: 1, empty_side: 2 },
    train_dpo: 1,
    test_dpo: 0,
  });
});

test.each([
  [2, 1],
  [20, 1],
  [200, 10],
])("of %i questions %i go to test, the same in every set, even when they come twice", async (count, held) => {
  const file = fileOf(jsonl([...questions(count), ...questions(count)]));
  const { out, sets } = await pairsOf(file);
  const sides = Object.values(sets).map(({ folder }) =>
    ["train_dpo", "test_dpo"].map((split) => [...new Set(splitIn(out, folder!, split).map((row) => row.question))]),
  );
  expect(sides).toEqual(Array(4).fill(sides[0]));
  expect(sides[0].map((side) => side.length)).toEqual([count - held, held]);
});

test("a set's only question stays in training, whatever the seed", async () => {
  const plannerOnly = question("Planned", [trajectory("a", true, true), trajectory("b", false, true)]);
  const file = fileOf(jsonl([question("Fixed"), plannerOnly]));
  for (const seed of [1, 2, 3, 4]) {
    const { sets } = await pairsOf(file, { seed });
    expect(sets.fixer_pairs_shared).toMatchObject({ train_dpo: 1, test_dpo: 0 });
    expect(sets.planner_pairs_independent).toMatchObject({ train_dpo: 1, test_dpo: 1 });
  }
});

test("the seed alone decides the split, and a large file's is near 5%", async () => {
  const rows = questions(1500);
  async function heldOut(list: object[], seed: number) {
    const { out } = await pairsOf(fileOf(jsonl(list)), { seed });
    return splitIn(out, "hf_fixer_shared", "test_dpo")
      .map((row) => row.question)
      .sort();
  }
  const first = await heldOut(rows, 1);
  expect(Math.abs(first.length / rows.length - 0.05)).toBeLessThan(0.015);
  expect(await heldOut(rows.toReversed(), 1)).toEqual(first);
  expect(await heldOut(rows, 2)).not.toEqual(first);
});

test("lines, rows and batches larger than any buffer come out whole", async () => {
  const schemas = [1e3, 1.1e6, 7e5, 0].map((length, at) => `${at}\n`.padEnd(length, 'é"x'));
  const rows = schemas.map((schema) =>
    question("Q", [trajectory("a", true, true, schema), trajectory("b", false, true, schema)]),
  );
  const { out } = await pairsOf(fileOf(jsonl(rows)));
  for (const written of [
    linesIn(out, "planner_pairs_independent"),
    splitIn(out, "hf_planner_independent", "train_dpo"),
  ]) {
    expect(written.map(({ prompt }, at) => prompt === `${schemas[at]}plan é`)).toEqual([true, true, true, true]);
  }
});

test("an empty set has an empty file and loses its stale folder, and --no-hf touches no folder", async () => {
  const { out } = await pairsOf(fileOf(jsonl(questions(3))));
  writeFileSync(join(out, "notes.txt"), "mine");
  mkdirSync(join(out, ".pairs-2147483646-killed"));
  const plannerOnly = fileOf(jsonl([question("Q", [trajectory("a", true, true), trajectory("b", false, true)])]));
  expect((await pairsOf(plannerOnly, { out, hf: false })).leftFolders).toHaveLength(4);
  await pairsOf(plannerOnly, { out });
  expect(readdirSync(out).filter((name) => !name.endsWith(".jsonl"))).toEqual(["hf_planner_independent", "notes.txt"]);
  expect(linesIn(out, "fixer_pairs_shared")).toEqual([]);
});

test.each([
  ['{"question": "Q", "trajectories": [{"planner_prompt": "cut', "cut short"],
  ["{'question': 'Q'}", "not valid at byte 2"],
  ["{}\r{}", "LF or CRLF"],
  ["[]", "not a JSON object"],
  ['{"question": "Q"}', 'no "trajectories"'],
  ['{"trajectories": []}', 'no "question"'],
  ['{"question": "Q", "trajectories": [null]}', "trajectory 1 must be an object"],
  ['{"question": "Q", "trajectories": [{"is_fixed_correct": "false"}]}', '"is_fixed_correct" must be true'],
  ['{"question": "Q", "trajectories": [{"planner_output": ["a"]}]}', '"planner_output" must be text'],
  ['{"question": "\xe9", "trajectories": []}', "not UTF-8"],
])("the bad line %s is an error with its number, and earlier output stays whole", async (bad, problem) => {
  const { out } = await pairsOf(fileOf(jsonl(questions(2))));
  const before = contents(out);
  const file = fileOf(Buffer.concat([Buffer.from(`${jsonl(questions(3))}\n`), Buffer.from(bad, "latin1")]));
  for (const hf of [true, false])
    await expect(pairsOf(file, { out, hf })).rejects.toThrow(new RegExp(`line 5: .*${problem}`));
  expect(contents(out)).toEqual(before);
});

test("an empty file is an error", async () => {
  await expect(pairsOf(fileOf("\n"))).rejects.toThrow("it has no questions");
});

test("a byte order mark, CRLF, blank lines and one indented array all give the same rows", async () => {
  const rows = questions(3);
  const texts = [
    jsonl(rows),
    `\uFEFF${jsonl(rows).replaceAll("\n", "\r\n \r\n").trim()}`,
    `\uFEFF${JSON.stringify(rows, null, 2)}`,
  ];
  const written = [];
  for (const text of texts) written.push(linesIn((await pairsOf(fileOf(text))).out, "fixer_pairs_shared"));
  expect(written[0]).toHaveLength(3);
  expect(written).toEqual(Array(3).fill(written[0]));
});

test("the command takes the original script's flags, and says what it counted and why a set is absent", async () => {
  const cwd = scratchFolder();
  const args = ["pairs", "--rollouts", fileOf(jsonl(questions(2))), "--output_dir", "made", "--no_hf", "--same-prompt"];
  const { code, stdout } = await turnloom(args, { cwd });
  expect(code).toBe(0);
  expect(stdout).toContain("Questions: 2. Trajectories: 4. Questions with mixed outcomes: 2 (100.0%).");
  expect(stdout).toMatch(/validator_pairs_collaborative +0 +0 +- +- +borrowed_prompt 2\n/);
  expect(stdout).toContain("There is no validator_pairs_independent: a critique has no label");
  expect(readdirSync(join(cwd, "made"))).toHaveLength(4);
  expect(existsSync(join(cwd, ".turnloom"))).toBe(false);
});
