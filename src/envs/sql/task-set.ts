// The options and the tasks that both SQL environments share.
import { z } from "zod";
import { UsageError } from "../../trace/errors.ts";
import { type Env, SPLITS, type TaskRequest } from "../env.ts";
import { type Databases, openDatabases } from "./databases.ts";
import { generateTasks } from "./generate/questions.ts";
import { faultOf } from "./gold.ts";
import { findLayout } from "./layout.ts";
import { readTasks } from "./read-tasks.ts";
import type { Rules, SqlTask } from "./task.ts";

export const DATA_OPTIONS = z.object({
  data: z.string().optional().describe("A Spider or BIRD folder, or a SQLite file. Generated tasks by default"),
  questions: z.string().optional().describe("The file of questions, where it is not beside the data"),
  difficulty: z.string().optional().describe("Only these grades, such as easy,medium"),
  rules: z.enum(["spider", "bird"]).optional().describe("Whose execution match applies. By the layout by default"),
  querySeconds: z.number().positive().max(3600).optional().describe("The deadline of one query"),
  cluster: z.enum(["database", "template"]).optional().describe("What intervals are clustered by"),
});

const QUERY_SECONDS: Record<Rules, number> = { spider: 5, bird: 30 };

type TaskSet = Pick<Env<SqlTask>, "tasks" | "cluster" | "split" | "evalSplit">;

export async function openTaskSet(
  options: z.output<typeof DATA_OPTIONS>,
): Promise<{ databases: Databases; taskSet: TaskSet }> {
  if (options.data === undefined && options.questions !== undefined) {
    throw new UsageError("The option questions needs --data, with the database that they ask about.");
  }
  const layout = options.data === undefined ? undefined : findLayout(options.data, options.questions);
  const rules = options.rules ?? layout?.rules ?? "spider";
  const databases = openDatabases(rules, 1000 * (options.querySeconds ?? QUERY_SECONDS[rules]));
  const fromFiles = layout && (await readTasks(layout));
  const hasSeveralDatabases = fromFiles?.some((task) => task.database !== fromFiles[0]!.database);
  const cluster = options.cluster ?? (hasSeveralDatabases ? "database" : "template");

  function tasks({ split, skip }: TaskRequest): Iterable<SqlTask> | AsyncIterable<SqlTask> {
    const all = fromFiles ?? (split ? [split] : SPLITS).flatMap(generateTasks);
    const wanted = ofDifficulty(all, options.difficulty).filter((task) => !split || task.split === split);
    // Generated tasks have an answer by construction.
    return fromFiles ? usable(wanted, databases, skip) : wanted;
  }

  const evalSplit = !layout || layout.heldOut.length > 0 ? "test" : undefined;
  return { databases, taskSet: { tasks, cluster: (task) => task[cluster], split: (task) => task.split, evalSplit } };
}

function ofDifficulty(tasks: SqlTask[], difficulty: string | undefined): SqlTask[] {
  if (difficulty === undefined) return tasks;
  const grades = difficulty.split(",").map((grade) => grade.trim());
  const known = new Set(tasks.flatMap((task) => task.difficulty ?? []));
  const unknown = grades.find((grade) => !known.has(grade));
  if (unknown !== undefined) {
    throw new UsageError(`No task has difficulty "${unknown}". The grades are: ${[...known].join(", ") || "none"}.`);
  }
  return tasks.filter((task) => task.difficulty !== undefined && grades.includes(task.difficulty));
}

async function* usable(tasks: SqlTask[], databases: Databases, skip: TaskRequest["skip"]): AsyncIterable<SqlTask> {
  const seen = new Set<string>();
  for (const task of tasks) {
    const fault = seen.has(task.id) ? "duplicate" : faultOf(await databases.run(task, task.sql));
    seen.add(task.id);
    if (fault) skip(fault);
    else yield task;
  }
}
