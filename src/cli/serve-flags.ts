// The flags of the commands that start a gateway.
import type { Command } from "commander";
import type { Hooks } from "../gateway/rules.ts";
import type { ServeOptions } from "../server/serve.ts";
import { UsageError } from "../trace/errors.ts";
import {
  type HomeFlags,
  type LimitFlags,
  limitsOf,
  type ModelFlags,
  modelChoice,
  overridesOf,
  type SamplingFlags,
  withLimitFlags,
  withModelFlags,
  withSamplingFlags,
} from "./options.ts";

export interface ServeFlags extends HomeFlags, ModelFlags, SamplingFlags, LimitFlags {
  hooks?: string;
  learn: boolean;
}

export function withServeFlags(command: Command): Command {
  return withLimitFlags(withSamplingFlags(withModelFlags(command)))
    .option("--hooks <file>", "a module that exports `request`, `reply` or both, to inspect, rewrite or stop calls")
    .option("--no-learn", "store feedback, and never change weights");
}

export async function serveOptions(flags: ServeFlags): Promise<ServeOptions> {
  const { home, adapter, learn } = flags;
  const hooks = flags.hooks === undefined ? undefined : await loadHooks(flags.hooks);
  return { ...modelChoice(flags), home, adapter, learn, hooks, overrides: overridesOf(flags), limits: limitsOf(flags) };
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
