import { CallError } from "../trace/errors.ts";
import { type Message, type Tool, textOf } from "../trace/message.ts";
import { demonstration, toolListing, withToolsAsText } from "./built-in-tools.ts";
import { hasCallText } from "./call-text.ts";
import type { Habits } from "./habits.ts";

/** A message as the template is given it. */
export interface Turn {
  message: Message;
  /** How many of the caller's messages it stands for: none if we added it, several if we joined them. */
  covers: number;
}

const ROLES = ["system", "user", "assistant", "tool"];
const NO_ANSWER: Message = { role: "assistant", content: "" };

/** `index` is the message's place in the caller's conversation. */
export function checkRenderable(message: Message, index: number, habits: Habits): void {
  const param = `messages[${index}]`;
  // A template prints a role as its own text, and a hook or a caller in plain JavaScript may give any.
  if (!ROLES.includes(message.role)) {
    throw new CallError("invalid_request", `${param}.role must be one of ${ROLES.join(", ")}.`, { param });
  }
  const part = typeof message.content === "string" ? undefined : message.content.find(({ type }) => type !== "text");
  if (part) {
    const kind = part.type === "other" ? `a part of type ${part.part.type}` : "an image";
    throw new CallError("invalid_request", `${param} holds ${kind}, but this engine takes only text.`, { param });
  }
  if (!habits.parallelCalls && (message.toolCalls?.length ?? 0) > 1) {
    const problem = `${param} holds several tool calls, but this model's template takes one in each turn.`;
    throw new CallError("invalid_request", problem, { param });
  }
  // With no marker to open it, a call that follows text is no call.
  if (!habits.showsCallText && habits.format.kind === "tagged" && habits.format.bare && hasCallText(message)) {
    const problem = `${param} holds text beside a tool call, but this model's template takes one or the other.`;
    throw new CallError("invalid_request", problem, { param });
  }
}

function joined(first: Message, second: string): Message {
  return { role: first.role, content: [textOf(first), second].filter((text) => text !== "").join("\n\n") };
}

function asUser(message: Message): Message {
  return { role: "user", content: message.content };
}

/** Reshapes a conversation only as far as the template would otherwise refuse it or leave some of it out. */
export function turnsOf(messages: readonly Message[], tools: readonly Tool[], habits: Habits): Turn[] {
  const turns: Turn[] = [];
  function add(message: Message, covers: number): void {
    const last = turns.at(-1);
    const amidTools = last?.message.role === "tool" || last?.message.toolCalls?.length;
    if (message.role === "user" && amidTools && !habits.userAfterTool) turns.push({ message: NO_ANSWER, covers: 0 });
    const joins = message.role === "system" ? !habits.laterSystem : message.role === "user" && !habits.repeatsUser;
    if (last?.message.role === message.role && joins) {
      last.message = joined(last.message, textOf(message));
      last.covers += covers;
    } else turns.push({ message, covers });
  }

  const firstOther = messages.findIndex(({ role }) => role !== "system");
  const leading = firstOther < 0 ? messages.length : firstOther;
  for (const message of messages.slice(0, leading)) add(message, 1);
  if (tools.length > 0 && !habits.listsTools) {
    const first = turns[0] ?? { message: { role: "system", content: "" }, covers: 0 };
    turns[0] = { ...first, message: joined(first.message, toolListing(tools, habits.format)) };
  }
  if (!habits.firstSystem) for (const turn of turns.splice(0)) add(asUser(turn.message), turn.covers);
  if (tools[0] && !habits.writesCalls) for (const message of demonstration(tools[0])) add(withToolsAsText(message), 0);

  for (const message of messages.slice(leading)) {
    if (message.role === "system") add(habits.laterSystem ? message : asUser(message), 1);
    else add(habits.writesCalls ? message : withToolsAsText(message), 1);
  }
  return turns;
}
