// The part of verifiers' records that a trace has a place for. Absent and null mean the same.
import { z } from "zod";
import { issuesOf } from "../../envs/checks.ts";

const text = z.string().nullish();
const number = z.number().nullish();
const index = z.int().nonnegative().nullish();
const object = z.record(z.string(), z.any());

/** JSON has no NaN. pydantic reads it from a string, and writes it as null. */
const floats = z.array(z.union([z.number(), z.null(), z.enum(["NaN", "Infinity", "-Infinity"])])).nullish();

const part = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({ type: z.literal("image_url"), image_url: z.object({ url: z.string() }) }),
]);

const message = z.object({
  role: z.enum(["system", "user", "assistant", "tool"]),
  content: z.union([z.string(), z.array(part)]).nullish(),
  reasoning_content: text,
  tool_calls: z.array(z.object({ id: z.string(), name: z.string(), arguments: z.string() })).nullish(),
  provider_state: z.array(object).nullish(),
  tool_call_id: text,
  name: text,
});

const tools = z
  .array(z.object({ name: z.string(), description: text, parameters: object.nullish(), strict: z.boolean().nullish() }))
  .nullish();

const node = z.object({
  parent: index,
  tools,
  semantic_parents: z.array(z.object({ node: index, type: text })).nullish(),
  message,
  sampled: z.boolean().nullish(),
  timestamp: number,
  token_ids: z.array(z.uint32()).nullish(),
  mask: z.array(z.boolean()).nullish(),
  logprobs: floats,
  advantages: floats,
});

const span = z.object({ start: number, end: number }).nullish();

const call = z.object({
  node: index,
  model: text,
  sampling: object.nullish(),
  endpoint: text,
  finish_reason: z.enum(["stop", "length", "tool_calls"]).nullish(),
  usage: z
    .object({
      prompt_tokens: z.number(),
      completion_tokens: z.number(),
      cached_input_tokens: number,
      reasoning_tokens: number,
      cost: number,
    })
    .nullish(),
  time: span,
  error: z.object({ type: z.string(), message: z.string(), status_code: number }).nullish(),
});

export const traceSchema = z.object({
  version: z.literal(1).nullish(),
  id: z.string().min(1),
  agent: z.object({ name: text, trainable: z.boolean().nullish() }).nullish(),
  tools,
  nodes: z.array(node).default([]),
  calls: z.array(call).default([]),
  rewards: z.record(z.string(), z.object({ score: number, weight: number }).nullable()).nullish(),
  metrics: z.record(z.string(), z.number().nullable()).nullish(),
  info: object.nullish(),
  stop_condition: text,
  timing: z.object({ start: number, agent: span }).nullish(),
});

export const headSchema = z.object({
  id: z.string().min(1),
  task: z.object({ key: text, hash: text }).nullish(),
  group: z.object({ id: text }).nullish(),
  run: z.object({ id: text }).nullish(),
});

/** All of an episode but its traces. */
export type WireHead = z.output<typeof headSchema>;
export type WireTrace = z.output<typeof traceSchema>;
export type WireNode = z.output<typeof node>;
export type WireCall = z.output<typeof call>;

/** Our settings, and their names in a call's `sampling`. */
export const NUMERIC_SETTINGS = [
  ["temperature", "temperature"],
  ["topP", "top_p"],
  ["topK", "top_k"],
  ["minP", "min_p"],
  ["maxTokens", "max_tokens"],
  ["seed", "seed"],
  ["frequencyPenalty", "frequency_penalty"],
  ["presencePenalty", "presence_penalty"],
  ["repetitionPenalty", "repetition_penalty"],
] as const;

export const ENDPOINTS = { chat: "/chat/completions", responses: "/responses", anthropic: "/v1/messages" } as const;

export function checked<Schema extends z.ZodType>(schema: Schema, value: unknown, place = ""): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  // A bad list of tokens has an issue for each.
  throw new Error(`${place}${issuesOf(new z.ZodError(parsed.error.issues.slice(0, 3)))}.`);
}
