// What the teacher is told about a rollout that failed.
import type { Played } from "../../envs/play.ts";
import { lastReply, pathTo } from "../../trace/graph.ts";
import { type Message, textOf } from "../../trace/message.ts";
import type { Trace } from "../../trace/trace.ts";
import type { TrainSettings } from "./settings.ts";

export function isSolved({ record }: Played): boolean {
  return record.scores!.accuracy === 1;
}

/** For one agent of `episode`, whose task's rollouts are `group`. Undefined where there is nothing to tell. */
export function hindsightFor(
  episode: Played,
  agent: string,
  group: readonly Played[],
  source: TrainSettings["hindsight"],
): string | undefined {
  const solution = source === "feedback" ? undefined : bestSolution(group, agent);
  if (solution) return `This attempt succeeded:\n${solution}`;
  const feedback = source === "sibling" ? "" : Object.values(episode.record.scores!.feedback).join("\n").trim();
  return feedback ? `The attempt failed, with this feedback:\n${feedback}` : undefined;
}

/** The highest reward wins, and then the shortest. */
function bestSolution(group: readonly Played[], agent: string): string | undefined {
  const solutions = group.filter(isSolved).flatMap(({ record, traces }) => {
    const text = traces[agent] && transcriptOf(traces[agent]);
    return text ? [{ text, reward: record.scores!.reward }] : [];
  });
  return solutions.sort((a, b) => b.reward - a.reward || a.text.length - b.text.length)[0]?.text;
}

/** From the first reply to the last. The teacher has the task already. */
function transcriptOf(trace: Trace): string {
  const last = lastReply(trace)?.node;
  const path = last === undefined ? [] : pathTo(trace, last);
  const turns = path.slice(path.findIndex(({ sampled }) => sampled));
  return turns.flatMap(({ message }) => linesOf(message)).join("\n");
}

function linesOf(message: Message): string[] {
  const text = textOf(message).trim();
  if (message.role !== "assistant") return [`${message.role === "tool" ? "Result" : "User"}: ${text}`];
  const calls = (message.toolCalls ?? []).map((call) => `Call ${call.name} with ${call.arguments}`);
  return text ? [text, ...calls] : calls;
}
