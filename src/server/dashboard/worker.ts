// Runs the queries whose time grows with the store, on a connection of its own, so that they never hold up a call.
import { parentPort, workerData } from "node:worker_threads";
import { openStore, type Store } from "../../store/store.ts";
import { CallError, type CallErrorKind, messageOf, UsageError } from "../../trace/errors.ts";

/** Loaded on demand, so that the first list of traces does not wait for the code of evals. */
const QUERIES = {
  traces: async () => (await import("./queries/traces.ts")).traces,
  trace: async () => (await import("./queries/traces.ts")).trace,
  updates: async () => (await import("./queries/updates.ts")).updates,
  update: async () => (await import("./queries/updates.ts")).update,
  runs: async () => (await import("./queries/runs.ts")).runs,
  run: async () => (await import("./queries/runs.ts")).run,
  grid: async () => (await import("./queries/runs.ts")).grid,
  comparison: async () => (await import("./queries/comparison.ts")).comparison,
  pairs: async () => (await import("./queries/pairs.ts")).pairs,
};

export type QueryName = keyof typeof QUERIES;
export type ArgumentsOf<Name extends QueryName> =
  Awaited<ReturnType<(typeof QUERIES)[Name]>> extends (store: Store, ...rest: infer Rest) => unknown ? Rest : never;

export type Question = { id: number; name: QueryName; values: unknown[] } | "close";
export type Answer = { id: number } & ({ json: string } | { kind: CallErrorKind; message: string });

const port = parentPort!;
const store = openStore(workerData);

port.on("message", async (question: Question) => {
  if (question === "close") {
    store.close();
    port.close();
    return;
  }
  const { id, name, values } = question;
  try {
    const query = (await QUERIES[name]()) as (store: Store, ...values: unknown[]) => unknown;
    port.postMessage({ id, json: JSON.stringify(await query(store, ...values)) } satisfies Answer);
  } catch (error) {
    const kind = error instanceof CallError ? error.kind : error instanceof UsageError ? "not_found" : "internal";
    port.postMessage({ id, kind, message: messageOf(error) } satisfies Answer);
  }
});
