// Our messages as the rows that TRL's trainers take, which hand them straight to a chat template.
import { writeMessage } from "../dialects/chat/messages.ts";
import { parseObject, RawJson, stringify } from "../dialects/json-text.ts";
import { writeFunctionTool } from "../dialects/openai.ts";
import type { Fields } from "../dialects/settings.ts";
import type { Conversation } from "../render/renderer.ts";
import type { JsonText } from "../trace/json.ts";
import { type Message, type ToolCall, textOf } from "../trace/message.ts";
import type { TracePair } from "./pairs/trace-pairs.ts";

/** On one line. In JSON, a line break can only be white space, such as a model put between its arguments. */
export function oneLine(value: unknown): JsonText {
  return stringify(value).replace(/[\r\n]/g, " ");
}

/** TRL's text trainers have no place for an image or a sound. */
export function isAllText(messages: readonly Message[]): boolean {
  return messages.every(({ content }) => typeof content === "string" || content.every(({ type }) => type === "text"));
}

/** Arguments are an object, since many templates would encode a string a second time. */
function trlCall({ id, name, arguments: text }: ToolCall): Fields {
  const json = text.trim() || "{}";
  return { id, type: "function", function: { name, arguments: parseObject(json) ? new RawJson(json) : text } };
}

export function trlMessages(messages: readonly Message[]): Fields[] {
  const toolNames = new Map<string | undefined, string>();
  return messages.map((message) => {
    for (const { id, name } of message.toolCalls ?? []) toolNames.set(id, name);
    return {
      ...writeMessage({ ...message, providerState: undefined }),
      content: textOf(message),
      name: toolNames.get(message.toolCallId) ?? message.name,
      // gpt-oss's template reads the reasoning under this name.
      thinking: message.reasoning,
      tool_calls: message.toolCalls?.length ? message.toolCalls.map(trlCall) : undefined,
    };
  });
}

/** Never left out: `datasets` would fill the gap with null, on which TRL fails. */
export function trlContext({ tools = [], variables = {} }: Partial<Pick<Conversation, "tools" | "variables">>): Fields {
  return {
    tools: tools.map((tool) => writeFunctionTool({ ...tool, strict: undefined }, "nested")),
    chat_template_kwargs: variables,
  };
}

export const PREFERENCE_KEYS = ["prompt", "chosen", "rejected", "tools", "chat_template_kwargs"];

/** Undefined where the pair is not all text. */
export function preferenceRow(pair: TracePair): Fields | undefined {
  const { prompt, chosen, rejected } = pair;
  if (!isAllText([...prompt, chosen.message, rejected.message])) return undefined;
  return {
    prompt: trlMessages(prompt),
    chosen: trlMessages([chosen.message]),
    rejected: trlMessages([rejected.message]),
    ...trlContext(pair),
  };
}
