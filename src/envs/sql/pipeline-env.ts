// The `sql-pipeline` environment: a planner writes SQL, a validator reviews it, and a fixer repairs what was rejected.
// An episode is a tree. Each stage may answer one prompt several times, and each leaf is a trajectory.
import { z } from "zod";
import { textOf } from "../../trace/message.ts";
import { defineEnv, withOptions } from "../env.ts";
import type { Episode, Outcome, Score } from "../episode.ts";
import { isCleanStop } from "../live-agent.ts";
import { type Databases, memo } from "./databases.ts";
import { type Label, labelSql } from "./label.ts";
import { attemptOf, fixerPrompt, idealReply, plannerPrompt, rejects, validatorPrompt } from "./pipeline-prompts.ts";
import { showResult } from "./show.ts";
import { sqlIn } from "./sql-text.ts";
import { questionOf, type SqlTask } from "./task.ts";
import { DATA_OPTIONS, openTaskSet } from "./task-set.ts";

const branches = z.int().min(1).max(16).default(1);
const OPTIONS = DATA_OPTIONS.extend({
  plans: branches.describe("Planner outputs for each question"),
  critiques: branches.describe("Validator outputs for each plan"),
  fixes: branches.describe("Fixer outputs for each critique that calls for one"),
});
type Branching = Pick<z.output<typeof OPTIONS>, "plans" | "critiques" | "fixes">;

type Turn = { reply: string; prompt: string; output: string };
type Trajectory = { planner: Turn; validator?: Turn; fixer?: Turn; plannerSql: string; finalSql: string };
type Tree = { trajectories: Trajectory[] };
type Labelled = Trajectory & { plannerLabel: Label; finalLabel: Label };

const FEEDBACK: Record<Exclude<Label, "match">, string> = {
  wrong_rows: "The query returns the wrong rows.",
  bad_sql: "The query does not run.",
  timeout: "The query is too slow.",
};

export const sqlPipelineEnv = withOptions(OPTIONS, async (options) => {
  const { databases, taskSet } = await openTaskSet(options);
  const labels = memo<Label>(10_000);

  function labelled({ task, data }: Outcome<SqlTask, Tree>): Promise<Labelled[]> {
    const labelOf = (sql: string): Promise<Label> => labels([task.id, sql], () => labelSql(databases, task, sql));
    return Promise.all(
      data.trajectories.map(async (trajectory) => ({
        ...trajectory,
        plannerLabel: await labelOf(trajectory.plannerSql),
        finalLabel: await labelOf(trajectory.finalSql),
      })),
    );
  }

  function share(test: (trajectory: Labelled) => boolean): (outcome: Outcome<SqlTask, Tree>) => Promise<number> {
    return async (outcome) => treeMean(await labelled(outcome), test);
  }

  return defineEnv<SqlTask, unknown, Tree>({
    name: "sql-pipeline",
    ...taskSet,
    data: () => ({ trajectories: [] }),
    agents: { planner: {}, validator: {}, fixer: {} },
    limits: { maxTurns: options.plans * options.critiques * options.fixes },
    async agent(episode) {
      episode.data.trajectories = await growTree(databases, episode, options);
      return episode.data.trajectories[0]?.finalSql;
    },
    *gold({ task }, stage) {
      while (true) yield idealReply(stage, task.sql);
    },
    rewards: {
      correct: async (outcome) => finalScore(await labelled(outcome)),
      planner_correct: { weight: 0, score: async (outcome) => plannerScore(await labelled(outcome)) },
    },
    accuracy: share(isFinalRight),
    metrics: {
      wrong_rows: share(({ finalLabel }) => finalLabel === "wrong_rows"),
      bad_sql: share(({ finalLabel }) => finalLabel === "bad_sql"),
      timeout: share(({ finalLabel }) => finalLabel === "timeout"),
      rescued: share((trajectory) => !isPlannerRight(trajectory) && isFinalRight(trajectory)),
      spoiled: share((trajectory) => isPlannerRight(trajectory) && !isFinalRight(trajectory)),
    },
    async export(outcomes) {
      const { question, evidence, database, path, sql } = outcomes[0]!.task;
      const trajectories = (await Promise.all(outcomes.map(labelled))).flat().map(exported);
      return { question, evidence, db_id: database, db_path: path ?? `generated:${database}`, sql, trajectories };
    },
  });
});

