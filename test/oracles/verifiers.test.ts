import { expect, test } from "vitest";
import { exportTraces } from "../../src/datasets/export.ts";
import { exported, imported, recordedStore, rowsOf } from "../datasets/recorded.ts";
import { askOracle } from "../support/python.ts";

const verifiers = (file: string | null) => askOracle("verifiers-traces.py", file, ".venv-verifiers");

const branchesIn = (samples: string) =>
  rowsOf(samples).map(({ trace, reward, token_ids, mask, logprobs, advantages }) => {
    return { trace, reward, token_ids, mask, logprobs, advantages };
  });

test("verifiers loads our export and finds our samples, and its own rewrite of the file still holds them", async () => {
  const { store } = await recordedStore();
  const theirs = verifiers(exported(store, "verifiers"));
  expect(theirs.episodes).toEqual([
    { ok: true, turns: 4, agents: ["agent"] },
    { ok: false, turns: 1, agents: ["agent"] },
    { ok: true, turns: 3, agents: ["user", "main", "judge"] },
    { ok: false, turns: 2, agents: ["user", "main"] },
    { ok: false, turns: 0, agents: [] },
  ]);
  const samples = exported(store, "samples");
  expect(theirs.samples).toHaveLength(4);
  expect(branchesIn(samples)).toEqual(theirs.samples);

  // verifiers rounds logprobs to four decimals, which is all that these have.
  expect(rowsOf(samples)[0]).toHaveProperty("routed_experts");
  expect(exported(await imported(theirs.file), "samples")).toBe(samples);
});

test("a file that verifiers wrote gives its samples, and is exported as it came", async () => {
  const theirs = verifiers(null);
  const store = await imported(theirs.file);
  const { lines, report } = exportTraces(store, "samples");
  expect(theirs.samples).toHaveLength(3);
  expect(branchesIn([...lines].join(""))).toEqual(theirs.samples);
  expect(report.skipped).toEqual({ abandoned_compaction: 1, untrained_agent: 1, no_messages: 1 });

  const again = exported(store, "verifiers");
  expect(rowsOf(again)).toEqual(rowsOf(theirs.file));
  expect(again).toContain("9223372036854775809");
});
