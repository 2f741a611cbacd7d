// A recorded run's sets. `sql-pipeline` gives the four of a rollouts file; any other run gives two for each agent.
import { findRun, findTask } from "../../store/runs.ts";
import { isOwnRun } from "../../store/selection.ts";
import type { Store } from "../../store/store.ts";
import { UsageError } from "../../trace/errors.ts";
import { rewardOf } from "../../trace/graph.ts";
import { textOf } from "../../trace/message.ts";
import type { Trace } from "../../trace/trace.ts";
import { whyUntrained } from "../samples.ts";
import { oneLine, PREFERENCE_KEYS, preferenceRow } from "../trl-rows.ts";
import { JsonString } from "./bytes/json-string.ts";
import {
  type AgentSet,
  type Cell,
  type Column,
  expectStageSets,
  type PairRow,
  type PairSource,
  pairSet,
  STAGE_SETS,
  type Tally,
} from "./pair-sets.ts";
import { type PairReward, replyRewards } from "./reply-rewards.ts";
import { tracesByTask } from "./run-pairs.ts";
import { agentOf, pairsOfTraces, type TracePair } from "./trace-pairs.ts";

const CHAT_COLUMNS: Column[] = [
  ...PREFERENCE_KEYS.map((name): Column => ({ name, kind: "json" })),
  { name: "question", kind: "text" },
];

/** How one task's pairs become rows. */
interface TaskLayout {
  question: string;
  cells(pair: TracePair): PairRow["cells"] | undefined;
}

/** `localReward` names the reward or metric that stands for a reply's own merit. */
export function runSource(store: Store, run: string, localReward?: string): PairSource {
  const own = isOwnRun(store, run) ? findRun(store, run) : undefined;
  const isPipeline = own?.env === "sql-pipeline";
  // In a training's run, a task's second epoch is TASK#2, and is no other question.
  const questionOf = (task: string): string => (own?.config.training === run ? task.replace(/#\d+$/, "") : task);
  const local: PairReward = localReward === undefined ? "local" : { name: localReward };
  return {
    canReread: true,
    *read(tally) {
      const sets: AgentSet[] = isPipeline ? [...STAGE_SETS] : [];
      if (isPipeline) expectStageSets(tally);
      let foundLocal = false;
      for (const traces of tracesByTask(store, run)) {
        const scored = traces.filter(({ info }) => !whyUntrained(info) && rewardOf(info) !== null);
        countOutcomes(scored, tally);
        if (!isPipeline) for (const trace of scored) expectAgentSets(sets, trace, local, tally);
        foundLocal ||= scored.some((trace) => replyRewards(trace, local).length > 0);
        const task = traces[0]!.info.task ?? "";
        const { question, cells } = isPipeline ? pipelineLayout(store, run, task) : chatLayout(questionOf(task));
        const rows: PairRow[] = [];
        for (const set of sets.filter((set) => !tally.absent.has(set))) {
          const skip = (reason: string): void => tally.skip(set, reason);
          for (const pair of pairsOfTraces(traces, {
            by: set.by === "local" ? local : "final",
            agent: set.agent,
            skip,
          })) {
            const row = cells(pair);
            if (row) rows.push({ set, cells: row });
            else skip("not_text");
          }
        }
        for (const { set } of rows) tally.of(set).pairs++;
        yield { question, rows };
      }
      if (tally.questions === 0) throw new UsageError(`The run ${run} has no scored episode to take pairs from.`);
      if (localReward !== undefined && !foundLocal) {
        throw new UsageError(`The run ${run} has no reward or metric named "${localReward}".`);
      }
    },
  };
}

/** An episode counts as one trajectory, however it branches. */
function countOutcomes(scored: Trace[], tally: Tally): void {
  if (scored.length === 0) return;
  tally.questions++;
  tally.trajectories += new Set(scored.map(({ info }) => info.episode ?? info.id)).size;
  if (new Set(scored.flatMap((trace) => replyRewards(trace, "final"))).size > 1) tally.mixed++;
}

/** An agent's independent set is absent until one of its replies has a local reward. */
function expectAgentSets(sets: AgentSet[], trace: Trace, local: PairReward, tally: Tally): void {
  const agent = agentOf(trace);
  if (!sets.some((set) => set.agent === agent)) {
    const independent = pairSet(agent, "independent", CHAT_COLUMNS);
    const collaborative = pairSet(agent, "collaborative", CHAT_COLUMNS);
    sets.push(independent, collaborative);
    tally.absent.set(independent, "no reply of this agent has a local reward, which --local-reward can name");
    tally.of(collaborative);
  }
  if (replyRewards(trace, local).length === 0) return;
  const independent = sets.find((set) => set.agent === agent && set.by === "local")!;
  tally.absent.delete(independent);
  tally.of(independent);
}

function pipelineLayout(store: Store, run: string, task: string): TaskLayout {
  const { question, database, path } = JSON.parse(findTask(store, run, task)!.data);
  const about = [path ?? `generated:${database}`, question, database].map(JsonString.of);
  return {
    question,
    cells: ({ prompt, chosen, rejected }) => [
      ...[prompt[0]!, chosen.message, rejected.message].map((message) => JsonString.of(textOf(message))),
      ...about,
    ],
  };
}

function chatLayout(task: string): TaskLayout {
  return {
    question: task,
    cells(pair) {
      const row = preferenceRow(pair);
      return row && [...PREFERENCE_KEYS.map((key) => jsonCell(row[key])), JsonString.of(task)];
    },
  };
}

function jsonCell(value: unknown): Cell {
  const bytes = Buffer.from(oneLine(value));
  return { json: () => bytes, utf8: () => bytes };
}
