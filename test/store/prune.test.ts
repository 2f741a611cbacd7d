import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { indexSlice } from "../../src/server/dashboard/text-index.ts";
import { addFeedback, type Feedback, findFeedback } from "../../src/store/feedback.ts";
import { lockRun } from "../../src/store/locks.ts";
import { pruneStore } from "../../src/store/prune/prune.ts";
import { deleteAdapter } from "../../src/store/pruning.ts";
import { publishVersion } from "../../src/store/publish-version.ts";
import { addTask, findTask, listRuns, saveEpisode, saveRun } from "../../src/store/runs.ts";
import { databaseBytes, type Store } from "../../src/store/store.ts";
import { saveTrace } from "../../src/store/traces.ts";
import { findTraining } from "../../src/store/trainings.ts";
import { scratchStore } from "../support/gateway.ts";
import { listTraces } from "../support/traces.ts";

const [OLD, before, NEW] = [1000, 2000, 3000];

function addTrace(store: Store, id: string, { at = OLD, run = undefined as string | undefined, content = "Hi" } = {}) {
  const [tokens, logprobs] = [new Uint32Array(), new Float32Array()];
  saveTrace(store, {
    info: { id, startedAt: OLD, run },
    nodes: [{ message: { role: "assistant", content }, sampled: true, tokens, logprobs, createdAt: at }],
    calls: [{ id: `call-${id}`, node: 0, model: "m", settings: {}, startedAt: at, endedAt: at }],
  });
}

function addTraceWithFeedback(store: Store, id: string, fields: object) {
  addTrace(store, id);
  const usual = { id, trace: id, call: `call-${id}`, adapter: "a", kind: "remark", text: "No.", createdAt: OLD };
  addFeedback(store, { ...usual, ...fields } as Feedback);
}

function addRun(store: Store, id: string, { at = OLD, config = {} } = {}) {
  addTask(store, id, { id: "task", cluster: "c", data: "{}" }, 1);
  saveEpisode(store, findTask(store, id, "task")!, { rollout: 0, attempt: 0 } as never);
  saveRun(store, { id, env: "e", startedAt: OLD, rollouts: 1, config, skipped: {} });
  addTrace(store, `in-${id}`, { at, run: id });
}

function addTraining(store: Store, id: string, fields: object) {
  const usual = { id, input: "e", startedAt: OLD, updatedAt: OLD, status: "stopped", items: 1, checkpoint: 1 };
  const training = { ...usual, validations: [{ step: 1, value: 1, run: `${id}-1` }], notes: [], ...fields };
  store.sql("INSERT INTO trainings (id, data) VALUES (?, ?)").run(id, JSON.stringify(training));
  mkdirSync(join(store.home, "trainings", id), { recursive: true });
  writeFileSync(join(store.home, "trainings", id, "1"), "weights");
}

const tracesIn = (store: Store) => listTraces(store).map(({ info }) => info.id);

test("old traces go with their feedback, but for what pending feedback or living weights need", async () => {
  const store = scratchStore();
  const save = async (folder: string) => mkdirSync(folder);
  const origin = { feedback: ["taught", "thumbed"], update: "u" };
  await publishVersion(store, { adapter: "a", baseModel: "m", replaces: undefined, origin, save });
  store.commitDurably(() => {
    addTrace(store, "old");
    addTrace(store, "continued", { at: NEW });
    addTraceWithFeedback(store, "remarked lately", { status: "stored", createdAt: NEW });
    addTraceWithFeedback(store, "stored", { status: "stored" });
    addTraceWithFeedback(store, "thumbed", { status: "trained", version: 1, kind: "thumb" });
    addTraceWithFeedback(store, "pending", { status: "pending", adapter: "b" });
    addTraceWithFeedback(store, "taught", { status: "trained", version: 1 });
  });
  const counts = { traces: 3, feedback: 2, keptTraces: 2 };
  expect(await pruneStore(store, { before, dryRun: true })).toMatchObject(counts);
  expect(await pruneStore(store, { before, only: "runs" })).toMatchObject({ traces: 0 });
  expect(tracesIn(store)).toHaveLength(7);
  expect(await pruneStore(store, { before })).toMatchObject(counts);
  expect(tracesIn(store)).toEqual(["continued", "remarked lately", "pending", "taught"]);
  expect(findFeedback(store, "stored")).toBeUndefined();

  await deleteAdapter(store, "a");
  await pruneStore(store, { before });
  expect(tracesIn(store)).toEqual(["continued", "remarked lately", "pending"]);
});

test("a run goes whole or stays whole, and stays while it is going or a training can be resumed from it", async () => {
  const store = scratchStore();
  store.commitDurably(() => {
    for (const id of ["old", "going", "input", "abandoned"]) addRun(store, id);
    addRun(store, "resumed", { at: NEW });
    addTrace(store, "early-in-resumed", { run: "resumed" });
    addRun(store, "done-1", { config: { training: "done" } });
    addRun(store, "paused-1", { config: { training: "paused" } });
    addTraining(store, "abandoned", {});
    addTraining(store, "done", { status: "finished", chosen: { step: 1, version: "a@1" } });
    addTraining(store, "paused", { input: "input", updatedAt: NEW });
    addTraining(store, "on-traffic", { input: "traffic", updatedAt: NEW });
    addTrace(store, "traffic");
  });
  const release = lockRun(store, "going");
  const expected = { runs: ["done-1", "abandoned", "old"], trainings: ["abandoned"], traces: 3, keptTraces: 1 };
  expect(await pruneStore(store, { before, dryRun: true })).toEqual({ ...expected, feedback: 0 });
  expect(await pruneStore(store, { before, only: "traces" })).toMatchObject({ runs: [], traces: 0 });
  expect(await pruneStore(store, { before })).toMatchObject(expected);
  release();

  expect(listRuns(store).map(({ id }) => id)).toEqual(["paused-1", "resumed", "input", "going"]);
  expect(tracesIn(store)).toEqual(["in-going", "in-input", "in-resumed", "early-in-resumed", "in-paused-1", "traffic"]);
  expect(store.sql("SELECT * FROM episodes").all()).toHaveLength(4);
  expect(findTraining(store, "abandoned")).toMatchObject({ checkpoint: 0, validations: [] });
  expect(findTraining(store, "done")!.validations).toEqual([{ step: 1, value: 1 }]);
  expect(["abandoned", "paused"].map((id) => existsSync(join(store.home, "trainings", id)))).toEqual([false, true]);
  expect(await pruneStore(store, { before, only: "runs" })).toMatchObject({ runs: ["going"], trainings: [] });
});

test("the files shrink to about the size of an empty store, text index included", async () => {
  const store = scratchStore();
  store.sql("PRAGMA wal_checkpoint(TRUNCATE)").get();
  const empty = databaseBytes(store.home);
  store.commitDurably(() => {
    const words = () => randomBytes(5000).toString("hex").replace(/.{20}/g, "$& ");
    for (let index = 0; index < 150; index++) addTrace(store, `t${index}`, { content: words() });
  });
  while (await indexSlice(store));
  const full = databaseBytes(store.home);
  expect(full).toBeGreaterThan(10 * empty);
  const { traces, bytesFreed } = await pruneStore(store, { before });
  expect(databaseBytes(store.home)).toBeLessThan(1.2 * empty);
  expect({ traces, bytesFreed }).toEqual({ traces: 150, bytesFreed: full - databaseBytes(store.home) });
});
