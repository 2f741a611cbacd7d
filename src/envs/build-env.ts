// Applies an environment's options, and checks what comes out.
import { z } from "zod";
import { ENGINES } from "../gateway/model-choice.ts";
import { UsageError } from "../trace/errors.ts";
import type { Settings } from "../trace/exchange.ts";
import { isIterable, issuesOf } from "./checks.ts";
import { type ConfigurableEnv, type Env, SPLITS, type Speaker } from "./env.ts";
import { PRICES } from "./spend.ts";

/** An environment of any task, state and data. Each is only ever handed the values that it made itself. */
export type EnvSource = { name: string; tasks: unknown } | { options: z.ZodObject; build: unknown };

const callable = z.custom((value) => typeof value === "function", "must be a function");
const hook = callable.optional();
const weighted = z.union([callable, z.strictObject({ weight: z.number(), score: callable })], {
  error: "must be a function, or { weight, score }",
});
const share = z.number().min(0).max(1);
const limit = z.int().min(1);

// A user's file is run without a type check, so a misspelt key would otherwise be ignored: `max_tokens` would cap
// nothing, and a judge with a `url` would send its prompts to the provider's own address.
function withKeys<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject {
  const known = `The keys are ${Object.keys(shape).join(", ")}`;
  return z
    .strictObject(shape, {
      error: (issue) => (issue.code === "unrecognized_keys" ? `there is no "${issue.keys[0]}". ${known}` : undefined),
    })
    .partial();
}

const settings = withKeys({
  temperature: z.number(),
  topP: z.number(),
  topK: z.int(),
  minP: z.number(),
  maxTokens: limit,
  seed: z.int(),
  stop: z.array(z.string()),
  toolChoice: z.union([z.enum(["auto", "none", "required"]), z.strictObject({ name: z.string() })]),
  parallelToolCalls: z.boolean(),
  reasoningEffort: z.string(),
  responseFormat: z.looseObject({}),
  topLogprobs: z.int(),
  frequencyPenalty: z.number(),
  presencePenalty: z.number(),
  repetitionPenalty: z.number(),
  logitBias: z.looseObject({}),
  dialectOnly: z.looseObject({}),
} satisfies Record<keyof Settings, z.ZodType>);

const speaker = {
  model: z.string(),
  engine: z.enum(ENGINES),
  urls: z.array(z.string()),
  apiKey: z.string(),
  adapter: z.string(),
  settings,
  prices: PRICES,
  variables: z.looseObject({}),
  template: z.string(),
  bridge: z.boolean(),
  routing: z.boolean(),
  samplingMasks: z.boolean(),
} satisfies Partial<Record<keyof Speaker, z.ZodType>>;

const envShape = z.strictObject({
  name: z.string().min(1),
  tasks: z.custom(
    (tasks) => typeof tasks === "function" || isIterable(tasks),
    "must be an array, a generator or taskFile(path, schema)",
  ),
  taskId: hook,
  cluster: hook,
  setup: hook,
  data: hook,
  teardown: hook,
  prompt: hook,
  user: hook,
  agent: hook,
  gold: hook,
  accuracy: hook,
  export: hook,
  close: hook,
  split: z.union([callable, z.strictObject({ validation: share, test: share })]).optional(),
  evalSplit: z.enum(SPLITS).optional(),
  system: z.string().optional(),
  tools: z
    .array(z.looseObject({ definition: z.looseObject({ name: z.string() }, "must be made by tool()") }))
    .refine((tools) => new Set(tools.map((tool) => tool.definition.name)).size === tools.length, "two share a name")
    .optional(),
  agents: z.record(z.string(), withKeys({ ...speaker, trained: z.boolean() })).optional(),
  settings: settings.optional(),
  limits: withKeys({
    maxTurns: limit,
    maxToolCalls: limit,
    maxInputTokens: limit,
    maxOutputTokens: limit,
    maxTotalTokens: limit,
  }).optional(),
  rewards: z.record(z.string(), weighted).optional(),
  groupRewards: z.record(z.string(), weighted).optional(),
  metrics: z.record(z.string(), callable).optional(),
  judge: withKeys(speaker).optional(),
});

export async function buildEnv(source: EnvSource, set: Record<string, unknown> = {}): Promise<Env> {
  const configurable = "build" in source ? (source as ConfigurableEnv) : undefined;
  const options = parseOptions(configurable?.options ?? z.object({}), set);
  const env = configurable ? await configurable.build(options) : (source as Env);
  const checked = envShape.safeParse(env);
  if (!checked.success) throw new UsageError(`The environment is not valid: ${issuesOf(checked.error)}.`);
  if (!env.prompt && !env.agent) throw new UsageError(`The environment "${env.name}" needs a prompt or an agent.`);
  if (Object.keys({ ...env.rewards, ...env.groupRewards }).length === 0) {
    throw new UsageError(`The environment "${env.name}" needs at least one reward.`);
  }
  return env;
}

function parseOptions(schema: z.ZodObject, set: Record<string, unknown>): Record<string, unknown> {
  const given = Object.entries(set).map(([key, value]) => {
    if (Object.hasOwn(schema.shape, key)) return [key, typed(value, schema.shape[key])];
    const known = Object.keys(schema.shape).join(", ") || "none";
    throw new UsageError(`The environment has no option "${key}". Its options: ${known}.`);
  });
  const parsed = schema.safeParse(Object.fromEntries(given));
  if (!parsed.success) throw new UsageError(`An option of the environment is wrong: ${issuesOf(parsed.error)}.`);
  return parsed.data;
}

/** The command line gives only text, which is read as JSON where the option takes no text. */
function typed(value: unknown, schema: z.ZodType): unknown {
  if (typeof value !== "string" || schema.safeParse(value).success) return value;
  try {
    return JSON.parse(value);
  } catch {
    return value;
  }
}
