// Rows against rollouts. Each task is first played for one turn, to see how it opens. A row that opens the same way is
// then replayed on that task: the environment runs its real tools, and the gateway makes each prompt.
import type { Env } from "../../envs/env.ts";
import { readTasks } from "../../envs/tasks.ts";
import { UsageError } from "../../trace/errors.ts";
import { pathTo } from "../../trace/graph.ts";
import { sameTools, sameVariables } from "../../trace/identity.ts";
import { type Message, textOf } from "../../trace/message.ts";
import type { Trace, TraceNode } from "../../trace/trace.ts";
import type { RenderingModel, TrainingRow } from "../training-data/example.ts";
import { renderTurns } from "../training-data/render-turns.ts";
import { type EnvContext, sameSystem, systemOf } from "./env-context.ts";
import { atToken, type Fault, type Finding } from "./fault.ts";
import { promptFinding } from "./prompt-difference.ts";
import { onStage, type Script, type Stage } from "./replay.ts";
import { spansOf } from "./sample-checks.ts";
import { promptOf } from "./stored-checks.ts";

export interface Candidate {
  place: string;
  row: TrainingRow;
  /** The id of its task, where it names one. */
  task: string | undefined;
}

export interface Comparison {
  /** What the environment's agents are prompted with, for the checks on every row. */
  contexts: EnvContext[];
  /** How many rows were replayed, and at how many turns their ids were compared. */
  rows: number;
  turns: number;
  faults: Fault[];
  /** Why no row could be replayed, where that is no fault. */
  note?: string;
}

interface Opening {
  task: { id: string; data: string };
  agent: string;
  /** Down to the first reply. */
  path: TraceNode[];
  /** Another agent was called first, so this prompt may hold a reply that no row of this agent gives. */
  follows: boolean;
}

/** Enough to see whether tools and system prompts differ from task to task, and few enough to end. */
const FEWEST_TASKS = 32;
const MOST_TASKS = 20_000;

function firstPath(trace: Trace | undefined): TraceNode[] | undefined {
  const node = trace?.nodes.findIndex(({ sampled }) => sampled) ?? -1;
  return node < 0 ? undefined : pathTo(trace!, node);
}

function spoken(messages: readonly Message[]): string[] {
  return messages.filter(({ role }) => role !== "system").map((message) => textOf(message).trim());
}

function questionOf({ path }: Opening): string[] {
  return spoken(path.slice(0, -1).map(({ message }) => message));
}

/** What a row says before its first reply: its messages, or else its decoded ids. */
function textsOf({ renderer }: RenderingModel, { conversation, tokens, mask }: TrainingRow): string[] | string {
  return conversation ? spoken(conversation.messages) : renderer.tokenizer.decode(tokens.subarray(0, mask.indexOf(1)));
}

function opensLike(texts: string[] | string, question: string[]): boolean {
  return question.every((text, at) => (typeof texts === "string" ? texts.includes(text) : texts[at] === text));
}

export function compareWithEnv(
  env: Env,
  model: RenderingModel,
  candidates: readonly Candidate[],
  wanted: number,
): Promise<Comparison> {
  return onStage(env, model, async (stage) => {
    const waiting = new Map(candidates.map((candidate) => [candidate, textsOf(model, candidate.row)]));
    const results = new Map<Candidate, Replayed>();
    const contexts = new Map<string, EnvContext>();
    let nearest: { opening: Opening; likeness: number } | undefined;
    let tasks = 0;
    for await (const opening of openingsOf(env, stage)) {
      narrow(contexts, opening);
      const question = questionOf(opening);
      for (const [candidate, texts] of waiting) {
        if (candidates.length - waiting.size >= wanted) break;
        if ((candidate.task ?? opening.task.id) !== opening.task.id || !opensLike(texts, question)) continue;
        const result = await replay(stage, model, candidate.row, opening);
        if (!result.finding || !results.has(candidate)) results.set(candidate, result);
        // Two tasks may open alike and go on differently, so a later difference waits for a better task.
        if (!result.finding || result.turns <= 1 || candidate.task !== undefined) waiting.delete(candidate);
      }
      const likeness = results.size === 0 && candidates[0] ? alike(waiting.get(candidates[0])!, question) : -1;
      if (likeness > (nearest?.likeness ?? -1)) nearest = { opening, likeness };
      const settled = candidates.length - waiting.size >= Math.min(wanted, candidates.length);
      if (++tasks >= (settled ? FEWEST_TASKS : MOST_TASKS)) break;
    }
    const follower = results.size === 0 && nearest?.opening.follows ? nearest.opening.agent : undefined;
    if (results.size === 0 && nearest && !follower) {
      const result = await replay(stage, model, candidates[0]!.row, nearest.opening);
      const note = " No task opens as any row does, so this is against the nearest.";
      if (result.finding) result.finding.message += note;
      results.set(candidates[0]!, result);
    }
    // An agent that no empty reply leads to may be prompted with anything.
    const unseen = env.agent && stage.policies.some((name) => name !== "main" && !contexts.has(name));
    return {
      contexts: unseen ? [...contexts.values(), { tools: [] }] : [...contexts.values()],
      note: follower && `the prompts of ${follower} follow another agent's reply, so no row was replayed`,
      rows: results.size,
      turns: [...results.values()].reduce((sum, { turns }) => sum + turns, 0),
      faults: [...results].flatMap(([{ place }, { finding }]) => (finding ? [{ place, ...finding }] : [])),
    };
  });
}

