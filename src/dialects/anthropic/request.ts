import { CallError } from "../../trace/errors.ts";
import type { ChatRequest, Settings } from "../../trace/exchange.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { Tool } from "../../trace/message.ts";
import type { WireRequest } from "../dialect.ts";
import { refuseLacking } from "../errors.ts";
import { isObject, RawJson, stringify } from "../json-text.ts";
import { type Change, changedKeys, changeOf, patch, type RequestSpelling, spell } from "../patch.ts";
import { Reader } from "../reader.ts";
import {
  COMMON_FIELDS,
  commonFields,
  type Fields,
  NEUTRAL_IN_TOOL,
  readCommonSettings,
  readStop,
  readTool,
  TOKEN_COUNT,
  wireRequest,
} from "../settings.ts";
import { messageFields, readMessages } from "./blocks.ts";

const KNOWN_FIELDS = new Set([
  ...COMMON_FIELDS,
  ...["system", "messages", "max_tokens", "stop_sequences", "thinking", "output_config", "output_format"],
  // Hints about speed, caching and billing.
  ...["speed", "inference_geo", "diagnostics", "user_profile_id", "workspace_id"],
  "context_management",
]);
const OUTPUT_FIELDS = new Set(["effort", "format"]);
const TOOL_FIELDS = new Set([
  "type",
  "name",
  "description",
  "input_schema",
  "strict",
  "cache_control",
  "eager_input_streaming",
]);

const LACKING = [
  ...["min_p", "seed", "frequency_penalty", "presence_penalty", "repetition_penalty", "logit_bias"],
  ...["logprobs", "chat_template_kwargs", "json_object"],
];

/** The API requires a cap, and every current model allows this one. */
const DEFAULT_MAX_TOKENS = 8192;

/** It also reads the body of a request to count tokens, which has no `max_tokens`. */
export function readRequest(text: string): WireRequest {
  const reader = new Reader(text, "request");
  const { body } = reader;
  reader.untranslateOthers(body, KNOWN_FIELDS);
  reader.within(body, "context_management", (management) =>
    reader.each(management, "edits", (edit) => {
      // Claude Code always sends an edit that clears nothing.
      if (edit.keep !== "all" && !(isObject(edit.keep) && edit.keep.type === "all")) reader.untranslate();
    }),
  );
  const settings = readCommonSettings(reader);
  settings.maxTokens = reader.number(body, "max_tokens", TOKEN_COUNT);
  settings.stop = readStop(reader, "stop_sequences");
  settings.reasoningEffort = reader.within(body, "thinking", (thinking) => effortOf(reader, thinking));
  settings.responseFormat = readFormat(reader, body, "output_format");
  settings.dialectOnly = { thinking: body.thinking ?? undefined };
  reader.within(body, "output_config", (config) => {
    reader.untranslateOthers(config, OUTPUT_FIELDS);
    settings.responseFormat = readFormat(reader, config, "format") ?? settings.responseFormat;
    if (settings.reasoningEffort === "none") return;
    settings.reasoningEffort = reader.optionalString(config, "effort") ?? settings.reasoningEffort;
  });
  reader.within(body, "tool_choice", (choice) => {
    settings.toolChoice = readToolChoice(reader, choice);
    if (reader.boolean(choice, "disable_parallel_tool_use")) settings.parallelToolCalls = false;
  });
  return wireRequest(reader, text, {
    messages: readMessages(reader),
    tools: readTools(reader),
    settings,
    user: reader.within(body, "metadata", (metadata) => reader.optionalString(metadata, "user_id")),
  });
}

/** Other engines know efforts and no budgets. Adaptive thinking leaves it to the model, as asking for nothing does. */
function effortOf(reader: Reader, thinking: JsonObject): string | undefined {
  const type = reader.string(thinking, "type");
  if (type === "disabled") return "none";
  if (type === "enabled") {
    const budget = reader.number(thinking, "budget_tokens", TOKEN_COUNT) ?? reader.fail("budget_tokens", "is required");
    return budget < 4096 ? "low" : budget < 16_384 ? "medium" : "high";
  }
  if (type !== "adaptive") reader.untranslate(undefined, type);
  return undefined;
}

