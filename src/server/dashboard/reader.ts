// The server's end of worker.ts. A server whose dashboard nobody opens never starts the thread.
import { extname } from "node:path";
import { Worker } from "node:worker_threads";
import { CallError, messageOf } from "../../trace/errors.ts";
import type { Answer, ArgumentsOf, QueryName, Question } from "./worker.ts";

const WORKER_FILE = new URL(`./worker${extname(import.meta.url)}`, import.meta.url);

export interface Reader {
  /** Starts the thread ahead of the first query. */
  wake(): void;
  /** A query's result, as JSON. */
  ask<Name extends QueryName>(name: Name, ...values: ArgumentsOf<Name>): Promise<string>;
  close(): Promise<void>;
}

export function openReader(home: string): Reader {
  const waiting = new Map<number, (answer: Answer) => void>();
  let worker: Worker | undefined;
  let asked = 0;

  function wake(): Worker {
    if (worker) return worker;
    let message = "The server is stopping.";
    // By an import, since a worker refuses to start from a file if Node was given `--input-type`.
    const entry = `data:text/javascript,${encodeURIComponent(`import ${JSON.stringify(WORKER_FILE)};`)}`;
    worker = new Worker(new URL(entry), { workerData: home })
      .on("message", (answer: Answer) => waiting.get(answer.id)?.(answer))
      .on("error", (error) => {
        message = messageOf(error);
      })
      .on("exit", () => {
        worker = undefined;
        for (const [id, settle] of waiting) settle({ id, kind: "internal", message });
      });
    return worker;
  }

  return {
    wake,
    async ask(name, ...values): Promise<string> {
      const id = asked++;
      wake().postMessage({ id, name, values } satisfies Question);
      const answer = await new Promise<Answer>((resolve) => waiting.set(id, resolve));
      waiting.delete(id);
      if ("json" in answer) return answer.json;
      throw new CallError(answer.kind, answer.message);
    },
    async close(): Promise<void> {
      // It is asked to leave, since terminating a thread inside SQLite can abort the process.
      worker?.postMessage("close" satisfies Question);
      await new Promise((resolve) => (worker ? worker.once("exit", resolve) : resolve(undefined)));
    },
  };
}
