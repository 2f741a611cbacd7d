// The one form that messages take, whichever dialect spelled them.
import type { ReplyDelta } from "../trace/exchange.ts";
import type { JsonObject } from "../trace/json.ts";
import type { ContentPart, Message, Role } from "../trace/message.ts";
import { isObject } from "./json-text.ts";
import type { Reader } from "./reader.ts";

export type Content = Message["content"];

/** Undefined for a part that the dialect knows no translation of. */
export type ReadPart = (reader: Reader, part: JsonObject) => ContentPart | undefined;

export function readContent(reader: Reader, parent: JsonObject, key: string, role: Role, read: ReadPart): Content {
  const value = parent[key] ?? "";
  if (typeof value === "string") return value;
  if (!Array.isArray(value)) reader.fail(key, "must be a string or a list of parts");
  const parts: ContentPart[] = [];
  reader.each(parent, key, (part) => parts.push(read(reader, part) ?? otherPart(reader, part)));
  return contentOf(parts, role);
}

export function otherPart(reader: Reader, part: JsonObject): ContentPart {
  reader.untranslate(undefined, reader.string(part, "type"));
  return { type: "other", part };
}

/** An assistant's text is one text, though a stream may have cut it into blocks. */
export function contentOf(all: ContentPart[], role: Role): Content {
  const parts = all.filter((part) => part.type !== "text" || part.text !== "");
  if ((parts.length > 1 && role !== "assistant") || !parts.every((part) => part.type === "text")) return parts;
  return parts.map((part) => part.text).join("");
}

export function partsOf(content: Content): ContentPart[] {
  if (typeof content !== "string") return content;
  return content === "" ? [] : [{ type: "text", text: content }];
}

/** Adds a later piece of the same assistant turn. */
export function extendTurn(turn: Message, piece: Partial<Message>): void {
  const { content, reasoning, toolCalls, providerState } = piece;
  if (typeof content === "string" && typeof turn.content === "string") turn.content += content;
  else if (content) turn.content = [...partsOf(turn.content), ...partsOf(content)];
  if (reasoning) turn.reasoning = (turn.reasoning ?? "") + reasoning;
  if (toolCalls?.length) turn.toolCalls = turn.toolCalls?.concat(toolCalls) ?? toolCalls;
  if (providerState?.length) turn.providerState = turn.providerState?.concat(providerState) ?? providerState;
}

/** The deltas that a finished message would have come as. */
export function deltasOf({ reasoning, content, toolCalls = [] }: Message): ReplyDelta[] {
  const deltas: ReplyDelta[] = reasoning ? [{ type: "reasoning", text: reasoning }] : [];
  for (const part of partsOf(content)) if (part.type === "text") deltas.push(part);
  return deltas.concat(toolCalls.map((call) => ({ type: "toolCall", call })));
}

const STATE_TYPES = { chat: /^reasoning\./, anthropic: /^(redacted_)?thinking$/ };

/** The provider state that a dialect wrote, which means nothing in the others. Responses items have no fixed types. */
export function stateOf({ providerState = [] }: Message, dialect: "chat" | "responses" | "anthropic"): JsonObject[] {
  return providerState.filter(isObject).filter(({ type }) => {
    if (dialect !== "responses") return STATE_TYPES[dialect].test(String(type));
    return !Object.values(STATE_TYPES).some((types) => types.test(String(type)));
  });
}

/** Leaves out what is undefined, so that equal values are equal key for key. */
export function defined<Fields extends object>(fields: Fields): Fields {
  const kept: Partial<Fields> = {};
  for (const key in fields) if (fields[key] !== undefined) kept[key] = fields[key];
  return kept as Fields;
}
