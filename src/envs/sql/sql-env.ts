// The `sql` environment: a question and table names in, a value out, and four tools between.
import { z } from "zod";
import { defineEnv, type GoldTurn, withOptions } from "../env.ts";
import type { Outcome } from "../episode.ts";
import { isRightAnswer, peeled } from "./answer.ts";
import { type Databases, memo } from "./databases.ts";
import { listTables } from "./schema.ts";
import { shapingOf } from "./shaping.ts";
import { ALL_ROWS } from "./show.ts";
import { questionOf, type SqlTask } from "./task.ts";
import { DATA_OPTIONS, openTaskSet } from "./task-set.ts";
import { type Exploration, LONG_RESULT_HINT, type Screen, type SqlEpisode, sqlTools } from "./tools.ts";

const OPTIONS = DATA_OPTIONS.extend({
  steps: z.int().min(2).default(15).describe("Tool calls in an episode, the answer among them"),
  shaping: z.boolean().default(false).describe("Whether the shaped reward counts, or is only reported"),
});

type SqlOutcome = Outcome<SqlTask, Exploration>;
type Grade = { correct: boolean; shaping: number };

export const sqlEnv = withOptions(OPTIONS, async (options) => {
  const { databases, taskSet } = await openTaskSet(options);
  const grades = memo<Grade>(1024);
  const graded = (outcome: SqlOutcome): Promise<Grade> =>
    grades([outcome.task.id, outcome.answer, outcome.data], () => grade(databases, outcome));

  return defineEnv<SqlTask, Screen, Exploration>({
    name: "sql",
    ...taskSet,
    setup: () => ({ text: "" }),
    data: () => ({ calls: [], failedQueries: 0, answered: false }),
    system: "Query the database, then call answer.",
    prompt: async (task) => `Tables: ${listTables(await databases.tables(task))}\n${questionOf(task)}`,
    tools: sqlTools(databases),
    limits: { maxToolCalls: options.steps, maxTurns: options.steps },
    gold: (episode) => idealTurns(databases, episode, options.steps),
    rewards: {
      correct: async (outcome) => ((await graded(outcome)).correct ? 1 : { score: 0, feedback: faultIn(outcome.data) }),
      shaping: { weight: options.shaping ? 1 : 0, score: async (outcome) => (await graded(outcome)).shaping },
    },
    accuracy: async (outcome) => (await graded(outcome)).correct,
    metrics: {
      answered: ({ data }) => data.answered,
      steps: ({ data }) => data.calls.length,
      failed_queries: ({ data }) => data.failedQueries,
    },
  });
});

/** The answer is copied from what `query` showed, as a model would have to. */
async function* idealTurns(databases: Databases, { task, state }: SqlEpisode, steps: number): AsyncIterable<GoldTurn> {
  const [gold, tables] = await Promise.all([databases.gold(task), databases.tables(task)]);
  const needed = gold.tables.flatMap((read) => tables.filter((table) => table.toLowerCase() === read));
  for (const table of needed.slice(0, steps - 2)) yield { tool: "describe", args: { table_name: table } };
  yield { tool: "query", args: { sql: task.sql } };
  const [_header, ...lines] = state.text.split("\n");
  yield { tool: "answer", args: { value: state.text.includes(LONG_RESULT_HINT) ? ALL_ROWS : lines.join("\n") } };
}

async function grade(databases: Databases, { task, data, answer }: SqlOutcome): Promise<Grade> {
  const gold = await databases.gold(task);
  const isWrittenRight = isRightAnswer(gold, answer, databases.rules);
  // Results are not stored with an episode, so the last query runs again where it matters.
  const result = isWrittenRight || data.lastSql === undefined ? undefined : await databases.run(task, data.lastSql);
  const last = result?.kind === "rows" && !result.capped ? result : undefined;
  const pointedTo = peeled(answer) === ALL_ROWS ? last : undefined;
  const correct = pointedTo ? isRightAnswer(gold, pointedTo.rows, databases.rules) : isWrittenRight;
  return { correct, shaping: shapingOf(gold, { correct, last, calls: data.calls }) };
}

function faultIn({ answered, lastError }: Exploration): string {
  const fault = answered ? "The answer is wrong." : "The answer tool was never called.";
  return lastError ? `${fault} The last query gave: ${lastError}` : fault;
}
