import type { JsonObject } from "../../trace/json.ts";
import type { ContentPart, Message, ToolCall } from "../../trace/message.ts";
import { extendTurn, readContent, stateOf } from "../content.ts";
import { isObject } from "../json-text.ts";
import { readImage, readRole } from "../openai.ts";
import type { Reader } from "../reader.ts";
import type { Fields } from "../settings.ts";

export function readMessages(reader: Reader): Message[] {
  const messages: Message[] = [];
  reader.each(reader.body, "messages", (written) => {
    const message = readMessage(reader, written);
    const last = messages.at(-1);
    if (last && continues(last, message)) extendTurn(last, message);
    else messages.push(message);
  });
  return messages.length > 0 ? messages : reader.fail("messages", "must hold at least one message");
}

/** The OpenAI Agents SDK sends one reply back as up to three messages: its reasoning, its text and its tool calls. */
function continues(last: Message, next: Message): boolean {
  if (last.role !== "assistant" || next.role !== "assistant" || last.toolCalls) return false;
  return last.content === "" ? last.reasoning !== undefined : next.content === "" && next.toolCalls !== undefined;
}

function readMessage(reader: Reader, written: JsonObject): Message {
  // The forerunner of tool results has no call id to translate.
  const legacy = written.role === "function";
  if (legacy) reader.untranslate("role", "function");
  const role = legacy ? "tool" : readRole(reader, written);
  if (role !== "assistant" && written.content === undefined) reader.fail("content", "is required");
  const message: Message =
    role === "assistant"
      ? readAssistant(reader, written)
      : { role, content: readContent(reader, written, "content", role, readPart) };
  if (role === "tool" && !legacy) message.toolCallId = reader.string(written, "tool_call_id");
  if (written.name) message.name = reader.string(written, "name");
  return message;
}

export function readAssistant(reader: Reader, written: JsonObject): Message {
  const message = readSpeech(reader, written);
  if (written.audio != null) reader.untranslate("audio");
  if (written.function_call != null) reader.untranslate("function_call");
  reader.each(written, "tool_calls", (call) => {
    if ((call.type ?? "function") !== "function") {
      reader.untranslate(undefined, reader.string(call, "type"));
      return extendTurn(message, { providerState: [call] });
    }
    const read = reader.within(call, "function", (called) => ({
      id: "",
      name: reader.string(called, "name"),
      arguments: isObject(called.arguments)
        ? reader.exact(called, "arguments")!
        : (reader.optionalString(called, "arguments") ?? ""),
    }));
    if (!read) reader.fail("function", "is required");
    read.id = reader.optionalString(call, "id") ?? "";
    message.toolCalls ??= [];
    message.toolCalls.push(read);
  });
  return message;
}

/** The text and reasoning of an assistant's message, or of one delta of it. */
export function readSpeech(reader: Reader, written: JsonObject): Message {
  const content =
    readContent(reader, written, "content", "assistant", readPart) || reader.optionalString(written, "refusal");
  const message: Message = { role: "assistant", content: content ?? "" };
  const reasoning = reader.optionalString(written, "reasoning") || reader.optionalString(written, "reasoning_content");
  if (reasoning) message.reasoning = reasoning;
  reader.each(written, "reasoning_details", (detail) => {
    const text = reasoning
      ? undefined
      : (reader.optionalString(detail, "text") ?? reader.optionalString(detail, "summary"));
    extendTurn(message, { reasoning: text, providerState: detail.signature || detail.data ? [detail] : [] });
  });
  return message;
}

function readPart(reader: Reader, part: JsonObject): ContentPart | undefined {
  if (part.type === "text" || part.type === "refusal") return { type: "text", text: reader.string(part, part.type) };
  if (part.type !== "image_url") return undefined;
  if (typeof part.image_url === "string") return readImage(reader, part, "image_url");
  return (
    reader.within(part, "image_url", (image) => readImage(reader, image, "url")) ??
    reader.fail("image_url", "is required")
  );
}

export function writeMessage(message: Message): Fields {
  const { role, content, toolCalls } = message;
  const details = stateOf(message, "chat");
  return {
    role,
    content: typeof content === "string" ? (content === "" && toolCalls ? null : content) : content.map(writePart),
    name: message.name,
    reasoning_content: message.reasoning,
    reasoning_details: details.length > 0 ? details : undefined,
    tool_calls: toolCalls?.map(writeToolCall),
    tool_call_id: message.toolCallId,
  };
}

export function writeToolCall({ id, name, arguments: text }: ToolCall): Fields {
  return { id, type: "function", function: { name, arguments: text } };
}

function writePart(part: ContentPart): Fields {
  if (part.type === "image") return { type: "image_url", image_url: { url: part.url } };
  return part.type === "text" ? part : part.part;
}
