// Rows against rollouts. Each task is first played for one turn, to see how it opens. A row that opens the same way is
// then replayed on that task: the environment runs its real tools, and the gateway makes each prompt.
import type { Env } from "../../envs/env.ts";
import { sameTools, sameVariables } from "../../trace/identity.ts";
import type { RenderingModel, TrainingRow } from "../training-data/example.ts";
import { type EnvContext, sameSystem, systemOf } from "./env-context.ts";
import type { Fault } from "./fault.ts";
import { promptFinder } from "./followers.ts";
import { MOST_TASKS, type Opening, openingsOf, questionOf, spoken } from "./openings.ts";
import { firstPromptOf, openingText, type Replayed, replay, replayFollower } from "./replay.ts";
import { onStage, type Stage } from "./stage.ts";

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
  /** For each row that could not be replayed through no fault of its own, why. */
  notes: string[];
}

/** Enough to see whether tools and system prompts differ from task to task. */
const FEWEST_TASKS = 32;

/** `texts` are a row's messages, or for bare ids its first prompt. */
function wordsOf(model: RenderingModel, row: TrainingRow): { texts: string[] | string; prompt: string } {
  const prompt = firstPromptOf(model, row);
  return { texts: row.conversation ? spoken(row.conversation.messages) : prompt, prompt };
}

function opensLike(texts: string[] | string, question: string[]): boolean {
  return question.every((text, at) => (typeof texts === "string" ? texts.includes(text) : texts[at] === text));
}

/** What a comparison has found so far. */
interface Search {
  stage: Stage;
  model: RenderingModel;
  /** How many rows of each agent to replay. */
  wanted: number;
  /** Rows that have not found their task, each with its messages and its first prompt. */
  waiting: Map<Candidate, ReturnType<typeof wordsOf>>;
  /** The agent of each row that has. */
  placed: string[];
  results: Map<Candidate, Replayed>;
  notes: string[];
  /** For the agents that are called after others. */
  frames: Map<string, string[]>;
}

export function compareWithEnv(
  env: Env,
  model: RenderingModel,
  candidates: readonly Candidate[],
  wanted: number,
): Promise<Comparison> {
  return onStage(env, model, async (stage) => {
    const waiting = new Map(candidates.map((candidate) => [candidate, wordsOf(model, candidate.row)]));
    const search: Search = {
      stage,
      model,
      wanted,
      waiting,
      placed: [],
      results: new Map(),
      notes: [],
      frames: new Map(),
    };
    const { placed, results, notes } = search;
    const contexts = new Map<string, EnvContext>();
    const first = candidates[0] && waiting.get(candidates[0])!.texts;
    const played = new Set<string | undefined>();
    const recent: Opening[] = [];
    let nearest: { opening: Opening; likeness: number } | undefined;
    let tasks = 0;
    for await (const openings of openingsOf(
      env,
      stage,
      candidates.flatMap(({ task }) => task ?? []),
    )) {
      for (const opening of openings) {
        narrow(contexts, opening);
        played.add(opening.task.id);
        recent.push(opening);
        await replayAlike(search, opening);
        const likeness = results.size === 0 && first ? alike(first, questionOf(opening)) : -1;
        if (likeness > (nearest?.likeness ?? -1)) nearest = { opening, likeness };
      }
      if (++tasks % FEWEST_TASKS === 0) await replayFollowers(search, recent.splice(0));
      const settled = placed.length >= wanted || [...waiting.keys()].every(({ task }) => played.has(task));
      if (tasks >= (settled ? FEWEST_TASKS : MOST_TASKS)) break;
    }
    await replayFollowers(search, recent);

    if (results.size + notes.length === 0 && nearest) {
      if (tasks === MOST_TASKS)
        notes.push(`no row opens as any of the first ${MOST_TASKS} tasks, so none was replayed`);
      else if (nearest.opening.earlier.length > 0) notes.push(noteOn(nearest.opening.agent));
      else {
        const result = await replay(stage, model, candidates[0]!.row, nearest.opening);
        if (result.finding) {
          result.finding.againstNearest = true;
          result.finding.message += " No task opens as any row does, so this is against the nearest.";
        }
        results.set(candidates[0]!, result);
      }
    }
    // An agent that no empty reply leads to may be prompted with anything.
    const unseen = env.agent && stage.policies.some((name) => name !== "main" && !contexts.has(name));
    return {
      contexts: unseen ? [...contexts.values(), { tools: [] }] : [...contexts.values()],
      notes,
      rows: results.size,
      turns: [...results.values()].reduce((sum, { turns }) => sum + turns, 0),
      faults: [...results].flatMap(([{ place }, { finding }]) => (finding ? [{ place, ...finding }] : [])),
    };
  });
}

function hasEnough({ placed, wanted }: Search, agent: string): boolean {
  return placed.filter((other) => other === agent).length >= wanted;
}

function place({ waiting, placed }: Search, candidate: Candidate, agent: string): void {
  waiting.delete(candidate);
  placed.push(agent);
}

/** The waiting rows that open as this does. */
async function replayAlike(search: Search, opening: Opening): Promise<void> {
  const { stage, model, waiting, results } = search;
  const question = questionOf(opening);
  for (const [candidate, { texts }] of waiting) {
    if ((candidate.task ?? opening.task.id) !== opening.task.id || !opensLike(texts, question)) continue;
    if (hasEnough(search, opening.agent)) return;
    const result = await replay(stage, model, candidate.row, opening);
    if (!result.finding || !results.has(candidate)) results.set(candidate, result);
    // Two tasks may open alike and go on differently, so a later difference waits for a better task.
    if (!result.finding || result.turns <= 1 || candidate.task !== undefined) place(search, candidate, opening.agent);
  }
}

/** The waiting rows that are of an agent called after others, on one of these tasks. */
async function replayFollowers(search: Search, openings: readonly Opening[]): Promise<void> {
  const { stage, model, waiting, results, notes, frames } = search;
  if (openings.every(({ earlier }) => earlier.length === 0)) return;
  const prompts = openings.map(({ path, ...about }) => ({ ...about, text: openingText(model, path) }));
  const promptFor = promptFinder(prompts, frames);
  for (const [candidate, { prompt }] of waiting) {
    const bare = promptFor(prompt, candidate.task);
    if (!bare?.earlier.length || results.has(candidate) || hasEnough(search, bare.agent)) continue;
    place(search, candidate, bare.agent);
    const result = await replayFollower(stage, model, candidate.row, bare);
    if (result) results.set(candidate, result);
    else notes.push(noteOn(bare.agent));
  }
}

function noteOn(agent: string): string {
  return `rows of ${agent} that do not show what the agents before it said, and were not replayed`;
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
