import type { Split } from "../env.ts";

/** Whose rules of execution match apply. */
export type Rules = "spider" | "bird";

export type SqlTask = {
  id: string;
  question: string;
  /** A hint that comes with the question, as in BIRD. */
  evidence?: string;
  /** The gold query. */
  sql: string;
  /** The database's name. With `template`, one of the two keys that tasks cluster by. */
  database: string;
  /** The SQLite file. A generated database has none, and is built again from its name. */
  path?: string;
  /** Shared by questions of one form: a generator's template, or paraphrases with one gold query. */
  template: string;
  difficulty?: string;
  split: Split;
};

export function questionOf({ question, evidence }: SqlTask): string {
  return evidence ? `Hint: ${evidence}\nQuestion: ${question}` : `Question: ${question}`;
}
