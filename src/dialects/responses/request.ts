import type { ChatRequest } from "../../trace/exchange.ts";
import type { FindHistory, WireRequest } from "../dialect.ts";
import { refuseLacking } from "../errors.ts";
import { stringify } from "../json-text.ts";
import * as openai from "../openai.ts";
import { changedKeys, changeOf, patch, type RequestSpelling, spell } from "../patch.ts";
import { Reader } from "../reader.ts";
import { commonFields, type Fields, readCommonSettings, TOKEN_COUNT, wireRequest } from "../settings.ts";
import { readInput } from "./input.ts";
import { writeInputItems } from "./items.ts";
import { type Namespaces, namespacesOf, readTools, writeTools } from "./tools.ts";

const KNOWN_FIELDS = new Set([
  ...openai.OPENAI_FIELDS,
  ...["input", "instructions", "previous_response_id", "max_output_tokens", "text", "include", "client_metadata"],
  // It limits only hosted tools.
  "max_tool_calls",
]);
const NEUTRAL_VALUES = { truncation: "disabled", background: false, context_management: [] };
const TEXT_FIELDS = new Set(["format"]);
const INCLUDE_LOGPROBS = "message.output_text.logprobs";

const LACKING = ["stop", "seed", "logit_bias"];

export function readRequest(text: string, findHistory: FindHistory): WireRequest {
  const reader = new Reader(text, "request");
  const { body } = reader;
  reader.untranslateOthers(body, KNOWN_FIELDS, NEUTRAL_VALUES);
  const settings = readCommonSettings(reader);
  const alternatives = reader.number(body, "top_logprobs", openai.ALTERNATIVES);
  const withLogprobs = reader.strings(body, "include").includes(INCLUDE_LOGPROBS);
  settings.topLogprobs = withLogprobs ? (alternatives ?? 0) : alternatives || undefined;
  settings.maxTokens = reader.number(body, "max_output_tokens", TOKEN_COUNT);
  settings.toolChoice = openai.readToolChoice(reader, "flat");
  settings.parallelToolCalls = reader.boolean(body, "parallel_tool_calls");
  settings.reasoningEffort = openai.readEffort(reader);
  settings.responseFormat = reader.within(body, "text", (options) => {
    reader.untranslateOthers(options, TEXT_FIELDS, { verbosity: "medium" });
    return openai.readFormat(reader, options, "format", "flat");
  });
  const { effort: _effort, ...reasoning } = reader.object(body, "reasoning") ?? {};
  const verbosity = reader.object(body, "text")?.verbosity;
  settings.dialectOnly = {
    // The first message then came from `instructions`, which a request that follows this one does not inherit.
    instructions: body.instructions ? true : undefined,
    reasoning: Object.keys(reasoning).length > 0 ? reasoning : undefined,
    text: verbosity ? { verbosity } : undefined,
    truncation: body.truncation ?? undefined,
    max_tool_calls: body.max_tool_calls ?? undefined,
  };
  const { messages, refersToOwnReply } = readInput(reader, findHistory);
  const tools = readTools(reader);
  return {
    ...wireRequest(reader, text, { messages, tools, settings, user: openai.readUser(reader) }),
    refersToOwnReply,
  };
}

function settingFields(request: ChatRequest): Fields {
  const { settings } = request;
  return {
    ...commonFields(request),
    ...openai.toolChoiceFields(settings, request.tools, "flat"),
    max_output_tokens: settings.maxTokens,
    stop: settings.stop,
    top_logprobs: settings.topLogprobs,
    reasoning: settings.reasoningEffort && { effort: settings.reasoningEffort },
    text: settings.responseFormat && { format: openai.writeFormat(settings.responseFormat, "flat") },
    user: request.user,
  };
}

function spellingWith(namespaces: Namespaces): RequestSpelling {
  return {
    settings: settingFields,
    messages({ messages, settings }) {
      const [first] = messages;
      const hoisted =
        settings.dialectOnly?.instructions && first?.role === "system" && typeof first.content === "string";
      const input = messages.slice(hoisted ? 1 : 0).flatMap((message) => writeInputItems(message, namespaces));
      return { instructions: hoisted ? first.content : undefined, input };
    },
    tools: (tools) => writeTools(tools, namespaces),
  };
}

export function writeRequest(request: ChatRequest, stream: boolean): string {
  refuseLacking("Responses", LACKING, changedKeys({ before: {}, after: settingFields(request) }));
  const include = request.settings.topLogprobs === undefined ? undefined : [INCLUDE_LOGPROBS];
  return stringify({ ...spell(spellingWith(new Map()), request), include, stream: stream || undefined });
}

export function patchRequest(wire: WireRequest, request: ChatRequest): string {
  const spelling = spellingWith(namespacesOf(wire.body));
  const change = changeOf(spelling, wire.request, request);
  const changed = changedKeys(change);
  refuseLacking("Responses", LACKING, changed);
  if (wire.refersToOwnReply) {
    Object.assign(change.after, spelling.messages(request));
    change.before.input = undefined;
  }
  // The new input holds the whole history, unless that is known only to the provider.
  const inherited = !wire.untranslated.some((field) => field.startsWith("previous_response_id"));
  if (inherited && (wire.refersToOwnReply || changed.includes("input"))) {
    change.before.previous_response_id = wire.body.previous_response_id;
  }
  return patch(wire, change);
}
