// The processes that a benchmark starts. Each ends when the function that uses it does.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { pythonEnv, pythonIn } from "../test/support/python.ts";

export interface Command {
  name: string;
  file: string;
  args: string[];
  env?: NodeJS.ProcessEnv;
}

export interface Program {
  pid: number;
  nextLine(): Promise<string>;
  /** Sends one line of JSON, and parses the line that answers it. */
  ask<Answer>(question: unknown): Promise<Answer>;
}

export function inCheckout(path: string): string {
  return fileURLToPath(new URL(`../${path}`, import.meta.url));
}

/** Its output goes to standard error, to keep `--json` clean. */
export function runToEnd(file: string, ...args: string[]): void {
  execFileSync(file, args, { cwd: inCheckout(""), stdio: ["ignore", process.stderr, process.stderr] });
}

/** With `scratch` as its home, it finds no login to upload with, and leaves no cache behind. */
export function verifiersCommand(script: string, scratch: string, ...args: string[]): Command {
  const offline = { HOME: scratch, HF_HUB_OFFLINE: "1", NO_PROXY: "127.0.0.1", TRANSFORMERS_VERBOSITY: "error" };
  return {
    name: "verifiers",
    file: pythonIn(".venv-verifiers"),
    args: [inCheckout(`bench/peers/${script}`), ...args],
    env: { ...pythonEnv, ...offline },
  };
}

export async function withScratch<T>(use: (folder: string) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "turnloom-"));
  try {
    return await use(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export async function withProgram<T>(command: Command, use: (program: Program) => Promise<T>): Promise<T> {
  const child = spawn(command.file, command.args, { env: command.env, stdio: ["pipe", "pipe", "inherit"] });
  const closed = once(child, "close");
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  async function nextLine(): Promise<string> {
    const { done, value } = await lines.next();
    if (done) throw new Error(`${command.name} stopped without an answer.`);
    return value;
  }
  try {
    return await use({
      pid: child.pid!,
      nextLine,
      async ask(question) {
        child.stdin.write(`${JSON.stringify(question)}\n`);
        return JSON.parse(await nextLine());
      },
    });
  } finally {
    child.kill();
    await closed;
  }
}
