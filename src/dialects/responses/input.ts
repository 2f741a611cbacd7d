// A request's whole conversation, with what it only refers to looked up.
import type { JsonObject } from "../../trace/json.ts";
import type { Message } from "../../trace/message.ts";
import { extendTurn, otherPart, readContent, stateOf } from "../content.ts";
import type { FindHistory } from "../dialect.ts";
import { readRole } from "../openai.ts";
import type { Reader } from "../reader.ts";
import { isResult, ownItem, providerItems, readAssistantItem, readPart, readStoredItems, replyIdOf } from "./items.ts";

interface Input {
  messages: Message[];
  refersToOwnReply: boolean;
}

export function readInput(reader: Reader, findHistory: FindHistory): Input {
  const { body } = reader;
  const instructions = reader.optionalString(body, "instructions");
  let messages: Message[] = instructions ? [{ role: "system", content: instructions }] : [];
  let refersToOwnReply = false;
  /** The assistant's turn that further items join. */
  let turn: Message | undefined;

  function inherit(id: string): void {
    const history = findHistory(id);
    if (!history) {
      reader.untranslate("previous_response_id", "no stored reply has this id");
      return;
    }
    messages = messages.concat(history.messages.slice(history.settings.dialectOnly?.instructions ? 1 : 0));
    refersToOwnReply ||= !providerItems(history.messages.at(-1)!);
  }

  function resolve(reference: JsonObject): Partial<Message> {
    const id = reader.string(reference, "id");
    const replyId = replyIdOf(id);
    const own = replyId && findHistory(replyId)?.messages.at(-1);
    if (own) {
      refersToOwnReply = true;
      return ownItem(id, own);
    }
    const relayed = findHistory(id)?.messages.at(-1);
    const item = relayed && stateOf(relayed, "responses").find((stored) => stored.id === id);
    if (item) return readStoredItems([item]);
    reader.untranslate(undefined, "no stored item has this id");
    return { providerState: [reference] };
  }

  function readItem(item: JsonObject): void {
    const type = reader.optionalString(item, "type") ?? (item.role == null && item.id ? "item_reference" : "message");
    const message = readAgentItem(reader, item, type);
    if (message) {
      turn = undefined;
      messages.push(message);
      return;
    }
    if (!turn) {
      turn = { role: "assistant", content: "" };
      messages.push(turn);
    }
    extendTurn(turn, type === "item_reference" ? resolve(item) : readAssistantItem(reader, item));
  }

  const previous = reader.optionalString(body, "previous_response_id");
  if (previous) inherit(previous);
  if (typeof body.input === "string") messages.push({ role: "user", content: body.input });
  else reader.each(body, "input", readItem);
  // A stored prompt or conversation may supply everything.
  if (messages.length === 0 && reader.untranslated.length === 0) reader.fail("input", "must hold at least one item");
  return { messages, refersToOwnReply };
}

/** Undefined for an item of the assistant's. */
function readAgentItem(reader: Reader, item: JsonObject, type: string): Message | undefined {
  if (type === "message") {
    const role = readRole(reader, item);
    if (role === "tool") reader.fail("role", "cannot be tool: send a function_call_output item");
    if (item.content == null) reader.fail("content", "is required");
    return role === "assistant" ? undefined : { role, content: readContent(reader, item, "content", role, readPart) };
  }
  if (type === "function_call_output") {
    const content = readContent(reader, item, "output", "tool", readPart);
    return { role: "tool", content, toolCallId: reader.string(item, "call_id") };
  }
  if (!isResult(type)) return undefined;
  return { role: "tool", content: [otherPart(reader, item)], toolCallId: reader.optionalString(item, "call_id") ?? "" };
}
