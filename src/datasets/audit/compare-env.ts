// Rows against rollouts. Each task is first played for one turn, to see how it opens. A row that opens the same way is
// then replayed on that task: the environment runs its real tools, and the gateway makes each prompt.
import type { Env } from "../../envs/env.ts";
import { sameTools, sameVariables } from "../../trace/identity.ts";
import type { RenderingModel, TrainingRow } from "../training-data/example.ts";
import { type EnvContext, sameSystem, systemOf } from "./env-context.ts";
import type { Fault } from "./fault.ts";
import { type BarePrompt, promptFinder } from "./followers.ts";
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

/** What a row says before its first reply: its messages, or else its decoded ids. */
function textsOf(model: RenderingModel, row: TrainingRow): string[] | string {
  return row.conversation ? spoken(row.conversation.messages) : firstPromptOf(model, row);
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
    const prompts: BarePrompt[] = [];
    let nearest: { opening: Opening; likeness: number } | undefined;
    let tasks = 0;
    for await (const opening of openingsOf(env, stage)) {
      narrow(contexts, opening);
      const { path, ...about } = opening;
      if (stage.policies.length > 1) prompts.push({ ...about, text: openingText(model, path) });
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
    const unmatched = candidates.filter((candidate) => !results.has(candidate));
    const { replayed, notes } = await replayFollowers(stage, model, unmatched, prompts, wanted);
    for (const [candidate, result] of replayed) results.set(candidate, result);
    if (results.size + notes.length === 0 && nearest?.opening.earlier.length) notes.push(noteOn(nearest.opening.agent));
    else if (results.size + notes.length === 0 && nearest) {
      const result = await replay(stage, model, candidates[0]!.row, nearest.opening);
      const note = " No task opens as any row does, so this is against the nearest.";
      if (result.finding) result.finding.message += note;
      results.set(candidates[0]!, result);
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

/** Up to `wanted` rows of each agent that is called after another. */
async function replayFollowers(
  stage: Stage,
  model: RenderingModel,
  candidates: readonly Candidate[],
  prompts: readonly BarePrompt[],
  wanted: number,
): Promise<{ replayed: Map<Candidate, Replayed>; notes: string[] }> {
  const promptFor = promptFinder(prompts);
  const replayed = new Map<Candidate, Replayed>();
  const notes: string[] = [];
  const tried: string[] = [];
  for (const candidate of candidates) {
    const bare = promptFor(firstPromptOf(model, candidate.row), candidate.task);
    if (!bare?.earlier.length || tried.filter((agent) => agent === bare.agent).length === wanted) continue;
    tried.push(bare.agent);
    const result = await replayFollower(stage, model, candidate.row, bare);
    if (result) replayed.set(candidate, result);
    else notes.push(noteOn(bare.agent));
  }
  return { replayed, notes };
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
