import { once } from "node:events";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { expect, test } from "vitest";
import { openStore } from "../../src/store/store.ts";
import { loadTrace, saveInfo, saveTrace } from "../../src/store/traces.ts";
import type { Trace } from "../../src/trace/trace.ts";
import { scratchStore } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";
import { listTraces } from "../support/traces.ts";

test("a trace comes back as it was saved, odd text and wide ids included", async () => {
  const trace: Trace = {
    info: { id: "t", startedAt: 1, tags: ["x"] },
    nodes: [
      {
        message: { role: "assistant", content: "nul \0 and a lone \ud800" },
        sampled: true,
        tokens: Uint32Array.of(9, 1, 200_000).subarray(1),
        logprobs: Float32Array.of(-0.5, Number.NaN),
        advantages: Float32Array.of(1, -1),
        routing: { experts: Uint16Array.of(300, 2), layers: 1, topK: 1 },
        samplingMask: { ids: Uint32Array.of(1, 2, 3), counts: Uint32Array.of(1, 2) },
        createdAt: 2,
      },
    ],
    calls: [{ id: "c", node: 0, model: "m", settings: {}, startedAt: 1, endedAt: 2 }],
  };
  const home = scratchFolder();
  const store = openStore(home);
  await store.commit(() => saveTrace(store, trace));
  store.close();
  const reopened = openStore(home);
  expect(loadTrace(reopened, "t")).toEqual(trace);
  reopened.close();
});

test("a write that throws is undone without the others of its group", async () => {
  const store = openStore(scratchFolder());
  const results = await Promise.allSettled(
    ["a", "bad", "c"].map((id) =>
      store.commit(() => {
        saveInfo(store, { id, startedAt: 0 });
        if (id === "bad") throw new Error("no");
      }),
    ),
  );
  expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
  expect(listTraces(store).map(({ info }) => info.id)).toEqual(["a", "c"]);
  store.close();
});

test("a store that another process keeps locked says so, and takes the same write afterwards", async () => {
  const store = scratchStore();
  const other = openStore(store.home);
  const write = () => store.commit(() => saveInfo(store, { id: "a", startedAt: 0 }));
  store.sql("PRAGMA busy_timeout = 1").get();
  other.sql("BEGIN IMMEDIATE").run();
  await expect(write()).rejects.toMatchObject({ status: 503, message: expect.stringMatching(/another process/) });
  other.close();
  await write();
  expect(loadTrace(store, "a")).toBeDefined();
});

test("a process waits for another that is still setting the store up", async () => {
  const home = scratchFolder();
  const first = openStore(home);
  first.sql("PRAGMA journal_mode = DELETE").get();
  first.close();
  const holdLock = `const { parentPort, workerData } = require("node:worker_threads");
    const db = new (require("@photostructure/sqlite").DatabaseSync)(workerData);
    db.exec("BEGIN IMMEDIATE");
    parentPort.postMessage("locked");
    setTimeout(() => db.close(), 300);`;
  await once(new Worker(holdLock, { eval: true, execArgv: [], workerData: join(home, "turnloom.db") }), "message");
  const second = openStore(home);
  expect(second.sql("PRAGMA journal_mode").get().journal_mode).toBe("wal");
  second.close();
});
