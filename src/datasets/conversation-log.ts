// A row of an OpenAI-format log as a trace. Its id is a hash of the row, so importing it again adds nothing.
import { createHash } from "node:crypto";
import { chat } from "../dialects/chat/chat.ts";
import { readMessages } from "../dialects/chat/messages.ts";
import { isObject, JsonSource } from "../dialects/json-text.ts";
import { readFunctionTool } from "../dialects/openai.ts";
import { Reader } from "../dialects/reader.ts";
import { CallError } from "../trace/errors.ts";
import type { Reply } from "../trace/exchange.ts";
import { newTrace } from "../trace/graph.ts";
import type { Json, JsonObject, JsonText } from "../trace/json.ts";
import type { Tool } from "../trace/message.ts";
import { placeTurn } from "../trace/place.ts";
import type { Call, Trace } from "../trace/trace.ts";

/** `{messages, tools?}`. No call made its replies, so none is marked as sampled. */
export function conversationTrace(text: JsonText, now: number): Trace {
  const reader = new Reader(text, "request");
  const { messages: written, tools: _, chat_template_kwargs: __, ...others } = reader.body;
  const messages = readMessages(reader);
  const tools: Tool[] = [];
  reader.each(reader.body, "tools", (tool) => tools.push(...readFunctionTool(reader, tool, "nested")));
  const variables = reader.object(reader.body, "chat_template_kwargs");
  refuseUnreadable(reader.body, reader.untranslated);

  const trace = emptyTrace(reader.body, reader.source, now);
  trace.nodes = placeTurn(trace, { prompt: { messages, tools, variables } }, now).nodes;
  keepWeights(trace, written as JsonObject[]);
  if (Object.keys(others).length > 0) trace.info.extra = { log: others };
  return trace;
}

/** `{request, response}`, each an object or its JSON text. The response is the one sampled reply. */
export function exchangeTrace(text: JsonText, row: JsonObject, now: number): Trace {
  const { request: asked, response: answered, ...others } = row;
  if (asked == null || answered == null) throw new Error("a logged call needs both a request and a response.");
  const source = new JsonSource(text);
  const wire = chat.readRequest(typeof asked === "string" ? asked : source.at(["request"]), () => undefined);
  refuseUnreadable(wire.body, wire.untranslated);
  const { model, messages, tools, variables, settings, user } = wire.request;
  const response = new Reader(typeof answered === "string" ? answered : source.at(["response"]), "reply");
  const { created, error } = response.body;

  const time = typeof created === "number" ? created * 1000 : now;
  const trace = emptyTrace(row, source, time);
  trace.info.owner = user;
  if (Object.keys(others).length > 0) trace.info.extra = { log: others };
  const reply = error ? undefined : replyIn(response);
  const completion = reply && { message: reply.message };
  trace.nodes = placeTurn(trace, { prompt: { messages, tools, variables }, completion }, time).nodes;
  const call: Call = { id: reply?.id || `${trace.info.id}-0`, dialect: "chat", model, settings, ...instant(time) };
  if (reply)
    Object.assign(call, { node: trace.nodes.length - 1, finishReason: reply.finishReason, usage: reply.usage });
  else call.error = { kind: "provider", status: 502, message: wordsOf(error) };
  trace.calls.push(call);
  return trace;
}

function wordsOf(error: Json | undefined): string {
  const message = (isObject(error) && error.message) || error;
  return typeof message === "string" ? message : JSON.stringify(message);
}

function instant(time: number): { startedAt: number; endedAt: number } {
  return { startedAt: time, endedAt: time };
}

function emptyTrace(row: JsonObject, source: JsonSource, time: number): Trace {
  const id = createHash("sha256").update(source.exact(row, [])).digest("hex").slice(0, 32);
  return newTrace({ id, ...instant(time), imported: true });
}

function replyIn({ body: { choices }, source }: Reader): Reply {
  if (!Array.isArray(choices) || choices.length !== 1) {
    throw new CallError("invalid_request", "response must be a chat completion with one choice, or an error.");
  }
  return chat.readReply(source.at([]));
}

/** Legacy function calls, hosted tools, spoken replies and Anthropic's blocks, without which a turn would be wrong. */
const UNREADABLE = /^tools\[\d+\] |\.(function_call|role|audio)\b|\(tool_(use|result)\)/;

function refuseUnreadable(body: JsonObject, untranslated: string[]): void {
  const lost = ["functions", "system"].find((key) => body[key]) ?? untranslated.find((name) => UNREADABLE.test(name));
  if (lost) throw new Error(`${lost} cannot be imported. Give Chat Completions messages, with function tools only.`);
}

/** In a fine-tuning file, a weight of 0 marks a reply that must not be learned. */
function keepWeights({ nodes }: Trace, written: JsonObject[]): void {
  for (const [index, { weight }] of written.entries()) {
    if (weight == null) continue;
    if (written.length !== nodes.length) throw new Error("a reply with a weight must be a single message.");
    nodes[index]!.extra = { weight };
  }
}
