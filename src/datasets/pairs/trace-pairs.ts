// Preference pairs from traces. Both sides of a pair answered the same prompt, token for token where there are tokens.
import { createHash } from "node:crypto";
import { completionOf, NO_TOKENS, pathTo, rewardOf, tokensOf } from "../../trace/graph.ts";
import { toolKey } from "../../trace/identity.ts";
import { type Message, textOf } from "../../trace/message.ts";
import type { PromptContext, Trace, TraceNode } from "../../trace/trace.ts";
import { whyUntrained } from "../samples.ts";
import { type PairReward, type Reply, repliesOf, rewardOfReply } from "./reply-rewards.ts";

export interface PairSide {
  message: Message;
  /** The ids that the engine sampled, with the stop token if it got that far. Empty for a relay's reply. */
  completion: Uint32Array;
  /** The mean over every time that the prompt got this reply. */
  reward: number;
  trace: string;
  call: Reply;
}

/** `model` names the base model whose tokens these are, and is absent where there are none. */
export interface TracePair extends PromptContext {
  task: string;
  agent: string;
  prompt: Message[];
  /** What the engine saw before either side, with the generation prompt. Empty for a relay. */
  promptTokens: Uint32Array;
  chosen: PairSide;
  rejected: PairSide;
}

export interface PairChoice {
  /** The default is `final`. */
  by?: PairReward;
  /** Only this agent's replies. */
  agent?: string;
  /** Told of each trace, reply and prompt that gives no pair. */
  skip?(reason: string): void;
}

interface Answer {
  trace: Trace;
  call: Reply;
  path: TraceNode[];
  reward: number;
}

/** The best two replies to a prompt are crossed with the worst two. */
export const MOST_OF_A_SIDE = 2;

/** The pairs among some traces, such as the rollouts of one task. Tasks and agents are never mixed. */
export function pairsOfTraces(traces: Iterable<Trace>, { by = "final", agent, skip }: PairChoice = {}): TracePair[] {
  const answersByPrompt = new Map<string, Answer[]>();
  for (const trace of traces) {
    if (agent !== undefined && agentOf(trace) !== agent) continue;
    const unfit = whyUntrained(trace.info) ?? (rewardOf(trace.info) === null ? "not_scored" : undefined);
    if (unfit) {
      skip?.(unfit);
      continue;
    }
    for (const call of repliesOf(trace)) {
      const path = pathTo(trace, call.node);
      const reward = rewardOfReply(trace, call, by);
      if (reward === null) skip?.("no_such_reward");
      // The reward went to what the hook wrote, which the model never sampled.
      else if (call.rewritten || call.flags?.includes("reply_withheld")) skip?.("rewritten");
      else if (isEmpty(path.at(-1)!.message)) skip?.("empty_side");
      else addTo(answersByPrompt, promptKey(trace, path), { trace, call, path, reward });
    }
  }
  return [...answersByPrompt.values()].flatMap((answers) => {
    const distinct = mergeRepeats(answers);
    const pairs = bestAgainstWorst(distinct);
    if (pairs.length === 0) skip?.(answers.length === 1 ? "one_reply" : distinct.length === 1 ? "equal_sides" : "tied");
    return pairs;
  });
}

export function agentOf({ info }: Trace): string {
  return info.agent ?? "main";
}

function addTo(groups: Map<string, Answer[]>, key: string, answer: Answer): void {
  const group = groups.get(key);
  if (group) group.push(answer);
  else groups.set(key, [answer]);
}

function isEmpty(message: Message): boolean {
  return !textOf(message).trim() && !message.reasoning?.trim() && !message.toolCalls?.length;
}

function promptTokensOf(path: TraceNode[]): Uint32Array {
  const sampled = path.at(-1)!.logprobs.length;
  return sampled === 0 ? NO_TOKENS : tokensOf(path).subarray(0, -sampled);
}

function promptKey(trace: Trace, path: TraceNode[]): string {
  const { model, tools = [], variables } = path[0]!;
  const hash = createHash("sha256").update(JSON.stringify([trace.info.task, agentOf(trace), model]));
  const tokens = promptTokensOf(path);
  if (tokens.length > 0) return hash.update(tokens).digest("base64");
  const turns = path.slice(0, -1).map(({ message }) => wording(message));
  return hash.update(JSON.stringify([tools.map(toolKey), variables, turns])).digest("base64");
}

/** Without the ids of tool calls, which a provider draws afresh each time. */
function wording({ role, name, content, reasoning, toolCalls = [] }: Message): unknown[] {
  return [role, name, content, reasoning, toolCalls.map((call) => [call.name, call.arguments])];
}

/** A reply that won once and lost once is neither a winner nor a loser. */
function mergeRepeats(answers: Answer[]): Answer[] {
  const byReply = new Map<string, Answer[]>();
  for (const answer of answers) {
    const { message } = answer.path.at(-1)!;
    addTo(byReply, JSON.stringify(wording({ ...message, content: textOf(message).trim() })), answer);
  }
  return [...byReply.values()].map((same) => ({
    ...same[0]!,
    reward: same.reduce((sum, { reward }) => sum + reward, 0) / same.length,
  }));
}

function bestAgainstWorst(answers: Answer[]): TracePair[] {
  const best = answers.toSorted((a, b) => b.reward - a.reward).slice(0, MOST_OF_A_SIDE);
  const worst = answers.toSorted((a, b) => a.reward - b.reward).slice(0, MOST_OF_A_SIDE);
  return best.flatMap((winner) => worst.filter((loser) => beats(winner, loser)).map((loser) => pairOf(winner, loser)));
}

/** Equal rewards can differ by rounding once they are averaged. */
function beats(winner: Answer, loser: Answer): boolean {
  return winner.reward - loser.reward > 1e-12 * Math.abs(winner.reward);
}

function pairOf(winner: Answer, loser: Answer): TracePair {
  const { trace, path } = winner;
  const { model, tools, variables } = path[0]!;
  return {
    task: trace.info.task ?? "",
    agent: agentOf(trace),
    model,
    tools,
    variables,
    prompt: path.slice(0, -1).map(({ message }) => message),
    promptTokens: promptTokensOf(path),
    chosen: sideOf(winner),
    rejected: sideOf(loser),
  };
}

function sideOf({ trace, call, path, reward }: Answer): PairSide {
  const reply = path.at(-1)!;
  return { message: reply.message, completion: completionOf(reply), reward, trace: trace.info.id, call };
}
