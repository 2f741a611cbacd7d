// Responses spells one assistant turn as several items: reasoning, messages and calls.
import { isDeepStrictEqual } from "node:util";
import type { JsonObject } from "../../trace/json.ts";
import { type ContentPart, type Message, textOf } from "../../trace/message.ts";
import { type Content, extendTurn, partsOf, readContent, stateOf } from "../content.ts";
import { readImage } from "../openai.ts";
import { Reader } from "../reader.ts";
import type { Fields } from "../settings.ts";
import { type Namespaces, qualifiedName, writeCall } from "./tools.ts";

export const ID_PREFIX = "resp_";

const ITEM_PREFIXES = { reasoning: "rs", message: "msg", function_call: "fc" };
const OWN_ITEM_ID = /^(rs|msg|fc)_(.+)_(\d+)$/;

export type ItemType = keyof typeof ITEM_PREFIXES;

/** The id of a reply's `nth` item of this type, from which the reply can be found again. */
export function ownItemId(replyId: string, type: ItemType, nth: number): string {
  return `${ITEM_PREFIXES[type]}_${replyId.replace(ID_PREFIX, "")}_${nth}`;
}

export function replyIdOf(itemId: string): string | undefined {
  const match = OWN_ITEM_ID.exec(itemId);
  return match ? ID_PREFIX + match[2] : undefined;
}

/** What one of our items says. Where a stream cut the text into several items, the first stands for them all. */
export function ownItem(itemId: string, { reasoning, content, toolCalls = [] }: Message): Partial<Message> {
  const [, prefix, , nth] = OWN_ITEM_ID.exec(itemId)!;
  if (prefix === "fc") return { toolCalls: toolCalls.slice(Number(nth), Number(nth) + 1) };
  if (nth !== "0") return {};
  return prefix === "rs" ? { reasoning } : { content };
}

/** Whether items of this type come from the agent's side, as answers to the assistant's calls. */
export function isResult(type: string): boolean {
  return /_(output|response)$/.test(type);
}

export function readPart(reader: Reader, part: JsonObject): ContentPart | undefined {
  const { type } = part;
  if (type === "input_text" || type === "output_text" || type === "text")
    return { type: "text", text: reader.string(part, "text") };
  if (type === "refusal") return { type: "text", text: reader.string(part, "refusal") };
  return type === "input_image" && part.image_url != null ? readImage(reader, part, "image_url") : undefined;
}

/** What an item adds to the assistant's turn. Only what we cannot spell again is kept as provider state. */
export function readAssistantItem(reader: Reader, item: JsonObject): Partial<Message> {
  const type = reader.optionalString(item, "type") ?? "message";
  if (type === "message") return { content: readContent(reader, item, "content", "assistant", readPart) };
  if (type === "function_call") {
    const name = qualifiedName(reader.optionalString(item, "namespace"), reader.string(item, "name"));
    const id = reader.string(item, "call_id");
    return { toolCalls: [{ id, name, arguments: reader.string(item, "arguments") }] };
  }
  if (type === "reasoning") {
    const reasoning = paragraphs(reader, item, "content") || paragraphs(reader, item, "summary");
    return { reasoning, providerState: item.encrypted_content ? [item] : [] };
  }
  reader.untranslate(undefined, type);
  return { providerState: [item] };
}

function paragraphs(reader: Reader, item: JsonObject, key: string): string {
  const texts: string[] = [];
  reader.each(item, key, (part) => texts.push(reader.string(part, "text")));
  return texts.join("\n\n");
}

/** Reads items that were stored with a reply. */
export function readStoredItems(items: JsonObject[]): Message {
  const reader = new Reader("{}", "reply");
  const turn: Message = { role: "assistant", content: "" };
  for (const item of items) extendTurn(turn, readAssistantItem(reader, item));
  return turn;
}

/** The provider's own items for a reply, unless it had none or a hook has changed the reply since. */
export function providerItems(message: Message): JsonObject[] | undefined {
  const items = stateOf(message, "responses");
  if (items.length === 0) return undefined;
  const [stored, now] = [readStoredItems(items), message].map((turn) => [turn.content, turn.reasoning, turn.toolCalls]);
  return isDeepStrictEqual(stored, now) ? items : undefined;
}

export function writeInputItems(message: Message, namespaces: Namespaces): Fields[] {
  const { role, content, toolCalls = [] } = message;
  const [first] = partsOf(content);
  // The result of a hosted or custom tool is kept as the whole item.
  if (role === "tool" && first?.type === "other" && isResult(String(first.part.type))) return [first.part];
  if (role === "tool")
    return [{ type: "function_call_output", call_id: message.toolCallId, output: writeContent(content) }];
  if (role !== "assistant") return [{ role, content: writeContent(content) }];
  const opaque = stateOf(message, "responses").filter(({ type }) => type !== "message" && type !== "function_call");
  const speech = content === "" && toolCalls.length > 0 ? [] : [{ role, content: textOf(message) }];
  return providerItems(message) ?? [...opaque, ...speech, ...toolCalls.map((call) => writeCall(call, namespaces))];
}

function writeContent(content: Content): string | Fields[] {
  if (typeof content === "string") return content;
  return content.map((part) => {
    if (part.type === "image") return { type: "input_image", image_url: part.url, detail: "auto" };
    return part.type === "text" ? { type: "input_text", text: part.text } : part.part;
  });
}
