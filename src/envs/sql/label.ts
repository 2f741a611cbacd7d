// Labels a query by running it beside the gold query.
import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Databases } from "./databases.ts";
import { executionMatch } from "./match.ts";
import type { SqlTask } from "./task.ts";

/** Gold that fails is none of these: it is an error, and never the model's loss. */
export type Label = "match" | "wrong_rows" | "bad_sql" | "timeout";

export async function labelSql(databases: Databases, task: SqlTask, sql: string): Promise<Label> {
  const paths = databases.rules === "spider" ? await suiteOf(task) : [task.path];
  for (const path of paths) {
    const gold = await databases.gold({ ...task, path });
    const result = await databases.run({ ...task, path }, sql);
    if (result.kind !== "rows") return result.kind === "timeout" ? "timeout" : "bad_sql";
    if (result.capped || !executionMatch(gold, result.rows, databases.rules)) return "wrong_rows";
  }
  return "match";
}

/** Spider's test suites put more databases of the same schema in `database/NAME/`, and all must agree. */
async function suiteOf({ path, database }: SqlTask): Promise<(string | undefined)[]> {
  if (path === undefined) return [path];
  const folder = dirname(path);
  if (basename(folder) !== database || basename(dirname(folder)) !== "database") return [path];
  const files = (await readdir(folder)).filter((file) => file.endsWith(".sqlite") && !file.startsWith("."));
  return [...new Set([path, ...files.sort().map((file) => join(folder, file))])];
}
