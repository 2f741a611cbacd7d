import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { attemptsAt, listTasks } from "../../src/store/runs.ts";
import type { Store } from "../../src/store/store.ts";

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

/** The command line, in a process that is killed if it outlives the test. */
export function startCli(cwd: string, ...args: string[]) {
  const loader = new URL("../../scripts/run-typescript.mjs", import.meta.url).href;
  const child = spawn(process.execPath, ["--import", loader, inCheckout("src/cli/main.ts"), ...args], { cwd });
  onTestFinished(() => void child.kill("SIGKILL"));
  const ended = Promise.all([once(child, "close"), text(child.stdout), text(child.stderr)]);
  return { child, result: ended.then(([[code], stdout, stderr]) => ({ code, stdout, stderr })) };
}
