import { expect, test } from "vitest";
import { describeSummary } from "../../src/cli/eval-report.ts";
import { exportTraces } from "../../src/datasets/export.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { startFakeProvider } from "../support/fake-provider.ts";
import { scratchStore } from "../support/gateway.ts";
import { numbered } from "./support.ts";

const prices = { input: 2, cached: 0.5, output: 8 };
const apiKey = "sk-of-the-provider-0123456789";
const usage = { prompt_tokens: 1000, completion_tokens: 100, prompt_tokens_details: { cached_tokens: 400 } };
const choices = [{ index: 0, finish_reason: "stop", message: { role: "assistant", content: "ok" } }];
const replyWith = (usage?: object) => ({ http: { status: 200, body: { id: "r", model: "m", choices, usage } } });

/** Two episodes, each of one call and one question to the judge. */
async function run(script, options = {}, judge = {}) {
  const provider = await startFakeProvider(script);
  const rewards = { done: async ({ judge }) => (await judge("Well?")) === "ok" };
  const env = { name: "e", tasks: numbered(2), prompt: () => "Go.", judge, rewards };
  const home = scratchStore();
  const relay = { engine: "openai", model: "m", urls: [`${provider.url}/v1`], apiKey } as const;
  return { home, summary: await evaluate(env, { home, ...relay, concurrency: 1, ...options }) };
}

test("prices apply to fresh, cached and output tokens, and to a judge on the run's model", async () => {
  const { summary } = await run([replyWith(usage)], { prices });
  // 600 × 2 + 400 × 0.5 + 100 × 8 millionths of a dollar, twice.
  expect(summary.usage.cost).toBeCloseTo(0.0044, 10);
  expect(summary.judgeUsage.cost).toBeCloseTo(0.0044, 10);
  expect(describeSummary(summary)).toContain("$0.0044");
});

test("another model has only its own prices, and a provider's own figure wins", async () => {
  const costOfJudge = async (judge) => (await run([replyWith(usage)], { prices }, judge)).summary.judgeUsage.cost;
  expect(await costOfJudge({ model: "other" })).toBeNull();
  expect(await costOfJudge({ model: "other", prices: { input: 0, cached: 0, output: 5000 } })).toBe(1);
  expect((await run([replyWith({ ...usage, cost: 3 })], { prices })).summary.usage.cost).toBe(6);
});

test.each([
  ["no prices", [replyWith(usage)], {}],
  ["a figure for some calls only", [replyWith({ ...usage, cost: 3 }), replyWith(usage), replyWith(usage)], {}],
  ["no token counts", [replyWith()], { prices }],
])("with %s, the cost is unknown and not 0", async (_, script, options) => {
  const { summary } = await run(script, options);
  expect([summary.scored, summary.usage.cost]).toEqual([2, null]);
  expect(describeSummary(summary)).toContain("cost unknown");
});

test("the provider's key is in no summary or export, even where its error quotes it", async () => {
  const refusal = { http: { status: 401, body: { error: { message: `Wrong key: ${apiKey}` } } } };
  const { home, summary } = await run([replyWith(usage), refusal, refusal], {}, { apiKey });
  expect(summary.errorsByBlame).toEqual({ scorer: 1, provider: 1 });
  expect(JSON.stringify([summary, ...exportTraces(home, "verifiers").lines])).not.toContain(apiKey);
});
