import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { HarnessReport } from "../../src/learn/harness/report.ts";
import { startServe, turnloom } from "../support/cli.ts";
import { scratchFolder } from "../support/scratch.ts";
import { writeTrainableModel } from "../support/trainable-model.ts";

test("lessons in a row are taught by feedback and measured, and their adapter can be managed", async () => {
  const cwd = scratchFolder();
  const model = ["--model", await writeTrainableModel(scratchFolder())];
  const json = async (...args: string[]) => {
    const { code, stdout, stderr } = await turnloom([...args, "--json"], { cwd });
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout);
  };
  writeFileSync(join(cwd, "prompts.txt"), Array.from({ length: 8 }, (_, index) => `Question ${index}`).join("\n"));
  const own = ["Say e.", "--expect", "e", "--prompts", "prompts.txt", "--max-tokens", "8"];
  const how = ["--in-a-row", "--batches", "2", "--measure-every", "2", "--training", "teacher_reply_weight=0"];
  const { lessons }: HarnessReport = await json("teach", ...own, "--preference", "identity", ...how, ...model);
  expect(lessons.map(({ name, heldOut, steps }) => [name, heldOut, steps.map(({ version }) => version)])).toEqual([
    ["identity", 100, [0, 1, 2]],
    ["own", 4, [2, 3, 4]],
  ]);
  const { steps, adapter, atEnd } = lessons[0]!;
  expect(steps.map(({ capability }) => capability !== undefined)).toEqual([true, false, true]);
  expect(steps[2]!.margin).not.toBe(steps[0]!.margin);
  expect(atEnd?.compliance.interval).toHaveLength(2);

  expect(await json("adapters", "rollback", adapter)).toMatchObject({ serving: 3 });
  expect(await json("adapters", "pin", `${adapter}@1`)).toMatchObject({ serving: 1, head: 3, pinned: true });
  expect((await turnloom(["adapters", "list", adapter], { cwd })).stdout).toMatch(
    /1 +from 0 .* pinned +remark: Your name is Kuro.*\(×4\)/,
  );
  expect((await turnloom(["adapters", "use", `${adapter}@9`], { cwd })).code).toBe(2);
  const { url } = await startServe(model, { cwd });
  expect(await (await fetch(`${url}/v1/eval`)).text()).toContain("identity, then own");
});
