// When two messages are the same turn. Agents send a reply back trimmed, without some or all of its reasoning, or with its tool
// arguments serialised afresh, and none of that makes it another turn.
import { isDeepStrictEqual } from "node:util";
import type { Json, JsonText } from "./json.ts";
import type { Message, Tool, ToolCall } from "./message.ts";

/** Whether a message in a request stands for a stored one. */
export function sameMessage(stored: Message, given: Message): boolean {
  return (
    stored.role === given.role &&
    stored.toolCallId === given.toolCallId &&
    speakerOf(stored) === speakerOf(given) &&
    (stored.content === given.content || contentKey(stored) === contentKey(given)) &&
    (!given.reasoning || (stored.reasoning ?? "").includes(given.reasoning.trim())) &&
    sameLists(stored.toolCalls, given.toolCalls, sameToolCall)
  );
}

export function sameTools(a: readonly Tool[] | undefined, b: readonly Tool[] | undefined): boolean {
  return sameLists(a, b, (one, other) => toolKey(one) === toolKey(other));
}

export function sameVariables(a: object | undefined, b: object | undefined): boolean {
  return isDeepStrictEqual(a ?? {}, b ?? {});
}

/** Equal for messages that `sameMessage` accepts, and safe to join with others. Reasoning plays no part. */
export function messageKey(message: Message): string {
  let key = field(message.role) + field(message.toolCallId) + field(speakerOf(message)) + field(contentKey(message));
  for (const call of message.toolCalls ?? [])
    key += field(call.id) + field(call.name) + field(canonical(call.arguments));
  return `${key};`;
}

export function toolKey(tool: Tool): string {
  return field(tool.name) + field(tool.description) + field(tool.parameters);
}

function field(text = ""): string {
  return `${text.length}:${text}`;
}

/** Dialects differ in whether a tool result repeats its tool's name. */
function speakerOf({ role, name }: Message): string | undefined {
  return role === "user" || role === "system" ? name : undefined;
}

function contentKey({ role, content }: Message): string {
  if (typeof content !== "string") return `[${JSON.stringify(content)}`;
  return `"${role === "assistant" ? content.trim() : content}`;
}

function sameToolCall(a: ToolCall, b: ToolCall): boolean {
  if (a.id !== b.id || a.name !== b.name) return false;
  return a.arguments === b.arguments || canonical(a.arguments) === canonical(b.arguments);
}

function sameLists<T>(a: readonly T[] = [], b: readonly T[] = [], same: (a: T, b: T) => boolean): boolean {
  return a.length === b.length && a.every((item, index) => same(item, b[index]!));
}

/** Lossy on purpose: an agent that has parsed `1.0` sends back `1`. */
function canonical(text: JsonText): string {
  try {
    return sortedJson(JSON.parse(text || "{}"));
  } catch {
    return text;
  }
}

function sortedJson(value: Json | undefined): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(sortedJson)}]`;
  const keys = Object.keys(value).sort();
  return `{${keys.map((key) => field(key) + sortedJson(value[key]))}}`;
}
