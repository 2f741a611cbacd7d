// Finds the questions and the databases under `--data`: Spider's layout, BIRD's, or a user's own files.
import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { UsageError } from "../../trace/errors.ts";
import type { Rules } from "./task.ts";

export interface Layout {
  rules: Rules;
  /** Files of questions, to be split here. */
  questions: string[];
  /** Where a benchmark has training files, its dev file is the test set. */
  heldOut: string[];
  /** The SQLite file for a question's `db_id`, or for a question that has none. */
  pathOf(database: string | undefined): string;
}

const TRAIN_FILES = ["train_spider.json", "train_others.json", "train.json"];
const DEV_FILES = ["dev.json", "mini_dev_sqlite.json"];
const BIRD_FOLDERS = ["dev_databases", "train_databases"];
const DATABASE_FOLDERS = ["database", ...BIRD_FOLDERS, "databases", "."];
const SQLITE_EXTENSIONS = [".sqlite", ".sqlite3", ".db"];
const TASK_FILE = /\.(jsonl|ndjson|json|csv|tsv|parquet)$/i;

/** `data` is a folder, a SQLite file or a file of questions. What it leaves open is looked for beside it. */
export function findLayout(data: string, questionsFile: string | undefined): Layout {
  const path = resolve(data);
  const entry = statSync(path, { throwIfNoEntry: false });
  if (!entry) throw new UsageError(`--data: there is no ${path}.`);
  const folder = entry.isDirectory() ? path : dirname(path);
  const names = readdirSync(folder).filter((name) => !name.startsWith("."));
  const inFolder = (name: string): string => join(folder, name);
  const present = (wanted: string[]): string[] => wanted.filter((name) => names.includes(name)).map(inFolder);
  const isQuestions = entry.isFile() && TASK_FILE.test(path);

  function theOnly(candidates: string[], what: string, remedy: string): string {
    if (candidates.length === 1) return inFolder(candidates[0]!);
    const found = candidates.length === 0 ? `no ${what}` : `more than one ${what} (${candidates.join(", ")})`;
    throw new UsageError(`${folder} has ${found}. ${remedy}`);
  }

  function questionFiles(): Pick<Layout, "questions" | "heldOut"> {
    if (questionsFile !== undefined) return { questions: [resolve(questionsFile)], heldOut: [] };
    if (isQuestions) return { questions: [path], heldOut: [] };
    const [train, dev] = [present(TRAIN_FILES), present(DEV_FILES).slice(0, 1)];
    if (train.length > 0) return { questions: train, heldOut: dev };
    if (dev.length > 0) return { questions: dev, heldOut: [] };
    const files = names.filter((name) => TASK_FILE.test(name));
    const named = files.filter((name) => name.toLowerCase().startsWith("questions."));
    const remedy = "Name one with --set questions=FILE.";
    return { questions: [theOnly(named.length > 0 ? named : files, "file of questions", remedy)], heldOut: [] };
  }

  function pathOf(database: string | undefined): string {
    if (database === undefined) {
      if (entry?.isFile() && !isQuestions) return path;
      const files = names.filter((name) => SQLITE_EXTENSIONS.some((end) => name.toLowerCase().endsWith(end)));
      return theOnly(files, "SQLite file", "Give --data the file, or give each question a db_id.");
    }
    const files = SQLITE_EXTENSIONS.flatMap((end) => [join(database, database + end), database + end]);
    const found = DATABASE_FOLDERS.flatMap((parent) => files.map((file) => join(folder, parent, file))).find(
      existsSync,
    );
    if (found) return found;
    const usual = join("database", database, `${database}.sqlite`);
    throw new UsageError(`${folder} has no database for db_id "${database}", such as ${usual} or ${database}.sqlite.`);
  }

  return { rules: present(BIRD_FOLDERS).length > 0 ? "bird" : "spider", ...questionFiles(), pathOf };
}
