// What Chat Completions and Responses have in common. Chat nests what Responses keeps flat.
import type { FinishReason, ResponseFormat, Settings, TokenLogprob, Usage } from "../trace/exchange.ts";
import type { JsonObject } from "../trace/json.ts";
import type { ContentPart, Message, Role, Tool } from "../trace/message.ts";
import { defined } from "./content.ts";
import { isObject, RawJson } from "./json-text.ts";
import type { Range, Reader } from "./reader.ts";
import { COMMON_FIELDS, type Fields, NEUTRAL_IN_TOOL, readTool } from "./settings.ts";

export type Layout = "nested" | "flat";

export const OPENAI_FIELDS = [
  ...COMMON_FIELDS,
  ...["parallel_tool_calls", "top_logprobs", "reasoning", "user", "safety_identifier", "store", "stream_options"],
  ...["prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"],
];

export const ALTERNATIVES: Range = { min: 0, max: 20, whole: true };

const TOOL_FIELDS = new Set(["type", "name", "description", "parameters", "strict", "cache_control", "output_schema"]);

function unwrap<Result>(
  reader: Reader,
  parent: JsonObject,
  key: string,
  layout: Layout,
  read: (inner: JsonObject) => Result,
): Result {
  if (layout === "flat") return read(parent);
  return reader.within(parent, key, read) ?? reader.fail(key, "is required");
}

function wrap(type: string, layout: Layout, inner: Fields): Fields {
  return layout === "flat" ? { type, ...inner } : { type, [type]: inner };
}

export function readRole(reader: Reader, message: JsonObject): Role {
  const { role } = message;
  if (role === "user" || role === "assistant" || role === "tool" || role === "system") return role;
  return role === "developer" ? "system" : reader.fail("role", "must be system, developer, user, assistant or tool");
}

export function readUser(reader: Reader): string | undefined {
  return reader.optionalString(reader.body, "user") ?? reader.optionalString(reader.body, "safety_identifier");
}

export function readImage(reader: Reader, image: JsonObject, urlKey: string): ContentPart {
  if (image.detail === "low") reader.untranslate("detail");
  return { type: "image", url: reader.string(image, urlKey) };
}

/** One tool, or none where it is hosted or custom. */
export function readFunctionTool(reader: Reader, tool: JsonObject, layout: Layout): Tool[] {
  const type = reader.optionalString(tool, "type") ?? "function";
  if (type !== "function") {
    reader.untranslate(undefined, type);
    return [];
  }
  return unwrap(reader, tool, "function", layout, (inner) => {
    reader.untranslateOthers(inner, TOOL_FIELDS, NEUTRAL_IN_TOOL);
    return [readTool(reader, inner, "parameters")];
  });
}

export function writeFunctionTool({ name, description, parameters, strict }: Tool, layout: Layout): Fields {
  return wrap("function", layout, {
    name,
    description,
    parameters: parameters && new RawJson(parameters),
    // Responses takes a tool for strict unless told otherwise.
    strict: layout === "flat" ? (strict ?? false) : strict,
  });
}

export function readToolChoice(reader: Reader, layout: Layout): Settings["toolChoice"] {
  const choice = reader.body.tool_choice ?? undefined;
  if (choice === undefined || choice === "auto" || choice === "none" || choice === "required") return choice;
  if (!isObject(choice)) reader.fail("tool_choice", 'must be "auto", "none", "required" or an object');
  return reader.within(reader.body, "tool_choice", () => {
    if (choice.type !== "function") return void reader.untranslate(undefined, reader.string(choice, "type"));
    return unwrap(reader, choice, "function", layout, (inner) => ({ name: reader.string(inner, "name") }));
  });
}

/** Providers refuse these fields in a request that has no tools. */
export function toolChoiceFields({ toolChoice, parallelToolCalls }: Settings, tools: Tool[], layout: Layout): Fields {
  if (tools.length === 0) return {};
  return {
    tool_choice: typeof toolChoice === "object" ? wrap("function", layout, toolChoice) : toolChoice,
    parallel_tool_calls: parallelToolCalls,
  };
}

