// One run's access to its databases. Schemas and gold results are worked out once and remembered.
import { LRUCache } from "lru-cache";
import { generateDatabase } from "./generate/database.ts";
import { runGold } from "./gold.ts";
import type { Gold } from "./match.ts";
import type { Database, QueryResult } from "./sandbox/protocol.ts";
import { runSql } from "./sandbox/sandbox.ts";
import { describeTable, tableNames } from "./schema.ts";
import { closeOperators } from "./sql-text.ts";
import type { Rules, SqlTask } from "./task.ts";

type Place = Pick<SqlTask, "database" | "path">;

export interface Databases {
  readonly rules: Rules;
  run(place: Place, sql: string): Promise<QueryResult>;
  /** Rejects where the gold query fails. */
  gold(task: Place & Pick<SqlTask, "sql">): Promise<Gold>;
  tables(place: Place): Promise<string[]>;
  describe(place: Place, table: string, withExamples?: boolean): Promise<string>;
}

export function openDatabases(rules: Rules, timeoutMs: number): Databases {
  const scripts = new Map<string, string>();
  const tableLists = memo<string[]>(1024);
  const descriptions = memo<string>(4096);
  // Few, because a result can be large and a task's rollouts run close together.
  const golds = memo<Gold>(32);

  function databaseAt({ database, path }: Place): Database {
    if (path !== undefined) return { path };
    if (!scripts.has(database)) scripts.set(database, generateDatabase(database).script);
    return { script: scripts.get(database)! };
  }

  function run(place: Place, sql: string): Promise<QueryResult> {
    return runSql({ database: databaseAt(place), sql: rules === "spider" ? closeOperators(sql) : sql, timeoutMs });
  }

  const nameOf = (place: Place): string => place.path ?? place.database;
  return {
    rules,
    run,
    gold: (task) => golds([nameOf(task), task.sql], () => runGold((sql) => run(task, sql), task.sql)),
    tables: (place) => tableLists([nameOf(place)], () => tableNames(databaseAt(place))),
    describe: (place, table, withExamples) =>
      descriptions([nameOf(place), table, withExamples], () => describeTable(databaseAt(place), table, withExamples)),
  };
}

/** Remembers the last `max` results by key. A failure is forgotten, so that a retry really tries again. */
export function memo<T>(max: number): (key: unknown[], compute: () => Promise<T>) => Promise<T> {
  const cache = new LRUCache<string, Promise<T>>({ max });
  return (parts, compute) => {
    const key = JSON.stringify(parts);
    const known = cache.get(key);
    if (known) return known;
    const result = compute();
    cache.set(key, result);
    result.catch(() => cache.delete(key));
    return result;
  };
}
