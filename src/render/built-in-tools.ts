// Tool use for a model whose template has none, written into ordinary system, assistant and user turns.
import { type Message, type Tool, textOf } from "../trace/message.ts";
import { type CallFormat, FORMATS } from "./parse/formats.ts";
import { ChatTemplate } from "./template/chat-template.ts";
import { decodedArguments, templateTool } from "./template-input.ts";

export const BUILT_IN_FORMAT: CallFormat = FORMATS.hermes;

const TO_JSON = new ChatTemplate("{{ value | tojson }}");

/** One spelling for equal JSON, whichever dialect it came in. */
function toJson(value: unknown): string {
  return TO_JSON.render({ messages: [], value });
}

export function exampleCall({ start, example }: CallFormat): string {
  return `${start[0]}NAME${start[1]}${example}`;
}

/** What a system prompt must say where the template lists no tools. */
export function toolInstructions(tools: readonly Tool[], format: CallFormat): string {
  const listing = tools.map((tool) => toJson(templateTool(tool, false).function));
  return `Tools:\n${listing.join("\n")}\n\nTo call a tool, reply:\n${exampleCall(format)}`;
}

/** The same turn with its calls, or its result, as plain text. */
export function withToolsAsText(message: Message): Message {
  if (message.role === "tool")
    return { role: "user", content: `<tool_response>\n${textOf(message)}\n</tool_response>` };
  if (!message.toolCalls?.length) return message;
  const calls = message.toolCalls.map(
    (call) => `<tool_call>\n${toJson({ name: call.name, arguments: decodedArguments(call) })}\n</tool_call>`,
  );
  const content = [textOf(message), ...calls].filter((part) => part !== "").join("\n");
  return { role: "assistant", content, reasoning: message.reasoning };
}
