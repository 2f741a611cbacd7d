// What the three dialects spell alike. vLLM's extra sampling fields are read in all of them.
import type { ChatRequest, Settings } from "../trace/exchange.ts";
import type { JsonObject } from "../trace/json.ts";
import type { Message, Tool } from "../trace/message.ts";
import { defined } from "./content.ts";
import type { WireRequest } from "./dialect.ts";
import type { Range, Reader } from "./reader.ts";

export type Fields = Record<string, unknown>;

type NumberSetting = {
  [Key in keyof Settings]-?: Settings[Key] extends number | undefined ? Key : never;
}[keyof Settings];

const NUMBERS: [wireName: string, setting: NumberSetting, range: Range & { neutral?: number }][] = [
  ["temperature", "temperature", { min: 0 }],
  ["top_p", "topP", { min: 0, max: 1 }],
  ["top_k", "topK", { min: -1, whole: true }],
  ["min_p", "minP", { min: 0, max: 1 }],
  ["seed", "seed", { whole: true }],
  ["frequency_penalty", "frequencyPenalty", { min: -2, max: 2, neutral: 0 }],
  ["presence_penalty", "presencePenalty", { min: -2, max: 2, neutral: 0 }],
  ["repetition_penalty", "repetitionPenalty", { min: 0, neutral: 1 }],
];

export const TOKEN_COUNT: Range = { min: 1, whole: true };

export const COMMON_FIELDS = [
  ...NUMBERS.map(([wireName]) => wireName),
  ...["model", "stream", "n", "tools", "tool_choice", "logit_bias", "chat_template_kwargs"],
  ...["metadata", "service_tier", "cache_control"],
];

export function readCommonSettings(reader: Reader): Settings {
  const { body } = reader;
  if ((body.n ?? 1) !== 1) reader.fail("n", "must be 1; send one request for each reply");
  const settings: Settings = {};
  for (const [wireName, setting, range] of NUMBERS) {
    const value = reader.number(body, wireName, range);
    if (value !== undefined && value !== range.neutral) settings[setting] = value;
  }
  if (settings.topK === -1) settings.topK = 0;
  reader.within(body, "logit_bias", (biases) => {
    for (const token in biases) {
      if (!/^\d+$/.test(token)) reader.fail(token, "must be keyed by a token id");
      settings.logitBias ??= {};
      settings.logitBias[token] = reader.number(biases, token) ?? 0;
    }
  });
  return settings;
}

export function commonFields({ model, settings, variables }: ChatRequest): Fields {
  const fields: Fields = { model, logit_bias: settings.logitBias };
  for (const [wireName, setting] of NUMBERS) fields[wireName] = settings[setting];
  if (Object.keys(variables).length > 0) fields.chat_template_kwargs = variables;
  return fields;
}

export function readStop(reader: Reader, key: string): string[] | undefined {
  const stop = reader.strings(reader.body, key).filter(Boolean);
  return stop.length > 0 ? stop : undefined;
}

export const NEUTRAL_IN_TOOL = { defer_loading: false, allowed_callers: ["direct"] };

export function readTool(reader: Reader, tool: JsonObject, schemaKey: string): Tool {
  return defined({
    name: reader.string(tool, "name"),
    description: reader.optionalString(tool, "description") || undefined,
    parameters: reader.exact(tool, schemaKey),
    strict: reader.boolean(tool, "strict") || undefined,
  });
}

interface RequestParts {
  messages: Message[];
  tools: Tool[];
  settings: Settings;
  user: string | undefined;
}

export function wireRequest(
  reader: Reader,
  text: string,
  { messages, tools, settings, user }: RequestParts,
): WireRequest {
  const { body, source, untranslated } = reader;
  const { toolChoice, dialectOnly } = settings;
  // A tool that we could not translate may be the one chosen.
  if (untranslated.length === 0) {
    if (toolChoice === "required" && tools.length === 0) reader.fail("tool_choice", "needs at least one tool");
    if (typeof toolChoice === "object" && !tools.some(({ name }) => name === toolChoice.name)) {
      reader.fail("tool_choice", `names ${JSON.stringify(toolChoice.name)}, which is not in tools`);
    }
  }
  const recorded = dialectOnly && defined(dialectOnly);
  settings.dialectOnly = recorded && Object.keys(recorded).length > 0 ? recorded : undefined;
  const request: ChatRequest = {
    model: reader.string(body, "model"),
    messages,
    tools,
    settings: defined(settings),
    variables: reader.object(body, "chat_template_kwargs") ?? {},
  };
  if (user) request.user = user;
  return { request, stream: reader.boolean(body, "stream") ?? false, untranslated, text, body, source };
}
