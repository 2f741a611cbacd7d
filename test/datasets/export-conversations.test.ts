import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { exportConversations } from "../../src/datasets/export-conversations.ts";
import { type ParquetLayout, parquetOf } from "../../src/datasets/parquet.ts";
import { readExamples } from "../../src/datasets/training-data/data-file.ts";
import { trainingRows } from "../../src/datasets/training-data/rows.ts";
import { saveInfo } from "../../src/store/traces.ts";
import { chat, user } from "../gateway/chat.ts";
import { turnloom } from "../support/cli.ts";
import { scriptedModel, startGateway } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";
import { listTraces } from "../support/traces.ts";
import { toolRun } from "./pairs/fixtures.ts";
import { exported, recordedStore, rowsOf, SCHEMA } from "./recorded.ts";

async function exportedText(...args: Parameters<typeof exportConversations>) {
  const { lines, report } = exportConversations(...args);
  const written = await text(Readable.from(lines));
  return { written, rows: rowsOf(written), report };
}

async function readBack(written: string, layout?: ParquetLayout) {
  const file = join(scratchFolder(), layout ? "data.parquet" : "data.jsonl");
  writeFileSync(file, layout ? await buffer(parquetOf(written.split("\n").filter(Boolean), layout)) : written);
  const examples = await Readable.from(readExamples(file)).toArray();
  return examples.map((example) => ({ ...example, place: "", now: 0 }));
}

test.each(["trl-sft", "openai"] as const)("%s reads back as the tokens that were sampled", async (format) => {
  const { store, run, model } = await toolRun();
  const { written, report } = await exportedText(store, format, { run, minReward: 1 });
  expect(report).toEqual({ rows: 2, traces: 8, skipped: { low_reward: 6 } });
  const [row] = await trainingRows(model, (await readBack(written))[0]);
  expect([...row.tokens]).toEqual([...model.seen[1].prompt, ...model.seen[1].sampled]);
});

test("Parquet reads back as JSON Lines does, with numbers as they were spelled", async () => {
  const { store } = await recordedStore();
  const sft = (await exportedText(store, "trl-sft")).written;
  expect(sft).toContain(SCHEMA);
  const preference = (await exportedText((await toolRun()).store, "trl-preference")).written;
  const layouts = { "trl-sft": sft, "trl-preference": preference, samples: exported(store, "samples") };
  for (const [layout, written] of Object.entries(layouts)) {
    expect(await readBack(written, layout as ParquetLayout)).toEqual(await readBack(written));
  }
});

test("a reply that branches share has weight 0 after the first, and TRL gets no images", async () => {
  const { store } = await recordedStore();
  const { rows } = await exportedText(store, "openai", { tag: "nightly" });
  const weights = rows.map(({ messages }) => messages.map(({ weight = 1 }) => weight).join(""));
  expect(weights).toEqual(["11111", "11011", "111"]);
  expect(rows[0].messages[2].tool_calls[0].function.arguments).toBe('{"b": 2, "a": 1.0}');
  expect((await exportedText(store, "trl-sft", { trace: "relayed" })).report.skipped).toEqual({ not_text: 1 });
});

test("a reply that was cut off is not one to imitate", async () => {
  const { url, store } = await startGateway(await scriptedModel(["A long reply."]));
  await chat(url, [user("Hi")], { max_tokens: 3 });
  expect((await exportedText(store, "trl-sft")).report).toEqual({ rows: 0, traces: 1, skipped: { cut_off: 1 } });
});

test("traffic with no task is paired by its prompt, and the least reward binds only the chosen side", async () => {
  const { url, store } = await startGateway(await scriptedModel(["Good.", "Bad.", "Other.", "Unscored."]));
  for (const prompt of ["Hi", "Hi", "Bye", "Hi"]) await chat(url, [user(prompt)]);
  for (const [at, { info }] of listTraces(store).slice(0, 3).entries()) {
    await store.commit(() => saveInfo(store, { ...info, rewards: { given: { score: 1 - at, weight: 1 } } }));
  }
  const { rows, report } = await exportedText(store, "trl-preference", { minReward: 1 });
  expect(rows).toMatchObject([
    { prompt: [user("Hi")], chosen: [{ content: "Good." }], rejected: [{ content: "Bad." }] },
  ]);
  expect(report).toEqual({ rows: 1, traces: 4, skipped: { not_scored: 1, one_reply: 1 } });
  expect((await exportedText(store, "trl-preference", { minReward: 2 })).rows).toEqual([]);
});

test("dates and rewards narrow the formats that hold ids too", async () => {
  const { store } = await toolRun();
  for (const format of ["samples", "verifiers"] as const) {
    const choices = [{ minReward: 1 }, { since: 0 }, { until: 1 }, { since: Date.now() + 1000 }];
    expect(choices.map((choice) => rowsOf(exported(store, format, choice)).length)).toEqual([2, 8, 0, 0]);
  }
});

test("the command redacts text, and writes Parquet where the name says so", async () => {
  const { store } = await toolRun();
  const cwd = scratchFolder();
  writeFileSync(join(cwd, "hook.mjs"), 'export default (text) => text.replace("Three", "[number]");');
  const args = ["--format", "trl-preference", "--redact", "hook.mjs", "--out", "pairs.parquet", "--home", store.home];
  expect((await turnloom(["export", ...args], { cwd })).stderr).toContain("Rows written: 4.");
  const examples = await Readable.from(readExamples(join(cwd, "pairs.parquet"))).toArray();
  expect(examples[1].chosen).toMatchObject([{ content: "[number]." }]);
});
