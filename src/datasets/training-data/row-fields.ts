// The messages, tools and variables in a row of a data file. Data sets are looser than the Chat Completions API, so
// each field is brought into its form and then read by the code that reads a log.
import { isObject, type JsonPath, JsonSource, parseObject } from "../../dialects/json-text.ts";
import { messageOf } from "../../trace/errors.ts";
import type { Json, JsonObject, JsonText } from "../../trace/json.ts";
import type { Message, Tool, ToolCall } from "../../trace/message.ts";
import type { TraceNode } from "../../trace/trace.ts";
import { conversationTrace } from "../conversation-log.ts";

export interface Row {
  body: JsonObject;
  source: JsonSource;
}

export interface Weighted {
  message: Message;
  trained: boolean;
}

function valueAt({ body }: Row, path: readonly string[]): Json | undefined {
  return path.reduce<Json | undefined>((parent, key) => (isObject(parent) ? parent[key] : undefined), body);
}

function asJsonText(value: Json): JsonText {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** Columnar files keep a list of uneven objects as JSON text, either whole or item by item. */
function listAt(row: Row, path: readonly string[]): { items: Json[]; source: JsonSource; at: JsonPath } {
  const value = valueAt(row, path) ?? [];
  if (Array.isArray(value) && value.every(isObject)) return { items: value, source: row.source, at: path };
  const text = Array.isArray(value) ? `[${value.map(asJsonText)}]` : asJsonText(value || "[]");
  const items = parseObject(`{"items":${text}}`)?.items;
  if (Array.isArray(items) && items.every(isObject)) return { items, source: new JsonSource(text), at: [] };
  throw new Error(`${path.join(".")} must be a list of objects.`);
}

function strictCall(call: Json, source: JsonSource, path: JsonPath): Json {
  if (!isObject(call)) return call;
  const [called, at] = isObject(call.function) ? [call.function, [...path, "function"]] : [call, path];
  const given = called.arguments;
  const text = isObject(given) ? source.exact(given, [...at, "arguments"]) : given;
  return { id: call.id, type: call.type, function: { name: called.name, arguments: text } };
}

function strictMessage(message: JsonObject, source: JsonSource, path: JsonPath): JsonObject {
  const { role, tool_calls: calls, tool_call_id: id, thinking, reasoning } = message;
  return {
    ...message,
    // A null question is a missing value, and must not train as an empty one.
    content: message.content ?? (role === "user" ? undefined : message.content),
    reasoning: reasoning ?? thinking,
    tool_call_id: role === "tool" ? (id ?? "") : undefined,
    tool_calls: Array.isArray(calls)
      ? calls.map((call, index) => strictCall(call, source, [...path, "tool_calls", index]))
      : calls,
  };
}

/** Plain text is one message of `role`. */
export function messagesAt(row: Row, path: readonly string[], role?: "user" | "assistant"): Weighted[] {
  const name = path.join(".");
  const value = valueAt(row, path);
  if (value == null) throw new Error(`${name} is required.`);
  if (role && typeof value === "string") return [{ message: { role, content: value }, trained: true }];
  const { items, source, at } = listAt(row, path);
  const messages = items.map((item, index) => strictMessage(item as JsonObject, source, [...at, index]));
  let nodes: TraceNode[];
  try {
    nodes = conversationTrace(JSON.stringify({ messages }), 0).nodes;
  } catch (cause) {
    throw new Error(messageOf(cause).replace(/^messages/, name), { cause });
  }
  return nodes.map(({ message, extra: { weight = 1 } = {} }, index) => {
    if (weight === 0 || weight === 1) return { message, trained: weight === 1 };
    throw new Error(`${name}[${index}].weight must be 0 or 1.`);
  });
}

export function toolsAt(row: Row, path: readonly string[]): Tool[] {
  const { items, source, at } = listAt(row, path);
  if (items.length === 0) return [];
  const tools = items.map((item, index): JsonText => {
    const tool = item as JsonObject;
    const [inner, where] = isObject(tool.function)
      ? [tool.function, [...at, index, "function"]]
      : [tool, [...at, index]];
    if (inner.name === undefined) return source.at([...at, index]);
    const { name, description, parameters, strict } = inner;
    if (typeof parameters !== "string") return `{"function":${source.at(where)}}`;
    if (!parseObject(parameters)) throw new Error(`tools[${index}].function.parameters must be an object.`);
    return `{"function":${JSON.stringify({ name, description, strict }).slice(0, -1)},"parameters":${parameters}}}`;
  });
  return conversationTrace(`{"messages":[{"role":"user","content":""}],"tools":[${tools}]}`, 0).nodes[0]!.tools ?? [];
}

export function variablesOf({ body: { chat_template_kwargs: given } }: Row): JsonObject {
  const variables = typeof given === "string" ? parseObject(given) : (given ?? {});
  if (isObject(variables)) return variables;
  throw new Error("chat_template_kwargs must be an object.");
}

/** TRL's layouts give calls no ids. A result then answers the first open call to its tool, or else the first. */
export function linkCalls(messages: readonly Message[]): void {
  let open: ToolCall[] = [];
  for (const [index, message] of messages.entries()) {
    if (message.role === "assistant") open = [...(message.toolCalls ?? [])];
    for (const [position, call] of (message.toolCalls ?? []).entries()) {
      // Nine letters and digits, which is all that Mistral's templates take.
      call.id ||= `${index}c${position}`.padStart(9, "0");
    }
    if (message.role !== "tool") continue;
    const { toolCallId, name } = message;
    const found = open.findIndex((call) => (toolCallId ? call.id === toolCallId : call.name === name));
    const [answered] = open.splice(Math.max(found, 0), 1);
    message.toolCallId ||= answered?.id ?? "";
  }
}
