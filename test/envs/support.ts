import { fileURLToPath } from "node:url";
import { defineEnv } from "../../src/envs/env.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { attemptsAt, listTasks } from "../../src/store/runs.ts";
import type { Store } from "../../src/store/store.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";

export const inCheckout = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export const callOf = (name: string, args: unknown) =>
  `<tool_call>\n{"name": "${name}", "arguments": ${JSON.stringify(args)}}\n</tool_call>`;

export const numbered = (count: number) => Array.from({ length: count }, (_, id) => ({ id }));

/** Every attempt of a run, each with its task's id. */
export function episodesOf(store: Store, run: string) {
  return [...listTasks(store, run)].flatMap((task) =>
    attemptsAt(store, task).map((one) => ({ ...one, task: task.id })),
  );
}

export const node = (source: string, ...args: string[]) => [process.execPath, "-e", source, ...args];

export async function runAgent(change, options = {}) {
  const home = scratchStore();
  const env = defineEnv({
    name: "c",
    tasks: numbered(1),
    prompt: () => "$(hi); é",
    rewards: { done: () => 1 },
    ...change,
  });
  const { run } = await evaluate(env, { home, model: await scriptedModel(["ok"]), ...options });
  return episodesOf(home, run);
}
