// How an environment's agents are first prompted, found by playing each task for one turn of empty replies.
import type { Env } from "../../envs/env.ts";
import { readTasks } from "../../envs/tasks.ts";
import { UsageError } from "../../trace/errors.ts";
import { pathTo } from "../../trace/graph.ts";
import { type Message, textOf } from "../../trace/message.ts";
import type { Trace, TraceNode } from "../../trace/trace.ts";
import type { RenderingModel } from "../training-data/example.ts";
import { onStage, type Stage } from "./stage.ts";

export interface Opening {
  task: { id: string; data: string };
  agent: string;
  /** Down to the first reply. */
  path: TraceNode[];
  /** The agents that were called before it, whose replies its prompt may hold. */
  earlier: string[];
}

const MOST_SILENT_TASKS = 32;
/** How many are played, and how many are read in search of a named one. */
export const MOST_TASKS = 20_000;
const MOST_SEARCHED = 1_000_000;

export function firstPath(trace: Trace | undefined): TraceNode[] | undefined {
  const node = trace?.nodes.findIndex(({ sampled }) => sampled) ?? -1;
  return node < 0 ? undefined : pathTo(trace!, node);
}

export function spoken(messages: readonly Message[]): string[] {
  return messages.filter(({ role }) => role !== "system").map((message) => textOf(message).trim());
}

export function questionOf({ path }: Opening): string[] {
  return spoken(path.slice(0, -1).map(({ message }) => message));
}

/** `traces` are in the order that their agents were first used. */
function openingsIn({ policies }: Stage, task: Opening["task"], traces: Record<string, Trace>): Opening[] {
  const called = Object.keys(traces).filter((agent) => policies.includes(agent) && firstPath(traces[agent]));
  return called.map((agent, at) => ({ task, agent, path: firstPath(traces[agent])!, earlier: called.slice(0, at) }));
}

/** Hands `use` the messages that each agent is first prompted with on each task. */
export function openingsOfTasks(
  env: Env,
  model: RenderingModel,
  tasks: readonly Opening["task"][],
  use: (messages: Message[]) => void,
): Promise<void> {
  return onStage(env, model, async (stage) => {
    for (const task of tasks.slice(0, MOST_TASKS)) {
      const { traces } = await stage.play(task, { replies: {}, maxTurns: 1 });
      for (const { path } of openingsIn(stage, task, traces)) use(path.slice(0, -1).map(({ message }) => message));
    }
  });
}

/** The openings of one task after another, beginning with those that are `named`. */
export async function* openingsOf(env: Env, stage: Stage, named: Iterable<string>): AsyncGenerator<Opening[]> {
  let [opened, silent] = [0, 0];
  let reason = "It has no tasks.";
  for await (const task of namedFirst(env, new Set(named))) {
    const { record, traces } = await stage.play(task, { replies: {}, maxTurns: 1 });
    const openings = openingsIn(stage, task, traces);
    opened += openings.length;
    if (opened > 0) yield openings;
    reason = record.error?.message ?? "No agent called the model.";
    if (opened === 0 && ++silent === MOST_SILENT_TASKS) break;
  }
  if (opened === 0) throw new UsageError(`Cannot roll "${env.name}" out. ${reason}`);
}

async function* namedFirst(env: Env, unseen: Set<string>): AsyncGenerator<Opening["task"]> {
  const others: Opening["task"][] = [];
  let read = 0;
  for await (const task of readTasks(env, { split: undefined, skip: () => {} })) {
    if (unseen.delete(task.id)) yield task;
    else if (others.length < MOST_TASKS) others.push(task);
    if (unseen.size === 0) yield* others.splice(0);
    else if (++read === MOST_SEARCHED) break;
  }
  yield* others;
}