/** `traces` are in the order that their agents were first used. */
function openingsIn({ policies }: Stage, task: Opening["task"], traces: Record<string, Trace>): Opening[] {
  const first = Object.keys(traces).find((agent) => policies.includes(agent) && firstPath(traces[agent]));
  return policies.flatMap((agent) => {
    const path = firstPath(traces[agent]);
    return path ? [{ task, agent, path, follows: agent !== first }] : [];
  });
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

async function* openingsOf(env: Env, stage: Stage): AsyncGenerator<Opening> {
  let [opened, silent] = [0, 0];
  let reason = "It has no tasks.";
  for await (const task of readTasks(env, { split: undefined, skip: () => {} })) {
    const { record, traces } = await stage.play(task, { replies: {}, maxTurns: 1 });
    const openings = openingsIn(stage, task, traces);
    opened += openings.length;
    yield* openings;
    reason = record.error?.message ?? "No agent called the model.";
    if (opened === 0 && ++silent === FEWEST_TASKS) break;
  }
  if (opened === 0) throw new UsageError(`Cannot roll "${env.name}" out. ${reason}`);
}

/** Keeps of an agent's context only what every task so far agrees on. */
function narrow(contexts: Map<string, EnvContext>, { agent, path }: Opening): void {
  const { tools = [], variables = {} } = path[0]!;
  const system = systemOf(path.map(({ message }) => message));
  const known = contexts.get(agent) ?? { tools, variables, system };
  contexts.set(agent, {
    tools: known.tools && sameTools(known.tools, tools) ? tools : undefined,
    variables: known.variables && sameVariables(known.variables, variables) ? variables : undefined,
    system: known.system && sameSystem(known.system, system) ? system : undefined,
  });
}

/** The share of a question's words that a row has too. */
function alike(texts: string[] | string, question: string[]): number {
  const own = typeof texts === "string" ? texts : texts.slice(0, question.length).join("\n");
  const words = question.join("\n").split(/\s+/);
  return words.filter((word) => own.includes(word)).length / words.length;
}

interface Replayed {
  turns: number;
  finding?: Finding;
}

/** A reply to replay, with where it starts in the row if it is one of the row's own. */
interface Line {
  completion: Uint32Array;
  start?: number;
}

async function linesOf(model: RenderingModel, row: TrainingRow, opening: Opening): Promise<Line[]> {
  const { tokens, mask, conversation, replies } = row;
  const line = ({ start, end }: { start: number; end: number }): Line => ({
    completion: tokens.subarray(start, end),
    start,
  });
  if (!conversation) return spansOf(mask).map(line);
  // A row may give earlier turns of the rollout as history, and they must be played to get to its own.
  const first = Math.min(systemOf(conversation.messages).length + questionOf(opening).length, replies[0]!.index);
  const lines: Line[] = [];
  for (const [index, { role }] of conversation.messages.slice(0, replies.at(-1)!.index + 1).entries()) {
    if (index < first || role !== "assistant") continue;
    const own = replies.find((reply) => reply.index === index);
    const [alone] = own ? [] : await renderTurns(model, conversation, [{ index, trained: true }]);
    lines.push(own ? line(own) : { completion: alone!.tokens.subarray(alone!.replies[0]!.start) });
  }
  return lines;
}

async function replay(stage: Stage, model: RenderingModel, row: TrainingRow, opening: Opening): Promise<Replayed> {
  const { renderer } = model;
  const lines = await linesOf(model, row, opening);
  const script: Script = { replies: {}, now: row.conversation?.now, maxTurns: lines.length };
  const said = row.conversation?.messages.filter(({ role }) => role !== "system").slice(questionOf(opening).length);
  const userTurns = (said ?? []).filter(({ role }) => role === "user").map((turn) => renderer.encodeText(textOf(turn)));
  script.replies = { user: await Promise.all(userTurns), [opening.agent]: lines.map(({ completion }) => completion) };
  const { record, traces } = await stage.play(opening.task, script);

  const trace = traces[opening.agent];
  const calls = trace?.calls.filter(({ node }) => node !== undefined) ?? [];
  let turns = 0;
  for (const [turn, { start }] of lines.entries()) {
    if (start === undefined) continue;
    turns++;
    const node = calls[turn]?.node;
    const source = `the rollout of task ${opening.task.id} at turn ${turn + 1}`;
    if (node === undefined) {
      const message = `There is no call in ${source}. ${record.error?.message ?? "The episode was over."}`;
      return { turns, finding: { kind: "prompt", message, ...atToken(renderer.tokenizer, row.tokens, start) } };
    }
    const finding = promptFinding(
      renderer.tokenizer,
      row.tokens.subarray(0, start),
      promptOf(pathTo(trace!, node), source),
    );
    if (finding) return { turns, finding };
  }
  return { turns };
}
