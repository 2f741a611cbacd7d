import fc from "fast-check";
import { expect, test } from "vitest";
import { shortFloats } from "../../src/datasets/arrays.ts";
import { exportTraces } from "../../src/datasets/export.ts";
import { loadTrace, saveTrace } from "../../src/store/traces.ts";
import type { Trace } from "../../src/trace/trace.ts";
import { scratchStore } from "../support/gateway.ts";
import { listTraces } from "../support/traces.ts";
import { exported, imported, recordedStore, rowsOf, SCHEMA } from "./recorded.ts";

/** Without what an import adds. */
function recorded({ info: { imported: _, ...info }, nodes, calls }: Trace) {
  const plain = <Part extends object>(part: Part) => ({ ...part, extra: undefined });
  return { info: plain(info), nodes: nodes.map(plain), calls: calls.map(plain) };
}

test("a float32 prints in a form that reads back the same, and in few digits where it came from few", () => {
  const exact = fc.property(fc.float({ noNaN: true }), (value) =>
    Object.is(Math.fround(shortFloats(Float32Array.of(value))[0]), value),
  );
  fc.assert(exact, { seed: 1, numRuns: 2000 });
  expect(shortFloats(Float32Array.of(-0.1, -1e-7, -12.3456, 1 / 3))).toEqual([-0.1, -1e-7, -12.3456, 0.33333334]);
});

test("samples leave out judges, simulated users, failed episodes and relays, and count each", async () => {
  const { store, run } = await recordedStore();
  const { lines, report } = exportTraces(store, "samples");
  expect(rowsOf([...lines].join("")).map(({ task, reward }) => [task, reward])).toEqual([
    ...Array(3).fill(["sum", 1]),
    ["1", 1],
  ]);
  const skipped = { no_sampled_tokens: 1, judge: 1, simulated_user: 2, not_scored: 1 };
  expect(report).toEqual({ rows: 4, traces: 7, skipped });
  const counts = [{ run }, { tag: "nightly" }, { trace: "relayed" }, { run, tag: "nightly" }].map(
    (selection) => rowsOf(exported(store, "samples", selection)).length,
  );
  expect(counts).toEqual([1, 3, 0, 0]);
  expect(() => exportTraces(store, "samples", { run: "nope" })).toThrow('no run "nope"');
  expect(() => exportTraces(store, "samples", { trace: "nope" })).toThrow('no trace "nope"');
});

test("an eval's traces are grouped by episode, and an episode with no trace keeps its error", async () => {
  const { store, run } = await recordedStore();
  const [passed, failed, empty, ...others] = rowsOf(exported(store, "verifiers", { run }));
  expect(others).toEqual([]);
  expect(passed).toMatchObject({
    ok: true,
    env: { id: "capitals" },
    run: { type: "eval", id: run },
    task: { key: "1", data: { fields: { id: 1, timeout: "soon" } } },
    traces: [
      { agent: { name: "user", trainable: false } },
      { agent: { name: "main", trainable: true }, rewards: { judged: { score: 1, weight: 1 } } },
      { agent: { name: "judge", trainable: false } },
    ],
  });
  expect(failed).toMatchObject({
    ok: false,
    errors: [{ type: "HarnessError", message: expect.stringContaining("after a call") }],
  });
  expect(empty).toMatchObject({
    ok: false,
    traces: [],
    errors: [{ message: expect.stringContaining("before any call") }],
  });
});

test("export, import and export again give the same traces and the same file", async () => {
  const { store, run } = await recordedStore();
  const file = exported(store, "verifiers");
  expect(file).toContain(SCHEMA);
  const copy = await imported(file);
  for (const trace of listTraces(store)) expect(recorded(loadTrace(copy, trace.info.id)!)).toEqual(recorded(trace));
  expect(listTraces(copy).every(({ info }) => info.imported)).toBe(true);
  expect(rowsOf(exported(copy, "verifiers"))).toEqual(rowsOf(file));
  expect(rowsOf(exported(copy, "verifiers", { run }))).toHaveLength(3);
  expect(exported(copy, "samples")).toBe(exported(store, "samples"));
});

test("unknown logprobs, advantages, versions and unscored rewards survive the round trip", async () => {
  const store = scratchStore();
  const trace: Trace = {
    info: { id: "odd", startedAt: 1000.25, rewards: { late: { score: null, weight: 3 } } },
    nodes: [
      {
        message: { role: "assistant", content: "", reasoning: "Hm.", providerState: ["opaque"] },
        sampled: true,
        tokens: Uint32Array.of(1, 2, 3, 4),
        logprobs: Float32Array.of(Number.NaN, -Infinity, -0.3),
        advantages: Float32Array.of(0, 0.1, 0.1),
        createdAt: 2000,
      },
    ],
    calls: [
      {
        ...{ id: "reply", node: 0, model: "m", settings: {}, startedAt: 1500, endedAt: 2000 },
        ...{ version: { adapter: "a", number: 2 }, policyVersion: "7", finishReason: "content_filter" },
      },
    ],
  };
  await store.commit(() => saveTrace(store, trace));
  expect(recorded(loadTrace(await imported(exported(store, "verifiers")), "odd")!)).toEqual(recorded(trace));
});
