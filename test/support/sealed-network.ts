// Runs commands under strace, in a network namespace that has only loopback, so nothing that they try can leave.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "./scratch.ts";

const CALLS = "getsockname,connect,sendto,sendmsg,sendmmsg";

/** Starts a command line in a new namespace. */
export const SEALED = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];

/** Starts a command line in the namespace of a process that `SEALED` started. */
export const beside = (pid: number) => ["nsenter", `--target=${pid}`, "--user", "--net", "--preserve-credentials"];

/** `command` with no environment but `env`, so that no opt-out of this machine's does the product's work. */
export function traced(command: string[], env: Record<string, string> = {}) {
  const log = join(scratchFolder(), "calls");
  const variables = Object.entries({ PATH: process.env.PATH, HOME: scratchFolder(), ...env }).map((pair) =>
    pair.join("="),
  );
  // With -D the command keeps its process id, and takes signals as it would untraced.
  const strace = ["strace", "-D", "-f", "--seccomp-bpf", "-qq", `--trace=${CALLS}`, `--output=${log}`];
  return { command: [...strace, "env", "-i", ...variables, ...command], addressed: () => addressedIn(log) };
}

/** The calls that name a peer. Only a loopback port that the command itself holds is its own: a resolver's is not. */
function addressedIn(log: string) {
  const lines = readFileSync(log, "utf8").split("\n");
  const portIn = (line: string) => /_port=htons\((\d+)\)/.exec(line)?.[1];
  const held = new Set(lines.filter((line) => line.includes("getsockname")).map(portIn));
  const isOwn = (line: string) => line.includes('"127.0.0.1"') && held.has(portIn(line));
  const calls = lines.filter((line) => /sa_family=AF_(INET|UNIX)/.test(line) && !line.includes("getsockname"));
  return { own: calls.filter(isOwn), others: calls.filter((line) => !isOwn(line)) };
}
