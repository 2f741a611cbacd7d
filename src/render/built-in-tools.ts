// Tool use for a model whose template has none, written into ordinary system, assistant and user turns.
import type { Json, JsonObject } from "../trace/json.ts";
import { type Message, type Tool, textOf } from "../trace/message.ts";
import { type CallFormat, FORMATS } from "./parse/formats.ts";
import { childOf, tryParse } from "./parse/json-text.ts";
import { ChatTemplate } from "./template/chat-template.ts";
import { decodedArguments, templateTool } from "./template-input.ts";

export const BUILT_IN_FORMAT: CallFormat = {
  ...FORMATS.hermes,
  start: ['<tool_call>{"name": "', '", "arguments":'],
  example: undefined,
};

const TO_JSON = new ChatTemplate("{{ value | tojson }}");
const SAMPLE_VALUES = new Map<unknown, Json>([
  ["integer", 1],
  ["number", 1],
  ["boolean", true],
  ["array", []],
  ["object", {}],
]);

/** One spelling for equal JSON, whichever dialect it came in. */
function toJson(value: unknown): string {
  return TO_JSON.render({ value });
}

function callText(name: string, values: unknown): string {
  return `<tool_call>${toJson({ name, arguments: values })}</tool_call>`;
}

export function exampleCall({ start, example }: CallFormat): string | undefined {
  return example && `${start[0]}NAME${start[1]}${example}`;
}

/** What a system prompt must say where the template lists no tools. */
export function toolListing(tools: readonly Tool[], format: CallFormat): string {
  const listing = `Tools:\n${tools.map((tool) => toJson(templateTool(tool, false).function)).join("\n")}`;
  const example = exampleCall(format);
  return example ? `${listing}\n\nTo call a tool, reply:\n${example}` : listing;
}

function sampleArguments({ parameters = "{}" }: Tool): JsonObject {
  const schema = tryParse(parameters);
  const properties = childOf(schema, "properties");
  const required = childOf(schema, "required");
  const keys = Array.isArray(required) ? required.map(String) : Object.keys(properties ?? {}).slice(0, 1);
  return Object.fromEntries(
    keys.map((key) => {
      const property = childOf(properties, key);
      return [key, childOf(childOf(property, "enum"), "0") ?? SAMPLE_VALUES.get(childOf(property, "type")) ?? "x"];
    }),
  );
}

/** An exchange that shows the form of a call. Small models copy one far more often than they follow a description. */
export function demonstration(tool: Tool): Message[] {
  const values = sampleArguments(tool);
  const spoken = Object.entries(values).map(
    ([key, value]) => `${key} ${typeof value === "string" ? value : toJson(value)}`,
  );
  return [
    { role: "user", content: `Call ${tool.name}${spoken.length > 0 ? ` with ${spoken.join(", ")}` : ""}` },
    { role: "assistant", content: "", toolCalls: [{ id: "", name: tool.name, arguments: JSON.stringify(values) }] },
  ];
}

/** The same turn with its calls, or its result, as plain text. */
export function withToolsAsText(message: Message): Message {
  if (message.role === "tool") {
    // Given a result between tags, small models repeat it, tags and all.
    return { role: "user", content: `The tool returned:\n${textOf(message)}\nAnswer in words, or call a tool.` };
  }
  if (!message.toolCalls?.length) return message;
  const calls = message.toolCalls.map((call) => callText(call.name, decodedArguments(call)));
  const content = [textOf(message), ...calls].filter((part) => part !== "").join("\n");
  return { role: "assistant", content, reasoning: message.reasoning };
}
