import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineEnv } from "../../src/envs/env.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { taskFile } from "../../src/envs/task-file.ts";
import { readTasks } from "../../src/envs/tasks.ts";
import { scratchStore } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";
import { numbered } from "./support.ts";

const base = defineEnv({
  name: "base",
  tasks: [],
  prompt: () => "Go.",
  gold: () => ["ok"],
  rewards: { done: () => 1 },
});
const rows = [
  { q: 'Say "é",\nplease', n: 1 },
  { q: "日;\u2028本", n: 20 },
];

async function collect<T>(stream: AsyncIterable<T>) {
  const items: T[] = [];
  for await (const item of stream) items.push(item);
  return items;
}

function read(name: string, content: string | Uint8Array) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return collect(taskFile(path, z.object({ q: z.string(), n: z.coerce.number() })));
}

const columnData = [
  { name: "q", data: rows.map(({ q }) => q) },
  { name: "n", data: rows.map(({ n }) => BigInt(n)), type: "INT64" as const },
];

test.each([
  ["a.jsonl", rows.map((row) => JSON.stringify(row)).join("\n")],
  ["windows.JSONL", `\uFEFF${rows.map((row) => JSON.stringify(row)).join("\r\n\r\n")}\r\n `],
  ["a.json", `\uFEFF${JSON.stringify(rows, null, 2)}\r\n`],
  ["a.csv", '\uFEFF\r\nq, n\r\n"Say ""é"",\nplease",1\r\n,\n  \n 日;\u2028本, 20\r\n\r\n'],
  ["european.csv", '\uFEFF\r\n"q";"n"\r\n"Say ""é"",\nplease";1\r\n;\r\n"日;\u2028本";20\r\n'],
  ["lines.json", rows.map((row) => JSON.stringify(row)).join("\n")],
  ["a.tsv", 'q\tn\n"Say ""é"",\nplease"\t1\n日;\u2028本\t20'],
  ["a.parquet", new Uint8Array(parquetWriteBuffer({ columnData, rowGroupSize: 1 }))],
])("%s gives the same tasks", async (name, content) => {
  expect(await read(name, content)).toEqual(rows);
});

test.each([
  ["a.jsonl", '{"q":"a","n":1}\n\n{"q":', /a\.jsonl: line 3: /],
  ["a.jsonl", '{"question":"a","n":1}', /line 1: q: .*fields are \["question","n"\]/],
  ["a.jsonl", Buffer.from('{"q":"caf\xe9","n":1}', "latin1"), /Save it as UTF-8/],
  ["a.json", '{\n"q":"a","n":1}', /one array of tasks/],
  ["a.json", '[{"q":"a","n":1},', /ends before/],
  ["a.csv", "q|n\na|1", /one cell, "q\|n".*by commas/],
  ["a.csv", "q;n\na;1,5", /line 2: n: /],
  ["a.csv", "q,n\na,1,2", /line 2/],
  ["a.csv", "q,n,q\na,1,b", /two columns are named "q"/],
  ["a.csv", "q,n\na,", /line 2: n: /],
  ["a.json", '[{"q":"a","n":1},\n{"q":"b"}]', /line 2: n: /],
  ["a.xlsx", "", /must end in one of/],
])("a bad %s is refused with its cause and place", async (name, content, message) => {
  await expect(read(name, content)).rejects.toThrow(message);
});

test("a task keeps its id and split whatever its key order and its neighbours", async () => {
  const idsIn = async (tasks, split) =>
    (await collect(readTasks({ ...base, tasks }, { split, skip() {} }))).map(({ id }) => id);
  const pairs = fc.uniqueArray(fc.tuple(fc.nat(), fc.string()), { selector: String });
  const property = fc.asyncProperty(pairs, pairs, async (these, others) => {
    const tasks = these.map(([a, b]) => ({ a, b }));
    const grown = [...others, ...these.toReversed()].map(([a, b]) => ({ b, a }));
    const parts = [];
    for (const split of ["train", "validation", "test"]) {
      parts.push(...(await idsIn(tasks, split)));
      expect(await idsIn(grown, split)).toEqual(expect.arrayContaining(await idsIn(tasks, split)));
    }
    expect(parts.sort()).toEqual((await idsIn(tasks, undefined)).sort());
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("a cluster is never split, and the shares are about those asked for", async () => {
  const env = {
    ...base,
    tasks: numbered(2000),
    cluster: ({ id }) => `db${id >> 1}`,
    split: { validation: 0, test: 0.3 },
  };
  const held = await collect(readTasks(env, { split: "test", skip() {} }));
  expect(new Set(held.map(({ cluster }) => cluster)).size).toBe(held.length / 2);
  expect(held.length / 2000).toBeCloseTo(0.3, 1);
});

test("an endless generator is read up to the limit, and what is left out is counted by reason", async () => {
  function* tasks({ skip }) {
    for (let n = 0; ; n++) {
      if (n % 2) skip("odd");
      else yield { n: Math.max(n, 2) };
    }
  }
  const summary = await evaluate({ ...base, tasks }, { home: scratchStore(), policy: "gold", limit: 3 });
  expect(summary).toMatchObject({ tasks: 3, scored: 3, skipped: { odd: 3, duplicate: 1 } });
});

test.each([
  [
    [
      { id: 1, a: 1 },
      { id: 1, a: 2 },
    ],
    /Two different tasks .* id "1"/,
  ],
  [[{ a: 1 }, { when: new Date(0) }], /task 2 .*task.when is a Date/],
  [[], /has no tasks/],
])("the tasks %j are refused, and leave nothing behind", async (tasks, message) => {
  const home = scratchStore();
  await expect(evaluate({ ...base, tasks }, { home, policy: "gold" })).rejects.toThrow(message);
  expect(home.sql("SELECT * FROM run_tasks").all()).toEqual([]);
});
