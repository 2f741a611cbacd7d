// The two servers under test, each in a process of its own, behind one interface.
import { join } from "node:path";
import { openStore } from "../src/store/store.ts";
import { loadTrace } from "../src/store/traces.ts";
import { leavesOf, tokensOf } from "../src/trace/graph.ts";
import { newId } from "../src/trace/ids.ts";
import type { Seat } from "./gateway-agent.ts";
import { inCheckout, verifiersCommand, withProgram } from "./programs.ts";

/** What a server holds of one conversation. */
export interface Recorded {
  calls: number;
  messages: number;
  branches: number;
  /** Empty for a relay. */
  tokens: number[];
}

export interface Server {
  port: number;
  /** Seats for new conversations. */
  open(count: number): Promise<Seat[]>;
  /** Ends the conversations of the last `open`. */
  collect(): Promise<Recorded[]>;
}

export interface Setup {
  scratch: string;
  stubUrl: string;
  /** A folder with a tokenizer and its template. Without one, the servers relay. */
  model?: string;
}

export function withTurnloom<T>({ scratch, stubUrl, model }: Setup, use: (server: Server) => Promise<T>): Promise<T> {
  const home = join(scratch, "home");
  const engine = model ? ["vllm", "--url", stubUrl, "--model", model] : ["openai", "--url", `${stubUrl}/v1`];
  const args = [inCheckout("dist/cli/main.js"), "serve", "--port", "0", "--home", home, "--engine", ...engine];
  return withProgram({ name: "turnloom serve", file: process.execPath, args }, async ({ nextLine }) => {
    let names: string[] = [];
    return use({
      port: Number(/127\.0\.0\.1:(\d+)/.exec(await nextLine())![1]),
      async open(count) {
        names = Array.from({ length: count }, newId);
        return names.map((name) => ({ path: `/t/${name}/v1/chat/completions`, key: "any" }));
      },
      collect: async () => readBack(home, names),
    });
  });
}

/** From the disk, not from the server's memory. */
function readBack(home: string, names: readonly string[]): Recorded[] {
  const store = openStore(home);
  try {
    return names.map((name) => {
      const trace = loadTrace(store, name)!;
      const { calls, nodes } = trace;
      const tokens = Array.from(tokensOf(nodes));
      return { calls: calls.length, messages: nodes.length, branches: leavesOf(trace).length, tokens };
    });
  } finally {
    store.close();
  }
}

/** With `saveTo`, each conversation that is collected goes to traces.jsonl in that folder. */
export function withVerifiers<T>(setup: Setup & { saveTo?: string }, use: (server: Server) => Promise<T>): Promise<T> {
  const { scratch, stubUrl, model = "", saveTo = "" } = setup;
  const command = verifiersCommand("interception.py", scratch, `${stubUrl}/v1`, model, saveTo);
  return withProgram(command, async ({ nextLine, ask }) =>
    use({
      port: Number(await nextLine()),
      open: async (count) =>
        (await ask<string[]>({ open: count })).map((key) => ({ path: "/v1/chat/completions", key })),
      collect: () => ask({ collect: true }),
    }),
  );
}
