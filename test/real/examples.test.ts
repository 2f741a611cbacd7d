import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { expect, onTestFinished, test, vi } from "vitest";
import { compareCommand } from "../../src/cli/commands/compare.ts";
import { initCommand } from "../../src/cli/commands/init.ts";
import { loadEnv } from "../../src/cli/load-env.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { callOf, inCheckout } from "../envs/support.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";

async function runExample(file: string, script: (prompt: string) => string, limit?: number) {
  const env = await loadEnv(inCheckout(`examples/${file}`));
  return evaluate(env, { home: scratchStore(), model: await scriptedModel(script), limit });
}

const toolResultIn = (prompt: string) => /<\|im_start\|>tool\n(.*?)<\|im_end\|>/.exec(prompt)?.[1];

test("each example is under 60 lines", () => {
  for (const file of readdirSync(inCheckout("examples"))) {
    expect(readFileSync(inCheckout(`examples/${file}`), "utf8").split("\n").length, file).toBeLessThan(60);
  }
});

test("the agent on the Vercel AI SDK answers from its tool", async () => {
  const summary = await runExample(
    "ai-sdk-agent.ts",
    (prompt) => toolResultIn(prompt) ?? callOf("countStock", { item: /How many (\w+)/.exec(prompt)![1] }),
  );
  expect(summary).toMatchObject({ scored: 5, accuracy: 1, estimates: { "metrics.toolCalls": { mean: 1 } } });
});

test("the command-line agent changes its episode through MCP", async () => {
  const script = (prompt: string) => toolResultIn(prompt) ?? callOf("switch_on", { room: "kitchen" });
  expect(await runExample("command-agent.ts", script, 1)).toMatchObject({ scored: 1, accuracy: 1 });
});

test("the judged task weighs its two judges", async () => {
  const summary = await runExample("judged.ts", (prompt) =>
    /Oslo|Lima|Cairo|Hanoi|A child|stays on/.test(prompt) ? "No." : "Yes.",
  );
  expect(summary).toMatchObject({ scored: 4, reward: 0.8 });
});

test("init writes an environment that runs with no node_modules, and compare reads its runs", async () => {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  const turnloom = (...args: string[]) =>
    new Command().addCommand(initCommand()).addCommand(compareCommand()).parseAsync(args, { from: "user" });
  const home = scratchStore();
  const file = join(home.home, "first.ts");
  await turnloom("init", file);
  await expect(turnloom("init", file)).rejects.toThrow(/exists already/);

  const env = await loadEnv(file);
  const wrong = await evaluate(env, { home, model: await scriptedModel(["-1"]) });
  const gold = await evaluate(env, { home, policy: "gold" });
  await turnloom("compare", wrong.run, gold.run, "--home", home.home, "--json");
  expect(JSON.parse(log.mock.lastCall![0])).toMatchObject({ verdict: "better", difference: 1, tasks: 20 });
});
