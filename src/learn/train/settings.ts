// The numbers that decide a training's weights, with their limits and defaults.
import { z } from "zod";
import { issuesOf } from "../../envs/checks.ts";
import { UsageError } from "../../trace/errors.ts";

const count = z.int().min(1);

const SETTINGS = z.object({
  seed: z.int().min(0).default(0),
  /** With none of these three, one epoch. With several, the first to be reached. */
  steps: count.optional(),
  epochs: z.number().positive().optional(),
  minutes: z.number().positive().optional(),
  /** Takes only the first conversations, pairs or training tasks. */
  limit: count.optional(),
  /** Conversations, pairs or tasks in a step. */
  batchSize: count.default(8),
  /** The most tokens in one pass through the model, counting a shared prefix once. A longer term runs alone. */
  microBatchTokens: count.default(2048),
  /** A longer sequence is left out and counted. By default the model's context length. */
  maxLength: count.optional(),

  learningRate: z.number().positive().default(1e-4),
  schedule: z.enum(["constant", "linear", "cosine"]).default("linear"),
  /** The share of the training over which the rate rises from 0. */
  warmup: z.number().min(0).max(1).default(0.05),
  weightDecay: z.number().min(0).default(0),
  maxGradNorm: z.number().min(0).default(1),

  /** Of new weights; those of `from` keep their shape. `alpha` is twice the rank by default. */
  rank: count.max(1024).default(16),
  alpha: z.number().positive().optional(),
  targets: z.array(z.string()).min(1).optional(),

  /** Rollouts of each task. */
  groupSize: count.max(10_000).default(8),
  /** How many steps sampling may run ahead of training. */
  maxStaleness: z.int().min(0).max(64).default(0),
  /** GRPO: the weight of the KL to the starting weights. DPO and ORPO: their β. */
  beta: z.number().min(0).default(0),
  /** GRPO: how far an importance ratio may leave 1. */
  clip: z.number().positive().default(0.2),
  /** GRPO: whether advantages are divided by their group's standard deviation. */
  scaleRewards: z.boolean().default(true),
  /** GRPO: what negative advantages are multiplied by. At 0, only rollouts above their group's mean are trained on. */
  negativeWeight: z.number().min(0).default(1),
  /** GRPO: what counts equally in a step. */
  average: z.enum(["token", "rollout"]).default("token"),

  /** SDPO: what the teacher is told. `auto` is a successful sibling, or the scorers' feedback where there is none. */
  hindsight: z.enum(["auto", "feedback", "sibling"]).default("auto"),
  /** SDPO: whose weights the teacher has. */
  teacher: z.enum(["start", "current"]).default("start"),
  /** SDPO: how many of the teacher's likeliest tokens are compared. At 0, the sampled token alone. */
  teacherTopK: z.int().min(0).max(100).default(20),

  /** Which recorded conversations count. */
  tag: z.string().optional(),
  since: z.number().optional(),
  until: z.number().optional(),
  minReward: z.number().optional(),
  /** Trains on this agent's turns alone. */
  agent: z.string().optional(),
  /** For pairs from a run: whether a reply is judged by its own score or by its episode's. */
  pairBy: z.enum(["local", "final"]).optional(),

  /** Steps between validations; four in all by default. With 0 here or as the limit, the last weights are kept. */
  validateEvery: z.int().min(0).optional(),
  validationLimit: z.int().min(0).default(64),
  /** 0 skips the test. */
  testLimit: z.int().min(0).default(500),
  /** What an environment's held-out tasks are judged by. Its accuracy by default, or its reward if it defines none. */
  metric: z.string().optional(),
});

export type TrainSettings = z.output<typeof SETTINGS>;

export function wantsValidation({ validateEvery, validationLimit }: TrainSettings): boolean {
  return validateEvery !== 0 && validationLimit > 0;
}

/** Later layers win. Keys that are not settings are dropped. */
export function settingsFrom(...layers: Partial<TrainSettings>[]): TrainSettings {
  const given = layers.flatMap((layer) => Object.entries(layer).filter(([, value]) => value !== undefined));
  const checked = SETTINGS.safeParse(Object.fromEntries(given));
  if (!checked.success) throw new UsageError(`${issuesOf(checked.error)}.`);
  return checked.data;
}
