import type { ChatRequest } from "../../trace/exchange.ts";
import type { Tool } from "../../trace/message.ts";
import type { WireRequest } from "../dialect.ts";
import { isObject, stringify } from "../json-text.ts";
import * as openai from "../openai.ts";
import { changeOf, patch, type RequestSpelling, spell } from "../patch.ts";
import { Reader } from "../reader.ts";
import { commonFields, readCommonSettings, readStop, TOKEN_COUNT, wireRequest } from "../settings.ts";
import { readMessages, writeMessage } from "./messages.ts";

const KNOWN_FIELDS = new Set([
  ...openai.OPENAI_FIELDS,
  ...["messages", "max_tokens", "max_completion_tokens", "stop", "logprobs", "reasoning_effort", "response_format"],
  // Hints about speed, caching and billing.
  ...["prediction", "cache_prompt", "promptCacheKey", "usage"],
]);

const NEUTRAL_VALUES = {
  modalities: ["text"],
  verbosity: "medium",
  add_generation_prompt: true,
  continue_final_message: false,
};

export function readRequest(text: string): WireRequest {
  const reader = new Reader(text, "request");
  const { body } = reader;
  reader.untranslateOthers(body, KNOWN_FIELDS, NEUTRAL_VALUES);
  const settings = readCommonSettings(reader);
  const alternatives = reader.number(body, "top_logprobs", openai.ALTERNATIVES);
  settings.topLogprobs = reader.boolean(body, "logprobs") ? (alternatives ?? 0) : alternatives || undefined;
  settings.maxTokens =
    reader.number(body, "max_tokens", TOKEN_COUNT) ?? reader.number(body, "max_completion_tokens", TOKEN_COUNT);
  settings.stop = readStop(reader, "stop");
  settings.toolChoice = openai.readToolChoice(reader, "nested");
  settings.parallelToolCalls = reader.boolean(body, "parallel_tool_calls");
  settings.reasoningEffort = reader.optionalString(body, "reasoning_effort") ?? openai.readEffort(reader);
  settings.responseFormat = openai.readFormat(reader, body, "response_format", "nested");
  const messages = readMessages(reader);
  const tools: Tool[] = [];
  reader.each(body, "tools", (tool) => tools.push(...openai.readFunctionTool(reader, tool, "nested")));
  return wireRequest(reader, text, { messages, tools, settings, user: openai.readUser(reader) });
}

const SPELLING: RequestSpelling = {
  settings(request) {
    const { settings } = request;
    return {
      ...commonFields(request),
      ...openai.toolChoiceFields(settings, request.tools, "nested"),
      max_completion_tokens: settings.maxTokens,
      stop: settings.stop,
      logprobs: settings.topLogprobs === undefined ? undefined : true,
      top_logprobs: settings.topLogprobs || undefined,
      reasoning_effort: settings.reasoningEffort,
      response_format: openai.writeFormat(settings.responseFormat, "nested"),
      user: request.user,
    };
  },
  messages: ({ messages }) => ({ messages: messages.map(writeMessage) }),
  tools: (tools) => tools.map((tool) => openai.writeFunctionTool(tool, "nested")),
};

const WITH_USAGE = { include_usage: true };

export function writeRequest(request: ChatRequest, stream: boolean): string {
  return stringify({ ...spell(SPELLING, request), ...(stream && { stream, stream_options: WITH_USAGE }) });
}

export function patchRequest(wire: WireRequest, request: ChatRequest): string {
  const change = changeOf(SPELLING, wire.request, request);
  // A new cap goes under the name that the caller used, which is one that their provider knows.
  for (const fields of wire.body.max_tokens == null ? [] : [change.before, change.after]) {
    fields.max_tokens = fields.max_completion_tokens;
    if (wire.body.max_completion_tokens == null) fields.max_completion_tokens = undefined;
  }
  if (wire.stream && !asksForUsage(wire)) change.after.stream_options = WITH_USAGE;
  return patch(wire, change);
}

export function asksForUsage({ body }: WireRequest): boolean {
  return isObject(body.stream_options) && body.stream_options.include_usage === true;
}
