// Turns files of questions into tasks, each with its split.
import { createHash } from "node:crypto";
import { parse } from "node:path";
import { z } from "zod";
import { SPLITS, type Split } from "../env.ts";
import { taskFile } from "../task-file.ts";
import { draw } from "../tasks.ts";
import type { Layout } from "./layout.ts";
import type { SqlTask } from "./task.ts";

const TEST_SHARE = 0.2;
const VALIDATION_SHARE = 0.1;

const FIELD_ALIASES: Record<string, string> = { query: "sql", gold_sql: "sql", database: "db_id" };
const text = z.string().trim().min(1);

/** Names in any case, and empty cells left out. Spider's `sql` is a parse tree, and is left out too. */
function tidied(row: unknown): unknown {
  if (typeof row !== "object" || row === null) return row;
  const fields = Object.entries(row).filter(([, value]) => typeof value !== "object" && String(value).trim() !== "");
  return Object.fromEntries(
    fields.map(([name, value]) => [FIELD_ALIASES[name.toLowerCase()] ?? name.toLowerCase(), String(value)]),
  );
}

const QUESTION = z.preprocess(
  tidied,
  z.object({
    question: text,
    sql: text,
    db_id: text.optional(),
    evidence: text.optional(),
    difficulty: text.optional(),
    split: z.enum(SPLITS).optional(),
  }),
);

const hashOf = (key: string): string => createHash("sha256").update(key).digest("hex").slice(0, 12);

export async function readTasks(layout: Layout): Promise<SqlTask[]> {
  const paths = new Map<string | undefined, string>();
  const tasks: (Omit<SqlTask, "split"> & { split?: Split })[] = [];
  for (const file of [...layout.questions, ...layout.heldOut]) {
    for await (const { db_id, split, ...question } of taskFile(file, QUESTION)) {
      const path = paths.get(db_id) ?? layout.pathOf(db_id);
      paths.set(db_id, path);
      const database = db_id ?? parse(path).name;
      // Paraphrases share a gold query, give or take case and spacing.
      const template = `${database}/${hashOf(question.sql.toLowerCase().replace(/[\s;]+/g, ""))}`;
      const id = `${database}/${hashOf(JSON.stringify([question.question, question.evidence, question.sql]))}`;
      tasks.push({ id, ...question, database, path, template, split: layout.heldOut.includes(file) ? "test" : split });
    }
  }
  const databases = new Set(tasks.flatMap((task) => (task.split ? [] : [task.database])));
  const splitOf = splitter([...databases], layout.heldOut.length > 0 ? 0 : TEST_SHARE);
  return tasks.map((task) => ({ ...task, split: task.split ?? splitOf(task) }));
}

/** By database where there are several, and else by gold query. */
function splitter(databases: string[], testShare: number): (task: Pick<SqlTask, "database" | "template">) => Split {
  if (databases.length < 2) {
    return ({ template }) => {
      const drawn = draw(template);
      return drawn < testShare ? "test" : drawn < testShare + VALIDATION_SHARE ? "validation" : "train";
    };
  }
  // Counted off, not drawn: among ten databases a draw often leaves a split with none.
  const ranked = databases.toSorted((a, b) => draw(a) - draw(b));
  const tests = Math.ceil(ranked.length * testShare);
  const heldOut = Math.min(ranked.length - 1, tests + Math.ceil(ranked.length * VALIDATION_SHARE));
  const ranks = new Map(ranked.map((database, rank) => [database, rank]));
  return ({ database }) => {
    const rank = ranks.get(database)!;
    return rank < tests ? "test" : rank < heldOut ? "validation" : "train";
  };
}
