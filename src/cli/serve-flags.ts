// The flags of the commands that start a gateway.
import type { Command } from "commander";
import type { Hooks } from "../gateway/rules.ts";
import type { OptionalSignal } from "../learn/feedback/settings.ts";
import type { ServeOptions } from "../server/serve.ts";
import { UsageError } from "../trace/errors.ts";
import { gateOf, type LearningFlags, withLearningFlags } from "./learning-flags.ts";
import {
  type HomeFlags,
  type LimitFlags,
  limitsOf,
  type ModelFlags,
  modelChoice,
  overridesOf,
  type SamplingFlags,
  wholeNumber,
  withLimitFlags,
  withModelFlags,
  withSamplingFlags,
} from "./options.ts";

export interface ServeFlags extends HomeFlags, ModelFlags, SamplingFlags, LimitFlags, LearningFlags {
  learnFrom?: OptionalSignal[];
  keepVersions?: number;
  hooks?: string;
  learn: boolean;
}

export function withServeFlags(command: Command): Command {
  const served = withLimitFlags(withSamplingFlags(withModelFlags(command)))
    .option("--hooks <file>", "a module that exports `request`, `reply` or both, to inspect, rewrite or stop calls")
    .option("--no-learn", "store feedback, and never change weights")
    .option("--learn-from <signal>", "also train on thumb, reward or next_message; repeatable", signals)
    .option(
      "--keep-versions <n>",
      "how many of an adapter's newest versions pruning spares (default: 10)",
      wholeNumber(1),
    );
  return withLearningFlags(served);
}

/** `serve` checks the names. */
function signals(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(",").map((name) => name.trim().replace("-", "_"))];
}

export async function serveOptions(flags: ServeFlags): Promise<ServeOptions> {
  const { home, adapter, learn, learnFrom, keepVersions, training } = flags;
  const hooks = flags.hooks === undefined ? undefined : await loadHooks(flags.hooks);
  const learning = { learn, learnFrom, keepVersions, training, gate: await gateOf(flags) };
  return {
    ...modelChoice(flags),
    ...learning,
    home,
    adapter,
    hooks,
    overrides: overridesOf(flags),
    limits: limitsOf(flags),
  };
}

async function loadHooks(file: string): Promise<Hooks> {
  const { importUserModule } = await import("./user-module.ts");
  const { request, reply } = (await importUserModule(file)) as Hooks;
  const given = [request, reply].filter((hook) => hook !== undefined);
  if (given.length === 0 || given.some((hook) => typeof hook !== "function")) {
    throw new UsageError(`${file} must export a function named request, reply, or both.`);
  }
  return { request, reply };
}
