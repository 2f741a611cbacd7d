import { statSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { openStore } from "../../src/store/store.ts";
import { bytesToTokens, tokensToBytes } from "../../src/store/token-bytes.ts";
import { deleteTrace, loadTrace, saveTrace } from "../../src/store/traces.ts";
import type { Trace, TraceNode } from "../../src/trace/trace.ts";
import { scratchFolder } from "../support/scratch.ts";

const LONG = "nul \0, a lone \ud800 and 汉字. ".repeat(100);

function traceOf(id: string, own: Partial<TraceNode> = {}): Trace {
  const node: TraceNode = {
    message: { role: "tool", toolCallId: `call-${id}`, content: LONG },
    sampled: false,
    tokens: Uint32Array.of(1, 300, 200_000),
    logprobs: new Float32Array(),
    createdAt: 1,
  };
  return { info: { id, startedAt: 1 }, nodes: [{ ...node, ...own }], calls: [] };
}

test("ids are written as LEB128, and any come back", () => {
  // The examples of the DWARF standard.
  expect([...tokensToBytes(Uint32Array.of(2, 127, 128, 12_857))]).toEqual([2, 127, 0x80, 1, 0xb9, 100]);
  const roundTrip = fc.property(fc.uint32Array(), (ids) => {
    expect(bytesToTokens(tokensToBytes(ids))).toEqual(ids);
  });
  fc.assert(roundTrip, { seed: 1 });
});

test("a long message is stored once, and goes with the last trace that holds it", async () => {
  const store = openStore(scratchFolder());
  const bodies = () => store.sql("SELECT count(*) AS count FROM bodies").get().count;
  await store.commit(() => ["a", "b"].map((id) => saveTrace(store, traceOf(id))));
  expect(bodies()).toBe(1);
  await store.commit(() => deleteTrace(store, "a"));
  expect(loadTrace(store, "b")).toEqual(traceOf("b"));
  await store.commit(() => deleteTrace(store, "b"));
  expect(bodies()).toBe(0);
  store.close();
});

test("long messages that differ only in tokens, tools or reasoning each come back as they were", async () => {
  const traces = [
    traceOf("plain"),
    traceOf("tokens", { tokens: Uint32Array.of(1, 300, 200_001) }),
    traceOf("none", { tokens: new Uint32Array() }),
    traceOf("tools", { tools: [{ name: "read", parameters: '{"a":1.0}' }] }),
    traceOf("reasoning", { message: { role: "assistant", content: LONG, reasoning: LONG.repeat(10) } }),
  ];
  const store = openStore(scratchFolder());
  await store.commit(() => traces.map((trace) => saveTrace(store, trace)));
  expect(traces.map(({ info }) => loadTrace(store, info.id))).toEqual(traces);
  store.close();
});

test("a closed store leaves nothing in its log", async () => {
  const home = scratchFolder();
  const store = openStore(home);
  await store.commit(() => saveTrace(store, traceOf("a")));
  store.close();
  expect(statSync(join(home, "turnloom.db-wal"), { throwIfNoEntry: false })?.size ?? 0).toBe(0);
});