export function readFormat(
  reader: Reader,
  parent: JsonObject,
  key: string,
  layout: Layout,
): ResponseFormat | undefined {
  return reader.within(parent, key, (format): ResponseFormat | undefined => {
    const type = reader.string(format, "type");
    if (type === "text") return undefined;
    if (type === "json_object") return { type };
    if (type !== "json_schema") return void reader.untranslate(undefined, type);
    return unwrap(reader, format, type, layout, (inner) =>
      defined({
        type,
        name: reader.optionalString(inner, "name") ?? "response",
        schema: reader.exact(inner, "schema") ?? "{}",
        strict: reader.boolean(inner, "strict") || undefined,
      }),
    );
  });
}

export function writeFormat(format: ResponseFormat | undefined, layout: Layout): Fields | undefined {
  if (format?.type !== "json_schema") return format;
  return wrap(format.type, layout, { name: format.name, schema: new RawJson(format.schema), strict: format.strict });
}

const REASONING_FIELDS = new Set(["effort", "summary", "generate_summary"]);

export function readEffort(reader: Reader): string | undefined {
  return reader.within(reader.body, "reasoning", (reasoning) => {
    reader.untranslateOthers(reasoning, REASONING_FIELDS, { context: "auto", mode: "standard" });
    return reader.optionalString(reasoning, "effort");
  });
}

export function readLogprobs(reader: Reader, parent: JsonObject, key: string): TokenLogprob[] {
  const logprobs: TokenLogprob[] = [];
  reader.each(parent, key, (entry) => {
    const top = readLogprobs(reader, entry, "top_logprobs");
    const logprob = reader.number(entry, "logprob") ?? Number.NEGATIVE_INFINITY;
    logprobs.push(defined({ token: reader.string(entry, "token"), logprob, top: top.length > 0 ? top : undefined }));
  });
  return logprobs;
}

/** OpenAI's stand-in for minus infinity, which JSON lacks. */
const LOWEST_LOGPROB = -9999;

export function writeLogprobs(logprobs: TokenLogprob[]): Fields[] {
  const entry = ({ token, logprob }: TokenLogprob): Fields => ({
    token,
    logprob: Math.max(logprob, LOWEST_LOGPROB),
    bytes: [...Buffer.from(token)],
  });
  return logprobs.map((sampled) => ({ ...entry(sampled), top_logprobs: sampled.top?.map(entry) ?? [] }));
}

/** The dialect's words for the two sides of a call. */
type UsageNames = readonly [prompt: string, completion: string];

export function readUsage(reader: Reader, parent: JsonObject, [prompt, completion]: UsageNames): Usage | undefined {
  return reader.within(parent, "usage", (usage) => {
    const detail = (side: string, key: string): number | undefined =>
      reader.within(usage, `${side}_tokens_details`, (details) => reader.number(details, key)) || undefined;
    return defined({
      promptTokens: reader.number(usage, `${prompt}_tokens`) ?? 0,
      completionTokens: reader.number(usage, `${completion}_tokens`) ?? 0,
      cachedTokens: detail(prompt, "cached_tokens"),
      reasoningTokens: detail(completion, "reasoning_tokens"),
      cost: typeof usage.cost === "number" ? usage.cost : undefined,
    });
  });
}

export function writeUsage(usage: Usage | undefined, [prompt, completion]: UsageNames): Fields | undefined {
  return (
    usage && {
      [`${prompt}_tokens`]: usage.promptTokens,
      [`${completion}_tokens`]: usage.completionTokens,
      total_tokens: usage.promptTokens + usage.completionTokens,
      [`${prompt}_tokens_details`]: { cached_tokens: usage.cachedTokens ?? 0, cache_write_tokens: 0 },
      [`${completion}_tokens_details`]: { reasoning_tokens: usage.reasoningTokens ?? 0 },
      cost: usage.cost,
    }
  );
}

/** How a reply ended that nothing cut off. Some servers say `stop` after a tool call. */
export function naturalFinish({ toolCalls }: Message): FinishReason {
  return toolCalls ? "tool_calls" : "stop";
}

export function epochSeconds(): number {
  return Math.floor(Date.now() / 1000);
}
