// The flags of the commands that learn from feedback.
import type { Command } from "commander";
import type { GateEval } from "../learn/own-eval.ts";
import { UsageError } from "../trace/errors.ts";
import type { JsonObject } from "../trace/json.ts";
import { assignment, numberBetween, wholeNumber } from "./options.ts";

export interface LearningFlags {
  training?: JsonObject;
  gate?: string;
  gateSet?: JsonObject;
  gateLimit?: number;
  gateTolerance?: number;
}

export function withLearningFlags(command: Command): Command {
  return command
    .option("--training <name=value>", "a setting for feedback, such as teacher=base; repeatable", assignment)
    .option("--gate <env>", "an environment on which a new version must not score worse, or it does not serve")
    .option("--gate-set <name=value>", "an option of that environment; repeatable", assignment)
    .option("--gate-limit <n>", "use only its first tasks", wholeNumber(1))
    .option("--gate-tolerance <n>", "how far its mean reward may fall (default: 0.05)", numberBetween(0, Infinity));
}

export async function gateOf({
  gate,
  gateSet,
  gateLimit,
  gateTolerance,
}: LearningFlags): Promise<GateEval | undefined> {
  if (gate === undefined) {
    if ((gateSet ?? gateLimit ?? gateTolerance) === undefined) return undefined;
    throw new UsageError("--gate-set, --gate-limit and --gate-tolerance need --gate.");
  }
  const { loadEnv } = await import("./load-env.ts");
  return { env: await loadEnv(gate), set: gateSet, limit: gateLimit, tolerance: gateTolerance };
}
