// The four tools of the `sql` environment. Every word here is in every prompt, so there are few.
import { z } from "zod";
import type { Episode } from "../episode.ts";
import { type EnvTool, tool } from "../tool.ts";
import { unquoted } from "./answer.ts";
import type { Databases } from "./databases.ts";
import { listTables } from "./schema.ts";
import { ALL_ROWS, clip, showResult } from "./show.ts";
import { quoteName } from "./sql-text.ts";
import type { SqlTask } from "./task.ts";

export type Exploration = {
  /** Each call before the answer, as its tool and argument. */
  calls: string[];
  /** The last query that ran. */
  lastSql?: string;
  /** Why the latest query failed, if it did. */
  lastError?: string;
  failedQueries: number;
  answered: boolean;
};

export interface Screen {
  /** What the latest query showed the model. */
  text: string;
}

export type SqlEpisode = Episode<SqlTask, Screen, Exploration>;

export const LONG_RESULT_HINT = ` Answer ${ALL_ROWS} to give them all.`;

/** Models often send a number or a list where the schema says string. */
const anyValueAsText = z.preprocess((value) => (typeof value === "string" ? value : JSON.stringify(value)), z.string());

export function sqlTools(databases: Databases): EnvTool<SqlEpisode>[] {
  function tableTool(
    name: string,
    description: string,
    show: (task: SqlTask, table: string) => Promise<string>,
  ): EnvTool<SqlEpisode> {
    return tool({
      name,
      description,
      parameters: z.object({ table_name: z.string() }),
      async run({ table_name }, { task, data }: SqlEpisode) {
        const wanted = unquoted(table_name.trim()).toLowerCase();
        data.calls.push(`${name} ${wanted}`);
        const tables = await databases.tables(task);
        const table = tables.find((known) => known.toLowerCase() === wanted);
        if (table !== undefined) return show(task, table);
        return `Error: no table ${clip(table_name)}. Tables: ${listTables(tables)}`;
      },
    });
  }

  return [
    tableTool("describe", "List a table's columns.", (task, table) => databases.describe(task, table)),
    tableTool("sample", "Show 5 rows of a table.", async (task, table) =>
      showResult(await databases.run(task, `SELECT * FROM ${quoteName(table)} LIMIT 5`)),
    ),
    tool({
      name: "query",
      description: "Run a SQLite SELECT.",
      parameters: z.object({ sql: z.string() }),
      async run({ sql }, { task, data, state }: SqlEpisode) {
        data.calls.push(`query ${sql.trim().replace(/\s+/g, " ")}`);
        const result = await databases.run(task, sql);
        state.text = showResult(result, LONG_RESULT_HINT);
        if (result.kind === "rows") {
          data.lastSql = sql;
          delete data.lastError;
        } else {
          data.lastError = state.text;
          data.failedQueries++;
        }
        return state.text;
      },
    }),
    tool({
      name: "answer",
      description: "Give the final value, or rows as query shows them.",
      parameters: z.object({ value: anyValueAsText }),
      run({ value }, episode: SqlEpisode) {
        // Of several answers in one turn, the first stands.
        if (!episode.data.answered) episode.end(value);
        episode.data.answered = true;
        return "Done.";
      },
    }),
  ];
}
