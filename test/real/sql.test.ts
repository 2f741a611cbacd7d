import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type EvaluateOptions, evaluate } from "../../src/envs/evaluate.ts";
import { sqlPipelineEnv } from "../../src/envs/sql/pipeline-env.ts";
import { sqlEnv } from "../../src/envs/sql/sql-env.ts";
import { type Model, openModel } from "../../src/gateway/model.ts";
import { hasSpider, NO_SPIDER, SPIDER, sqliteFile } from "../envs/sql/fixtures.ts";
import { scratchStore, startGateway } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";
import { listTraces } from "../support/traces.ts";

describe.each(["the embedded model", "a relay"])("on %s", (route) => {
  let model: Model;
  beforeAll(async () => {
    model = await openModel({});
  });
  afterAll(() => model.close());

  /** The relay's upstream is a second gateway, on the embedded model. */
  async function run(env: typeof sqlEnv | typeof sqlPipelineEnv, options: EvaluateOptions) {
    const home = scratchStore();
    const choice: EvaluateOptions =
      route === "a relay"
        ? { engine: "openai", model: model.name, urls: [`${(await startGateway(model)).url}/v1`], apiKey: "any" }
        : { model };
    const settings = { maxTokens: 16, temperature: 1, seed: 1 };
    const summary = await evaluate(env, { ...choice, home, settings, ...options });
    const traces = listTraces(home);
    for (const { nodes, calls } of traces) {
      for (const { node, usage } of calls) {
        expect(usage!.completionTokens).toBeGreaterThan(0);
        expect(nodes[node!]!.logprobs.length).toBe(route === "a relay" ? 0 : usage!.completionTokens);
      }
    }
    return { summary, traces };
  }

  test("sql offers its four tools and scores every episode", async () => {
    const { summary, traces } = await run(sqlEnv, { limit: 2, set: { steps: 3 } });
    expect(summary).toMatchObject({ episodes: 2, scored: 2, errors: 0 });
    expect(traces).toHaveLength(2);
    for (const { nodes, info } of traces) {
      expect(nodes[0]!.tools!.map(({ name }) => name)).toEqual(["describe", "sample", "query", "answer"]);
      expect(Object.keys(info.rewards!)).toEqual(["correct", "shaping"]);
    }
  });

  test("sql-pipeline samples different plans from one prompt, and exports them", async () => {
    const file = join(scratchFolder(), "rollouts.jsonl");
    const { summary, traces } = await run(sqlPipelineEnv, { limit: 1, set: { plans: 2 }, export: file });
    expect(summary).toMatchObject({ episodes: 1, scored: 1, errors: 0 });
    expect(traces.map(({ info }) => info.agent).sort()).toEqual(["fixer", "planner", "validator"]);
    const [first, second] = JSON.parse(readFileSync(file, "utf8")).trajectories;
    expect(first.planner_prompt).toBe(second.planner_prompt);
    expect(first.planner_output).not.toBe(second.planner_output);
  });
});

test("the gold policy solves every Spider task that is kept, and the others are counted", async ({ skip }) => {
  skip(!hasSpider, NO_SPIDER);
  for (const env of [sqlEnv, sqlPipelineEnv]) {
    const summary = await evaluate(env, { home: scratchFolder(), policy: "gold", set: { data: SPIDER } });
    const skipped = { gold_empty: 40, gold_null: 4 };
    expect(summary).toMatchObject({ episodes: 597, errors: 0, accuracy: 1, reward: 1, skipped, clusters: 10 });
  }
});

test("a database of over 2 GB is scanned to its end in under 300 MB of memory", () => {
  const path = sqliteFile(`PRAGMA journal_mode = OFF; PRAGMA page_size = 65536; CREATE TABLE t (i, body);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 36000)
    INSERT INTO t SELECT i, zeroblob(60000) FROM n`);
  expect(statSync(path).size).toBeGreaterThan(2 ** 31);
  const sandbox = new URL("../../src/envs/sql/sandbox/sandbox.ts", import.meta.url).href;
  const job = { database: { path }, sql: "SELECT SUM(i), SUM(body = zeroblob(60000)) FROM t", timeoutMs: 300_000 };
  // Sampled, because on Linux a child inherits its parent's maxRSS.
  const program = `let peak = 0; setInterval(() => (peak = Math.max(peak, process.memoryUsage.rss())), 10).unref();
    import(${JSON.stringify(sandbox)}).then(({ runSql }) => runSql(${JSON.stringify(job)}))
    .then(({ rows }) => console.log(JSON.stringify({ rows, peak })))`;
  const loader = new URL("../../scripts/run-typescript.mjs", import.meta.url).href;
  const printed = execFileSync(process.execPath, ["--import", loader, "-e", program], { encoding: "utf8" });
  const { rows, peak } = JSON.parse(printed);
  expect(rows).toEqual([[(36000 * 36001) / 2, 36000]]);
  expect(peak).toBeLessThan(300e6);
});
