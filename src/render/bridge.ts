// A bridge renders the conversation with a stand-in for the turn whose ids are kept, and takes what follows it.
import { CallError } from "../trace/errors.ts";
import type { Message } from "../trace/message.ts";
import { PROBE_TOOL, probeCall } from "./habits.ts";
import type { Prompt, PromptWriter } from "./prompt-writer.ts";
import type { Conversation } from "./renderer.ts";

/** A prompt whose `ends` and `omitted` count from the message after the kept turn, which ends at `cut`. */
export interface Continuation extends Prompt {
  cut: number;
}

/** A sampled turn may be anything, so the template is spared it. Results may quote its calls' names and ids. */
function standInFor({ toolCalls }: Message): Message {
  if (!toolCalls?.length) return { role: "assistant", content: "…" };
  return { role: "assistant", content: "", toolCalls: toolCalls.map((call) => ({ ...call, arguments: "{}" })) };
}

/** The opening system messages and the last question: enough for a template that does not count turns. */
function shortHistory(history: readonly Message[]): Message[] {
  const firstOther = history.findIndex(({ role }) => role !== "system");
  if (firstOther < 0) return [...history];
  const question = history.findLast(({ role }) => role === "user");
  return [...history.slice(0, firstOther), ...(question ? [question] : [])];
}

/** With `shorten`, the cost does not grow with the history or the tools. */
export function continuationOf(
  writer: PromptWriter,
  conversation: Conversation,
  index: number,
  shorten: boolean,
): Continuation {
  const { messages, tools } = conversation;
  const history = shorten ? shortHistory(messages.slice(0, index)) : messages.slice(0, index);
  const next = history.length + 1;
  const prompt = writer.write(
    {
      ...conversation,
      messages: [...history, standInFor(messages[index]!), ...messages.slice(index + 1)],
      tools: shorten && tools.length > 0 ? [{ name: "stand_in", description: "" }] : tools,
    },
    next,
  );
  const omitted = prompt.omitted === undefined ? undefined : prompt.omitted - next;
  return { ...prompt, cut: prompt.ends[next - 1]!, ends: prompt.ends.slice(next), omitted };
}

function probeConversation(): Message[] {
  const rounds = ["one", "two"].flatMap((word): Message[] => [
    { role: "assistant", content: "", toolCalls: [probeCall(word)] },
    { role: "tool", content: word, toolCallId: probeCall(word).id },
  ]);
  const exchanges = ["three", "four"].flatMap((word): Message[] => [
    { role: "assistant", content: word },
    { role: "user", content: word },
  ]);
  return [{ role: "system", content: "rules" }, { role: "user", content: "task" }, ...rounds, ...exchanges, ...rounds];
}

/** Whether what follows a turn is the same after a shortened history as after the whole. */
export function forgetsHistory(writer: PromptWriter): boolean {
  // These templates take a switch from the words of any earlier message.
  if (writer.template.source.includes("/no_think")) return false;
  const all = probeConversation();
  function tail(index: number, shorten: boolean): string {
    const conversation = { messages: all.slice(0, index + 2), tools: [PROBE_TOOL], variables: {}, now: 0 };
    const { text, cut } = continuationOf(writer, conversation, index, shorten);
    return text.slice(cut);
  }
  try {
    return all.every(({ role }, index) => role !== "assistant" || tail(index, true) === tail(index, false));
  } catch (error) {
    if (error instanceof CallError) return false;
    throw error;
  }
}

/**
 * Where in the continuation's text the new tokens begin, given the kept turn's last token.
 * Undefined if that token has already handed the turn to someone other than who speaks next.
 */
export function resumeAt(writer: PromptWriter, { controls, cut }: Continuation, last: number): number | undefined {
  const { stops, handovers, closers } = writer.tokens;
  const position = controls.findIndex(({ end }) => end === cut);
  const close = controls[position];
  if (close?.token.id === last) return cut;
  if (handovers.has(last)) return undefined;
  if (close && handovers.has(close.token.id)) return close.start;
  if (!close || !closers.has(close.token.id) || stops.has(last)) return cut;
  // A turn that was ended right after a call also lacks the end of its list of calls.
  const { format } = writer.habits;
  const before = controls[position - 1];
  const endsList = format.kind === "tagged" && before && format.wrappers?.includes(before.token.content);
  return endsList && before.end === close.start && before.token.id !== last ? before.start : close.start;
}
