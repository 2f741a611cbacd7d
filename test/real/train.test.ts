import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { turnloom } from "../support/cli.ts";
import { scratchFolder } from "../support/scratch.ts";
import { writeTinyModel } from "../support/tiny-model.ts";
import { tinyId, writeTinyTokenizer } from "../support/tiny-tokenizer.ts";

/** With KILL_AT set, the process dies while it scores that episode. */
const ENV = `
import { defineEnv } from "turnloom";
let scored = 0;
export default defineEnv({
  name: "letters",
  tasks: Array.from({ length: 30 }, (_, id) => ({ id })),
  prompt: ({ id }) => "n " + id,
  gold: () => "ok",
  settings: { maxTokens: 4 },
  accuracy: ({ answer }) => /[a-z]/.test(answer),
  rewards: {
    letters({ answer }) {
      console.log("noise from the environment");
      if (++scored === Number(process.env.KILL_AT)) process.kill(process.pid, "SIGKILL");
      return answer.replace(/[^a-z]/g, "").length;
    },
  },
});`;

test.each([
  { method: "sft", killAt: 7, resumedAt: 2 },
  { method: "grpo", killAt: 29, resumedAt: 3 },
])(
  "$method, killed in a step and resumed, gives the weights of an unbroken run",
  async ({ method, killAt, resumedAt }) => {
    const cwd = scratchFolder();
    await writeTinyTokenizer(writeTinyModel(join(cwd, "tiny"), { vocabSize: tinyId("</tool_call>") + 1 }));
    writeFileSync(join(cwd, "env.ts"), ENV);
    const flags = "--model tiny --steps 5 --batch-size 2 --group-size 4 --checkpoint-every 2 --validate-every 0 --json";
    const train = (adapter: string, env = {}) =>
      turnloom(["train", "env.ts", "--method", method, "--adapter", adapter, "--resume", ...flags.split(" ")], {
        cwd,
        env,
      });
    const weightsOf = (adapter: string) => join(cwd, ".turnloom/adapters", adapter, "1/adapter_model.safetensors");

    const whole = JSON.parse((await train("whole")).stdout);
    expect((await train("broken", { KILL_AT: String(killAt) })).code).not.toBe(0);
    expect(existsSync(weightsOf("broken"))).toBe(false);
    const resumed = await train("broken");

    expect(resumed.stderr).toContain(`resumed after step ${resumedAt}`);
    expect(JSON.parse(resumed.stdout)).toMatchObject({
      adapter: "broken@1",
      steps: 5,
      before: whole.before,
      after: whole.after,
    });
    expect(readFileSync(weightsOf("broken")).equals(readFileSync(weightsOf("whole")))).toBe(true);
  },
);

test("on the default model, SFT lowers its loss and GRPO's trainer agrees with its sampler", async () => {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, "env.ts"), ENV);
  const train = (flags: string) =>
    turnloom(["train", "env.ts", "--validate-every", "0", "--json", ...flags.split(" ")], { cwd });

  const sft = await train("--method sft --steps 2 --batch-size 2 --test-limit 0");
  const [first, second] = [...sft.stderr.matchAll(/loss (\S+)/g)].map(([, loss]) => Number(loss));
  expect(second).toBeLessThan(first!);
  const grpo = await train(
    "--method grpo --from letters-sft --steps 1 --batch-size 2 --temperature 0.8 --test-limit 2",
  );
  expect(Number(/gap (\S+)/.exec(grpo.stderr)![1])).toBeLessThan(1e-3);
  expect(JSON.parse(grpo.stdout)).toMatchObject({ adapter: "letters-grpo@1", from: "letters-sft@1", tasks: 2 });
});
