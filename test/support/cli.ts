import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

const root = new URL("../../", import.meta.url);

/** The command line, run from source. */
export const TURNLOOM = [
  process.execPath,
  "--import",
  new URL("scripts/run-typescript.mjs", root).href,
  fileURLToPath(new URL("src/cli/main.ts", root)),
];

interface CliOptions {
  cwd: string;
  env?: Record<string, string>;
  command?: string[];
}

function start(args: string[], { cwd, env, command = TURNLOOM }: CliOptions) {
  const child = spawn(command[0], [...command.slice(1), ...args], {
    cwd,
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  return child;
}

export async function turnloom(args: string[], options: CliOptions) {
  const child = start(args, options);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  return { code, stdout, stderr };
}

/** `turnloom serve` on a free port, once it has printed its address. */
export function startServe(args: string[], options: CliOptions) {
  const child = start(["serve", "--port", "0", ...args], options);
  const stderr = text(child.stderr);
  return new Promise<{ url: string; welcome: string; child: ChildProcess }>((resolve, reject) => {
    child.stdout.once("data", (data) => resolve({ url: /http:\S+/.exec(data)![0], welcome: String(data), child }));
    child.once("exit", async () => reject(new Error(await stderr)));
  });
}
