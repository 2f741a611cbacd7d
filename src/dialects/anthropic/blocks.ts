// Anthropic's content blocks, to messages and back.
import { CallError } from "../../trace/errors.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { ContentPart, Message, ToolCall } from "../../trace/message.ts";
import { type Content, contentOf, extendTurn, otherPart, partsOf, readContent, stateOf } from "../content.ts";
import { parseObject, RawJson } from "../json-text.ts";
import type { Reader } from "../reader.ts";
import type { Fields } from "../settings.ts";

/** Marks thinking that no provider signed. Clients drop a block whose signature is empty. */
export const OWN_SIGNATURE = "turnloom";

/** Claude Code opens its system prompt with a line for Anthropic's billing, which differs from call to call. */
const BILLING_LINE = /^x-anthropic-billing-header:.*$/;

export function readMessages(reader: Reader): Message[] {
  const { body } = reader;
  const system = partsOf(readContent(reader, body, "system", "system", readPart)).filter(
    (part) => part.type !== "text" || !BILLING_LINE.test(part.text),
  );
  const messages: Message[] = system.length > 0 ? [{ role: "system", content: contentOf(system, "system") }] : [];
  if (!Array.isArray(body.messages) || body.messages.length === 0) {
    reader.fail("messages", "must be a list of at least one message");
  }
  const last = body.messages.length - 1;
  reader.each(body, "messages", (turn, index) => {
    const { role } = turn;
    if (role !== "user" && role !== "assistant" && role !== "system") reader.fail("role", "must be user or assistant");
    if (turn.content == null) reader.fail("content", "is required");
    if (role === "assistant" && index === last) reader.untranslate(undefined, "assistant prefill");
    if (!Array.isArray(turn.content))
      messages.push({ role, content: readContent(reader, turn, "content", role, readPart) });
    else if (role === "assistant") messages.push(readAssistant(reader, turn));
    else readBlocks(reader, turn, role, messages);
  });
  return messages;
}

/** Each tool result is a message of its own, ahead of the turn's other content. */
function readBlocks(reader: Reader, turn: JsonObject, role: "user" | "system", messages: Message[]): void {
  const before = messages.length;
  const parts: ContentPart[] = [];
  reader.each(turn, "content", (block) => {
    if (block.type !== "tool_result") parts.push(readPart(reader, block) ?? otherPart(reader, block));
    else {
      const content = readContent(reader, block, "content", "tool", readPart);
      messages.push({ role: "tool", content, toolCallId: reader.string(block, "tool_use_id") });
    }
  });
  if (parts.length > 0 || messages.length === before) messages.push({ role, content: contentOf(parts, role) });
}

export function readAssistant(reader: Reader, turn: JsonObject): Message {
  const message: Message = { role: "assistant", content: "" };
  const parts: ContentPart[] = [];
  reader.each(turn, "content", (block) => {
    if (block.type === "tool_use") extendTurn(message, { toolCalls: [readToolUse(reader, block)] });
    else if (block.type === "redacted_thinking") extendTurn(message, { providerState: [block] });
    else if (block.type === "thinking") {
      const signed = block.signature && block.signature !== OWN_SIGNATURE;
      extendTurn(message, { reasoning: reader.string(block, "thinking"), providerState: signed ? [block] : [] });
    } else parts.push(readPart(reader, block) ?? otherPart(reader, block));
  });
  message.content = contentOf(parts, "assistant");
  return message;
}

function readToolUse(reader: Reader, block: JsonObject): ToolCall {
  const input = reader.exact(block, "input") ?? reader.fail("input", "is required");
  return { id: reader.string(block, "id"), name: reader.string(block, "name"), arguments: input };
}

function readPart(reader: Reader, block: JsonObject): ContentPart | undefined {
  if (block.type === "text") return { type: "text", text: reader.string(block, "text") };
  if (block.type !== "image") return undefined;
  return reader.within(block, "source", (source): ContentPart | undefined => {
    if (source.type === "url") return { type: "image", url: reader.string(source, "url") };
    if (source.type !== "base64") return undefined;
    return {
      type: "image",
      url: `data:${reader.string(source, "media_type")};base64,${reader.string(source, "data")}`,
    };
  });
}

export function messageFields(messages: Message[]): Fields {
  const system: ContentPart[] = [];
  const turns: Fields[] = [];
  /** The open turn of tool results, which the user's next words join. */
  let results: Fields[] | undefined;
  for (const message of messages) {
    const { role, content } = message;
    if (role === "system" && turns.length === 0) system.push(...partsOf(content));
    else if (role === "tool") {
      if (!results) {
        results = [];
        turns.push({ role: "user", content: results });
      }
      results.push({ type: "tool_result", tool_use_id: message.toolCallId, content: writeContent(content) });
    } else {
      if (role === "user" && results) results.push(...partsOf(content).map(writePart));
      else turns.push(...writeTurn(message));
      results = undefined;
    }
  }
  return { system: system.length > 0 ? writeContent(contentOf(system, "system")) : undefined, messages: turns };
}

/** A provider refuses thinking that it did not sign, and an assistant's turn that holds nothing. */
function writeTurn(message: Message): Fields[] {
  const { role, content } = message;
  if (role !== "assistant") return [{ role, content: writeContent(content) }];
  const blocks = [...stateOf(message, "anthropic"), ...speechBlocks(message, "invalid_request")];
  return blocks.length > 0 ? [{ role, content: blocks }] : [];
}

/** A reply's blocks. */
export function writeBlocks(message: Message): Fields[] {
  const { reasoning = "" } = message;
  const signed = stateOf(message, "anthropic");
  const unsigned = reasoning ? [{ type: "thinking", thinking: reasoning, signature: OWN_SIGNATURE }] : [];
  // They differ where no provider signed the reasoning, or a hook has changed it.
  const intact = signed.map(({ thinking }) => thinking ?? "").join("") === reasoning;
  return [...(intact ? signed : unsigned), ...speechBlocks(message, "provider")];
}

type Blame = "invalid_request" | "provider";

function speechBlocks({ content, toolCalls = [] }: Message, blame: Blame): Fields[] {
  return [...partsOf(content).map(writePart), ...toolCalls.map((call) => writeToolUse(call, blame))];
}

export function writeToolUse({ id, name, arguments: text }: ToolCall, blame: Blame): Fields {
  const input = text.trim() || "{}";
  if (parseObject(input)) return { type: "tool_use", id, name, input: new RawJson(input) };
  throw new CallError(blame, `The arguments of tool call ${id} are not a JSON object, as Anthropic Messages requires.`);
}

function writeContent(content: Content): string | Fields[] {
  return typeof content === "string" ? content : content.map(writePart);
}

function writePart(part: ContentPart): Fields {
  if (part.type !== "image") return part.type === "text" ? part : part.part;
  const inline = /^data:([^;,]+);base64,/.exec(part.url);
  if (!inline) return { type: "image", source: { type: "url", url: part.url } };
  return { type: "image", source: { type: "base64", media_type: inline[1], data: part.url.slice(inline[0].length) } };
}
