import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { initCommand } from "../../src/cli/commands/init.ts";
import { loadEnv } from "../../src/cli/load-env.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { type Model, openModel } from "../../src/gateway/model.ts";
import { rewardOf } from "../../src/trace/graph.ts";
import { inCheckout } from "../envs/support.ts";
import { scratchStore } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";
import { listTraces } from "../support/traces.ts";

let model: Model;
beforeAll(async () => {
  model = await openModel();
});
afterAll(() => model.close());

async function runOn(file: string) {
  const home = scratchStore();
  const settings = { temperature: 0, maxTokens: 40 };
  const env = { ...(await loadEnv(file)), judge: { settings } };
  const summary = await evaluate(env, { home, model, limit: 2, retries: 0, settings, limits: { maxTurns: 2 } });
  return { summary, traces: listTraces(home) };
}

async function expectTrainableRollouts(file: string) {
  const { summary, traces } = await runOn(file);
  expect(summary).toMatchObject({ scored: 2, errors: 0 });
  const sampled = traces.flatMap(({ nodes }) => nodes.flatMap(({ logprobs }) => [...logprobs]));
  expect(sampled).toHaveLength(summary.usage.completionTokens);
  expect(traces.map(({ info }) => rewardOf(info))).toEqual([expect.any(Number), expect.any(Number)]);
}

test("the environment that init writes gives scored, token-exact rollouts on the default model", async () => {
  const file = join(scratchFolder(), "first.ts");
  await initCommand().parseAsync([file], { from: "user" });
  await expectTrainableRollouts(file);
});

test.each(["ai-sdk-agent.ts", "command-agent.ts"])("so does %s", (file) =>
  expectTrainableRollouts(inCheckout(`examples/${file}`)),
);

test("the default model, which says Yes to anything, is refused as a judge", async () => {
  const { summary } = await runOn(inCheckout("examples/judged.ts"));
  expect(summary).toMatchObject({ reward: null, errorsByBlame: { scorer: 2 } });
  expect(summary.failures[0].message).toMatch(/plainly wrong answer/);
});