function readFormat(reader: Reader, parent: JsonObject, key: string): Settings["responseFormat"] {
  return reader.within(parent, key, (format): Settings["responseFormat"] => {
    if (format.type !== "json_schema") return void reader.untranslate(undefined, reader.string(format, "type"));
    const schema = reader.exact(format, "schema") ?? reader.fail("schema", "is required");
    return { type: "json_schema", name: "response", schema };
  });
}

function readToolChoice(reader: Reader, choice: JsonObject): Settings["toolChoice"] {
  if (choice.type === "auto" || choice.type === "none") return choice.type;
  if (choice.type === "tool") return { name: reader.string(choice, "name") };
  return choice.type === "any" ? "required" : reader.fail("type", "must be auto, any, tool or none");
}

function readTools(reader: Reader): Tool[] {
  const tools: Tool[] = [];
  reader.each(reader.body, "tools", (tool) => {
    const type = reader.optionalString(tool, "type") ?? "custom";
    if (type !== "custom") return reader.untranslate(undefined, type);
    reader.untranslateOthers(tool, TOOL_FIELDS, NEUTRAL_IN_TOOL);
    tools.push(readTool(reader, tool, "input_schema"));
  });
  return tools;
}

function writeToolChoice({ toolChoice, parallelToolCalls }: Settings): Fields | undefined {
  if (toolChoice === "none") return { type: "none" };
  const serial = parallelToolCalls === false ? { disable_parallel_tool_use: true } : undefined;
  if (typeof toolChoice === "object") return { type: "tool", name: toolChoice.name, ...serial };
  return (toolChoice ?? serial) && { type: toolChoice === "required" ? "any" : "auto", ...serial };
}

const SPELLING: RequestSpelling = {
  settings(request) {
    const { maxTokens, stop, reasoningEffort, responseFormat, topLogprobs } = request.settings;
    const effort = reasoningEffort === "none" ? undefined : reasoningEffort === "minimal" ? "low" : reasoningEffort;
    const format =
      responseFormat?.type === "json_schema"
        ? { type: "json_schema", schema: new RawJson(responseFormat.schema) }
        : undefined;
    return {
      ...commonFields(request),
      max_tokens: maxTokens ?? DEFAULT_MAX_TOKENS,
      stop_sequences: stop,
      tool_choice: request.tools.length > 0 ? writeToolChoice(request.settings) : undefined,
      thinking: reasoningEffort && { type: effort ? "adaptive" : "disabled" },
      output_config: (effort ?? format) && { effort, format },
      metadata: request.user && { user_id: request.user },
      logprobs: topLogprobs,
      json_object: responseFormat?.type === "json_object" || undefined,
    };
  },
  messages: ({ messages }) => messageFields(messages),
  tools: (tools) =>
    tools.map(({ name, description, parameters, strict }) => ({
      name,
      description,
      input_schema: new RawJson(parameters ?? '{"type":"object"}'),
      strict,
    })),
};

function checked(change: Change): Change {
  refuseLacking("Anthropic Messages", LACKING, changedKeys(change));
  return change;
}

export function writeRequest(request: ChatRequest, stream: boolean): string {
  if (request.messages.at(-1)?.role === "assistant") {
    const message = "The last message is the assistant's, which Anthropic would continue instead of answering.";
    throw new CallError("invalid_request", message, { param: "messages" });
  }
  checked({ before: {}, after: SPELLING.settings(request) });
  return stringify({ ...spell(SPELLING, request), stream: stream || undefined });
}

export function patchRequest(wire: WireRequest, request: ChatRequest): string {
  const change = checked(changeOf(SPELLING, wire.request, request));
  // A change of mode must take the caller's budget away with it.
  if (changedKeys(change).includes("thinking")) change.before.thinking = wire.body.thinking;
  return patch(wire, change);
}
