// Our messages and tools in the form that Hugging Face templates read.
import { LRUCache } from "lru-cache";
import { CallError, messageOf } from "../trace/errors.ts";
import type { JsonText } from "../trace/json.ts";
import { type Message, type Tool, type ToolCall, textOf } from "../trace/message.ts";
import type { CallFormat } from "./parse/formats.ts";
import { isJsonObject } from "./parse/json-text.ts";
import { parseJson } from "./template/parse-json.ts";

const SCHEMA_CACHE_CHARACTERS = 2 ** 22;
const NO_PARAMETERS = '{"type": "object", "properties": {}}';

/** What one template demands of its input. */
export interface InputShape {
  format: CallFormat;
  /** DeepSeek V3 writes a call only if its arguments are a string and its turn's content is null. */
  rawCalls: boolean;
  /** Some templates fail on a tool without a description or parameters. */
  fullTools: boolean;
}

function parsed(json: JsonText, what: string): unknown {
  try {
    return parseJson(json);
  } catch (cause) {
    throw new CallError("invalid_request", `Cannot read ${what}: ${messageOf(cause)}`, { cause });
  }
}

const schemas = new LRUCache<JsonText, { value: unknown }, string>({
  maxSize: SCHEMA_CACHE_CHARACTERS,
  sizeCalculation: (_, text) => text.length + 100,
  memoMethod: (text, _, { context: name }) => ({ value: parsed(text, `the parameters of the tool ${name}`) }),
});

export function templateTool(
  { name, description, parameters }: Tool,
  fill: boolean,
): { type: "function"; function: object } {
  const definition: Record<string, unknown> = { name };
  if (fill || description !== undefined) definition.description = description ?? "";
  if (fill || parameters !== undefined)
    definition.parameters = schemas.memo(parameters ?? NO_PARAMETERS, { context: name }).value;
  return { type: "function", function: definition };
}

/** Arguments that are no JSON object, as a model sometimes writes, stay the text that they were. */
export function decodedArguments(call: ToolCall): unknown {
  const json = call.arguments.trim() || "{}";
  return isJsonObject(json) ? parsed(json, `the arguments of the call ${call.id}`) : call.arguments;
}

function assistantTurn(message: Message, shape: InputShape, ids: string[]): object {
  const turn: Record<string, unknown> = { role: "assistant", content: textOf(message) };
  const { reasoning } = message;
  if (message.toolCalls?.length) {
    if (shape.rawCalls) turn.content = null;
    turn.tool_calls = message.toolCalls.map((call, index) => ({
      id: ids[index],
      type: "function",
      function: { name: call.name, arguments: shape.rawCalls ? call.arguments : decodedArguments(call) },
    }));
  }
  return reasoning ? { ...turn, reasoning_content: reasoning, reasoning, thinking: reasoning } : turn;
}

export function templateMessages(messages: readonly Message[], shape: InputShape): object[] {
  const calls = new Map<string, { id: string; name: string }>();
  return messages.map((message) => {
    if (message.role === "assistant") {
      const ids = (message.toolCalls ?? []).map((call, position) => {
        const id = shape.format.templateId?.(call, position) ?? call.id;
        calls.set(call.id, { id, name: call.name });
        return id;
      });
      return assistantTurn(message, shape, ids);
    }
    const turn: Record<string, unknown> = { role: message.role, content: textOf(message) };
    const call = message.role === "tool" ? calls.get(message.toolCallId ?? "") : undefined;
    const name = call?.name ?? message.name;
    if (name !== undefined) turn.name = name;
    if (message.role === "tool") turn.tool_call_id = call?.id ?? message.toolCallId ?? "";
    return turn;
  });
}