async function growTree(
  databases: Databases,
  episode: Episode<SqlTask, unknown, Tree>,
  { plans, critiques, fixes }: Branching,
): Promise<Trajectory[]> {
  const { task } = episode;
  const tables = await databases.tables(task);
  const schema = await Promise.all(tables.map((table) => databases.describe(task, table, true)));
  const problem = `Tables:\n${schema.join("\n")}\n\n${questionOf(task)}`;

  /** Where a limit or the context length stops a stage, `standing` is what the earlier stages came to. */
  async function branch(
    stage: string,
    prompt: string,
    count: number,
    standing: Trajectory[],
    below: (turn: Turn) => Promise<Trajectory[]>,
  ): Promise<Trajectory[]> {
    const siblings = Array.from({ length: count }, async () => {
      try {
        const { id, message } = await episode.agent(stage).chat(prompt);
        return await below({ reply: id, prompt, output: textOf(message) });
      } catch (error) {
        if (isCleanStop(error)) return standing;
        throw error;
      }
    });
    return [...new Set((await Promise.all(siblings)).flat())];
  }

  return branch("planner", plannerPrompt(problem), plans, [], async (planner) => {
    const plannerSql = sqlIn(planner.output);
    const result = await databases.run(task, plannerSql);
    const attempt = attemptOf(problem, plannerSql, showResult(result));
    const planned = { planner, plannerSql, finalSql: plannerSql };
    return branch("validator", validatorPrompt(attempt), critiques, [planned], async (validator) => {
      const unfixed = { ...planned, validator };
      if (result.kind === "rows" && !rejects(validator.output)) return [unfixed];
      return branch("fixer", fixerPrompt(attempt, validator.output), fixes, [unfixed], async (fixer) => {
        const fixedSql = sqlIn(fixer.output);
        const runs = (await databases.run(task, fixedSql)).kind === "rows";
        return [{ ...unfixed, fixer, finalSql: runs ? fixedSql : plannerSql }];
      });
    });
  });
}

const isPlannerRight = (trajectory: Labelled): boolean => trajectory.plannerLabel === "match";
const isFinalRight = (trajectory: Labelled): boolean => trajectory.finalLabel === "match";

/** Each critique counts once, however many fixes hang below it. Otherwise branching would change the accuracy. */
function treeMean(trajectories: Labelled[], test: (trajectory: Labelled) => boolean): number {
  const critiqueOf = ({ planner, validator }: Labelled): string => (validator ?? planner).reply;
  const critiques = new Set(trajectories.map(critiqueOf));
  let sum = 0;
  for (const critique of critiques) {
    const leaves = trajectories.filter((trajectory) => critiqueOf(trajectory) === critique);
    sum += leaves.filter(test).length / leaves.length;
  }
  return sum / Math.max(1, critiques.size);
}

/** Each reply scores what came of it in the end. */
function finalScore(trajectories: Labelled[]): Score {
  const repliesOn = ({ planner, validator, fixer }: Labelled): string[] =>
    [planner, validator, fixer].flatMap((turn) => turn?.reply ?? []);
  const replies: Record<string, number> = {};
  for (const reply of new Set(trajectories.flatMap(repliesOn))) {
    const below = trajectories.filter((trajectory) => repliesOn(trajectory).includes(reply));
    replies[reply] = treeMean(below, isFinalRight);
  }
  const label = trajectories[0]?.finalLabel;
  const feedback = label && label !== "match" ? FEEDBACK[label] : undefined;
  return { score: treeMean(trajectories, isFinalRight), replies, feedback };
}

/** Each plan scores by its own SQL, whatever the fixer made of it. */
function plannerScore(trajectories: Labelled[]): Score {
  const replies = trajectories.map((trajectory) => [trajectory.planner.reply, Number(isPlannerRight(trajectory))]);
  return { score: treeMean(trajectories, isPlannerRight), replies: Object.fromEntries(replies) };
}

function exported(trajectory: Labelled): Record<string, string | boolean | null> {
  const { planner, validator, fixer } = trajectory;
  return {
    planner_prompt: planner.prompt,
    planner_output: planner.output,
    validator_prompt: validator?.prompt ?? null,
    validator_output: validator?.output ?? null,
    fixer_prompt: fixer?.prompt ?? null,
    fixer_output: fixer?.output ?? null,
    is_planner_correct: isPlannerRight(trajectory),
    is_fixed_correct: isFinalRight(trajectory),
    planner_sql: trajectory.plannerSql,
    final_sql: trajectory.finalSql,
    planner_outcome: trajectory.plannerLabel,
    final_outcome: trajectory.finalLabel,
  };
}
