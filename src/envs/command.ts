// An agent that is another program.
import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { withScratchFolder } from "../engines/scratch-folder.ts";
import { agentEnvironment } from "../gateway/agent-environment.ts";
import { textOf } from "../trace/message.ts";
import type { Episode } from "./episode.ts";

/** What a program needs in order to start. None of these holds a secret. */
const INHERITED = ["PATH", "PATHEXT", "SystemRoot", "ComSpec", "LANG", "LC_ALL", "TZ"];
const LONGEST_ANSWER = 2 ** 24;

interface CommandOptions<Context> {
  /** Added to the clean environment. */
  env?: Record<string, string | undefined>;
  /** Fills the scratch folder, which is the command's working folder. */
  before?(folder: string, episode: Context): unknown;
  /** Sees the folder before it is removed, to copy what a scorer needs to `episode.data`. */
  after?(folder: string, episode: Context): unknown;
}

/**
 * Runs a program as the agent, with no shell, in a scratch folder and a clean environment that points OpenAI's and
 * Anthropic's SDKs at the gateway. The prompt is its standard input, and its standard output is the answer.
 * It is no sandbox: the program can do whatever you can.
 *
 * @example
 * agent: command(["python3", fileURLToPath(new URL("./agent.py", import.meta.url))])
 */
export function command<Task, State, Data>(
  argv: string[] | ((episode: Episode<Task, State, Data>) => string[]),
  options: CommandOptions<Episode<Task, State, Data>> = {},
): (episode: Episode<Task, State, Data>) => Promise<string> {
  return (episode) =>
    withScratchFolder(async (scratch) => {
      const [folder, home] = [join(scratch, "work"), join(scratch, "home")];
      await Promise.all([mkdir(folder), mkdir(home)]);
      await options.before?.(folder, episode);
      const env = {
        ...Object.fromEntries(INHERITED.map((name) => [name, process.env[name]])),
        ...Object.fromEntries(["HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"].map((name) => [name, home])),
        ...agentEnvironment(episode.origin, episode.apiKey),
        TURNLOOM_MODEL: episode.model,
        TURNLOOM_MCP_URL: episode.mcpURL,
        ...options.env,
      };
      const input = episode.messages.map(textOf).join("\n\n");
      const words = typeof argv === "function" ? argv(episode) : argv;
      if (!Array.isArray(words))
        throw new Error('command() runs no shell. Give it a list: ["python3", "/my/agent.py"].');
      // An episode that a limit has stopped is scored too, although its command may well have failed.
      return runProgram(words, { cwd: folder, env, input, signal: episode.signal }).finally(() =>
        options.after?.(folder, episode),
      );
    });
}

async function runProgram(
  [program, ...args]: string[],
  { cwd, env, input, signal }: { cwd: string; env: NodeJS.ProcessEnv; input: string; signal: AbortSignal },
): Promise<string> {
  const { spawn } = (await import("cross-spawn")).default;
  signal.throwIfAborted();
  // Detached, it leads a process group of its own.
  const child = spawn(program!, args, { cwd, env, detached: process.platform !== "win32", windowsHide: true });
  let [answer, complaints] = ["", ""];
  const end = (): void => void endTree(child);
  child.stdout!.setEncoding("utf8").on("data", (text) => {
    if (answer.length > LONGEST_ANSWER) return;
    answer += text;
    if (answer.length > LONGEST_ANSWER) end();
  });
  child.stderr!.setEncoding("utf8").on("data", (text) => {
    complaints = (complaints + text).slice(-1000);
  });
  // A program need not read its input.
  child.stdin!.on("error", () => {}).end(input);
  // What it leaves in the background would hold its output open.
  child.once("exit", () => kill(-child.pid!));
  signal.addEventListener("abort", end);
  try {
    const [code, killedBy] = await once(child, "close");
    if (answer.length > LONGEST_ANSWER) throw new Error(`${program} wrote more than ${LONGEST_ANSWER} characters.`);
    if (code !== 0) throw new Error(`${program} ended with ${killedBy ?? `exit code ${code}`}. ${complaints}`.trim());
    return answer.trim();
  } finally {
    signal.removeEventListener("abort", end);
  }
}

/** Descendants are listed as well as the group, since agents often give each shell a group of its own. */
async function endTree(child: ChildProcess): Promise<void> {
  if (child.pid !== undefined && child.exitCode === null && child.signalCode === null) {
    const { pidtree } = await import("pidtree");
    const descendants = await pidtree(child.pid).catch(() => []);
    child.kill("SIGKILL");
    for (const pid of descendants) kill(pid);
  }
  child.stdout!.destroy();
  child.stderr!.destroy();
}

/** A negative id names a process group. */
function kill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It has gone already, or this is Windows, which has no groups.
  }
}
