import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openStore } from "../../src/store/store.ts";
import { listTraces, loadTrace, saveInfo, saveTrace } from "../../src/store/traces.ts";
import type { Trace } from "../../src/trace/trace.ts";
import { scratchFolder } from "../support/scratch.ts";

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
  expect([...listTraces(store)].map(({ info }) => info.id)).toEqual(["a", "c"]);
  store.close();
});

test("a store from a newer release is refused untouched", () => {
  const home = scratchFolder();
  const store = openStore(home);
  store.sql("PRAGMA user_version = 99").run();
  store.close();
  const before = readFileSync(join(home, "turnloom.db"));
  expect(() => openStore(home)).toThrow(/newer Turnloom/);
  expect(readFileSync(join(home, "turnloom.db")).equals(before)).toBe(true);
});
