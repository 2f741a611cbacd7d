// Runs untrusted SQL on SQLite compiled to WebAssembly, in worker threads. That build enforces its heap limit on
// every platform, a thread can be ended in the middle of any call, and no thread outlives a killed process.
import { availableParallelism } from "node:os";
import { extname } from "node:path";
import { Worker } from "node:worker_threads";
import { UsageError } from "../../../trace/errors.ts";
import { type Job, type JobReply, type QueryResult, timedOut } from "./protocol.ts";

const WORKER_FILE = new URL(`./worker${extname(import.meta.url)}`, import.meta.url);
const MAX_WORKERS = Math.min(4, Math.max(2, availableParallelism()));
/** SQLite stops itself at the deadline, except inside one long function call. Then its thread is ended. */
const GRACE_MS = 100;

const idle: Worker[] = [];
const waiting: (() => void)[] = [];
let running = 0;

/** Rejects only where the database or the sandbox is at fault. Time spent waiting for a worker is not counted. */
export async function runSql(job: Job): Promise<QueryResult> {
  if (running < MAX_WORKERS) running++;
  else await new Promise<void>((resolve) => waiting.push(resolve));
  try {
    const result = await runOnWorker(job);
    if (result.kind !== "unreadable") return result;
    const name = "path" in job.database ? job.database.path : "a generated database";
    throw new UsageError(`Cannot read ${name}: ${result.message}`);
  } finally {
    const next = waiting.shift();
    if (next) next();
    else running--;
  }
}

async function runOnWorker(job: Job): Promise<JobReply["result"]> {
  const worker = idle.pop() ?? new Worker(WORKER_FILE);
  worker.ref();
  const { result, spent } = await replyOf(worker, job);
  if (spent) {
    await worker.terminate();
  } else {
    worker.unref();
    idle.push(worker);
  }
  return result;
}

function replyOf(worker: Worker, job: Job): Promise<JobReply> {
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined;
    let settled = false;

    function settle(outcome: JobReply | Error): void {
      if (settled) return;
      settled = true;
      clearTimeout(timer);
      worker.off("message", onMessage).off("error", settle);
      if (outcome instanceof Error) reject(outcome);
      else resolve(outcome);
    }

    function onMessage(message: JobReply | "started"): void {
      const overdue: JobReply = { result: timedOut(job.timeoutMs), spent: true };
      // If this thread was busy, the reply may be waiting behind the timer. setImmediate lets it in first.
      if (message === "started") timer = setTimeout(() => setImmediate(settle, overdue), job.timeoutMs + GRACE_MS);
      else settle(message);
    }

    worker.on("message", onMessage).on("error", settle).postMessage(job);
  });
}
