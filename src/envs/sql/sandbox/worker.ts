import { statSync } from "node:fs";
import { parentPort } from "node:worker_threads";
import { LRUCache } from "lru-cache";
import { messageOf } from "../../../trace/errors.ts";
import { type Connection, connect, heapBytes } from "./connection.ts";
import { type Database, type Job, type JobReply, LIMITS } from "./protocol.ts";

/** Longer SQL could nest deeply enough to overrun the stack unnoticed, and spoil the queries that follow. */
const STACK_SAFE_SQL_LENGTH = 4000;

const connections = new LRUCache<string, Connection>({ max: 16, dispose: (connection) => connection.close() });

/** A connection takes no locks and trusts its cached pages, so a file that has changed needs a new one. */
function keyOf(database: Database): string {
  if ("script" in database) return database.script;
  const files = [statSync(database.path), statSync(`${database.path}-wal`, { throwIfNoEntry: false })];
  return [database.path, ...files.flatMap((file) => [file?.size, file?.mtimeMs])].join();
}

function run(job: Job): JobReply {
  try {
    const key = keyOf(job.database);
    const connection = connections.get(key) ?? connect(job.database);
    connections.set(key, connection);
    parentPort!.postMessage("started");
    const result = connection.run(job);
    return { result, spent: heapBytes() > LIMITS.heapBytes / 2 || job.sql.length > STACK_SAFE_SQL_LENGTH };
  } catch (error) {
    // Thousands of nested subqueries overflow the WebAssembly stack.
    if (error instanceof Error && ["RuntimeError", "RangeError"].includes(error.name)) {
      return { result: { kind: "error", message: "the SQL is too deeply nested" }, spent: true };
    }
    const message = messageOf(error).replace(/^SQLITE_\w+: sqlite3 result code \d+: /, "");
    return { result: { kind: "unreadable", message }, spent: false };
  }
}

parentPort!.on("message", (job: Job) => parentPort!.postMessage(run(job)));
