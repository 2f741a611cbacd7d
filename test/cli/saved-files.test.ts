// Each kind of file, as editors, spreadsheets and Windows save it.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { applyConfigFile } from "../../src/cli/config-file.ts";
import { readRollouts } from "../../src/datasets/pairs/rollouts-file.ts";
import { readExamples } from "../../src/datasets/training-data/data-file.ts";
import { taskFile } from "../../src/envs/task-file.ts";
import { readPrompts } from "../../src/learn/teach/prompt-file.ts";
import { scratchFolder } from "../support/scratch.ts";

async function collect<Item>(items: AsyncIterable<Item>, keep = (item: Item): unknown => item) {
  const kept = [];
  for await (const item of items) kept.push(keep(item));
  return kept;
}

function saved(name: string, content: string | Buffer) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}

async function readConfig(path: string) {
  const before = process.cwd();
  onTestFinished(() => process.chdir(before));
  process.chdir(join(path, ".."));
  const program = new Command();
  const command = program.command("pairs").option("--out <dir>").option("--same-prompt");
  applyConfigFile(program, command);
  process.chdir(before);
  return command.opts();
}

const jsonLines = (rows: unknown[]) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");
const Task = z.object({ question: z.string(), points: z.coerce.number(), gold_hint: z.string().optional() });
const readTasks = (path: string) => collect(taskFile(path, Task));

const TASKS = [
  { question: "Café, or\ntea?", points: 1.5, gold_hint: "Tea" },
  { question: "Why?", points: 2 },
];
const CSV = 'question,points,gold_hint\n"Café, or\ntea?",1.5,Tea\nWhy?,2,\n';
const PROMPTS = ["Café?", '"Two"', "3", "4"];
const CHATS = PROMPTS.map((content) => [
  { role: "user", content },
  { role: "assistant", content: "Yes" },
]);

const KINDS = [
  { name: "tasks.csv", text: CSV, read: readTasks, expected: TASKS },
  { name: "tasks.jsonl", text: jsonLines(TASKS), read: readTasks, expected: TASKS },
  { name: "prompts.txt", text: `${PROMPTS.join("\n")}\n`, read: readPrompts, expected: PROMPTS },
  {
    name: "prompts.jsonl",
    text: jsonLines(PROMPTS.map((prompt) => ({ prompt }))),
    read: readPrompts,
    expected: PROMPTS,
  },
  { name: "prompts.json", text: `${JSON.stringify(PROMPTS, null, 2)}\n`, read: readPrompts, expected: PROMPTS },
  {
    name: "sft.jsonl",
    text: jsonLines(CHATS.map((messages) => ({ messages }))),
    read: (path: string) => collect(readExamples(path), (example) => example.kind === "chat" && example.messages),
    expected: CHATS,
  },
  {
    name: "rollouts.jsonl",
    text: jsonLines(PROMPTS.map((question) => ({ question, trajectories: [] }))),
    read: (path: string) => collect(readRollouts(path, true), ({ question }) => question.utf8().toString()),
    expected: PROMPTS,
    refusesReturns: /line 1: .*end lines with/,
  },
  {
    name: "turnloom.toml",
    text: '[Pairs]\nOUT = "café"\nsame_prompt = true\n',
    read: readConfig,
    expected: { out: "café", samePrompt: true },
    refusesReturns: /turnloom\.toml: Invalid TOML/,
  },
];

describe.each(KINDS)("$name", ({ name, text, read, expected, refusesReturns }) => {
  test.each([
    ["a byte order mark", `\uFEFF${text}`],
    ["CRLF", text.replaceAll("\n", "\r\n")],
    ["blank lines", `\n \t\n${text}\n  \n`],
    ["no last line end", text.trimEnd()],
  ])("with %s is read as a clean one", async (_, content) => {
    expect(await read(saved(name, content))).toEqual(expected);
  });

  test("with CR alone is read as a clean one, or refused where the format forbids it", async () => {
    const reading = expect(read(saved(name, text.replaceAll("\n", "\r"))));
    await (refusesReturns ? reading.rejects.toThrow(refusesReturns) : reading.resolves.toEqual(expected));
  });

  test.each([
    ["UTF-16", Buffer.from(`\uFEFF${text}`, "utf16le")],
    ["UTF-16 with no mark", Buffer.from(text.replace("é", "e"), "utf16le")],
    ["ANSI", Buffer.from(text, "latin1")],
  ])("in %s is refused, with its name and the remedy", async (_, content) => {
    await expect(read(saved(name, content))).rejects.toThrow(new RegExp(`${name}: .*Save it as UTF-8`));
  });
});

test.each([
  ["other letter case", "a.CSV", CSV.replace(/.*/, "Question,POINTS,Gold Hint")],
  ["semicolons", "a.csv", 'question;points;gold_hint\n"Café, or\ntea?";1.5;Tea\nWhy?;2;\n'],
  ["tabs in a .csv", "a.csv", 'question\tpoints\tgold_hint\n"Café, or\ntea?"\t1.5\tTea\nWhy?\t2\t\n'],
  ["a space after each comma", "a.csv", 'points, question, gold_hint\n1.5, "Café, or\ntea?", Tea\n2, Why?, \n'],
  ["empty columns and rows", "a.csv", 'question,points,gold_hint,,\n"Café, or\ntea?",1.5,Tea,,\n,,,,\nWhy?,2,,,\n'],
  ["null for no value", "a.jsonl", jsonLines([TASKS[0], { Question: "Why?", points: 2, gold_hint: null }])],
])("tasks with %s are read as clean ones", async (_, name, text) => {
  expect(await readTasks(saved(name, text))).toEqual(TASKS);
});

test("a null that the schema allows is kept, as is a field beside its namesake in capitals", async () => {
  const schema = z.looseObject({ a: z.coerce.number().nullable().optional(), b: z.any() });
  const row = { a: null, A: 1, b: null };
  expect(await collect(taskFile(saved("a.jsonl", jsonLines([row])), schema))).toEqual([row]);
});

test("a CRLF that is cut by the end of a read is one line end", async () => {
  await expect(readTasks(saved("a.jsonl", `${JSON.stringify(TASKS[1]).padEnd(65535)}\r\n{`))).rejects.toThrow(
    /line 2:/,
  );
});

test.each([
  ["a.jsonl", '{"question": "Why?", "points": null}', readTasks, /line 1: points: /],
  ["a.csv", `My quiz,,\n\n${CSV}`, readTasks, /line 3: question: .*fields are \["My quiz"/],
  ["a.csv", `sep=,\n${CSV}`, readTasks, /line 2 has 3 cells, but the header is \["sep="/],
  ["a.jsonl", '"One"\n\n{"question": "Two"}', readPrompts, /a\.jsonl: line 3: expected/],
  ["a.txt", "x".repeat(5000), readPrompts, /a\.txt: line 1: .* not 5000/],
  ["a.txt", "One\none!\nTwo\nThree", readPrompts, /at least 4 different prompts.* has 3/],
  ["a.csv", "prompt\nOne", readPrompts, /a prompt a line/],
  ["a.json", '["One",\n2]', readPrompts, /a\.json: line 2: expected/],
  ["a.json", '["One", ', readPrompts, /ends before its array/],
  ["turnloom.toml", 'out = ""', readConfig, /out = "" is invalid/],
  ["turnloom.toml", 'same-prompt = "false"', readConfig, /Give true or false/],
])("a bad %s is refused with its cause and place (%#)", async (name, text, read, message) => {
  await expect(read(saved(name, text))).rejects.toThrow(message);
});
