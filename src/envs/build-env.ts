// Applies an environment's options, and checks what comes out.
import { z } from "zod";
import { UsageError } from "../trace/errors.ts";
import { issuesOf } from "./checks.ts";
import type { ConfigurableEnv, Env } from "./env.ts";

/** An environment of any task, state and data. Each is only ever handed the values that it made itself. */
export type EnvSource = { name: string; tasks: unknown } | { options: z.ZodObject; build: unknown };

const callable = z.custom((value) => typeof value === "function", "must be a function");
const hook = callable.optional();
const weighted = z.union([callable, z.strictObject({ weight: z.number(), score: callable })], {
  error: "must be a function, or { weight, score }",
});
const share = z.number().min(0).max(1);
const limit = z.int().min(1).optional();

// A user's file is run without a type check, so a misspelt key would otherwise be ignored.
const envShape = z.strictObject({
  name: z.string().min(1),
  tasks: z.custom(
    (tasks) => typeof tasks === "function" || (typeof tasks === "object" && isIterable(tasks)),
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
  evalSplit: z.enum(["train", "validation", "test"]).optional(),
  system: z.string().optional(),
  tools: z
    .array(z.looseObject({ definition: z.looseObject({ name: z.string() }, "must be made by tool()") }))
    .refine((tools) => new Set(tools.map((tool) => tool.definition.name)).size === tools.length, "two share a name")
    .optional(),
  agents: z.record(z.string(), z.looseObject({})).optional(),
  settings: z.looseObject({}).optional(),
  limits: z
    .strictObject({
      maxTurns: limit,
      maxToolCalls: limit,
      maxInputTokens: limit,
      maxOutputTokens: limit,
      maxTotalTokens: limit,
    })
    .optional(),
  rewards: z.record(z.string(), weighted).optional(),
  groupRewards: z.record(z.string(), weighted).optional(),
  metrics: z.record(z.string(), callable).optional(),
  judge: z.looseObject({}).optional(),
});

function isIterable(value: object | null): boolean {
  return value !== null && (Symbol.iterator in value || Symbol.asyncIterator in value);
}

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
