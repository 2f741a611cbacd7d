// Flags that several commands share. Keep the imports light: `--help` loads this file.
import { Command, InvalidArgumentError, Option } from "commander";
import { DEVICES } from "../engines/embedded/devices.ts";
import { readTextFile } from "../envs/text-file.ts";
import { DEFAULT_MODEL, ENGINES, type EngineName, LEARNERS, type ModelChoice } from "../gateway/model-choice.ts";
import type { Settings } from "../trace/exchange.ts";
import type { JsonObject } from "../trace/json.ts";
import { downloadBar } from "./progress.ts";

export interface HomeFlags {
  home: string;
}

export interface ReportFlags {
  json?: boolean;
}

export interface ModelFlags extends Pick<ModelChoice, "device" | "learner" | "learnerUrl" | "sharedDir" | "sharedAs"> {
  model?: string;
  engine: EngineName;
  url?: string[];
  adapter?: string;
  var?: JsonObject;
  template?: string;
  bridge: boolean;
  routing?: boolean;
  samplingMasks?: boolean;
}

export type SamplingFlags = Pick<Settings, "temperature" | "topP" | "topK" | "minP" | "maxTokens" | "reasoningEffort">;

export interface LimitFlags {
  maxTurns?: number;
  maxInputTokens?: number;
  maxOutputTokens?: number;
  maxTotalTokens?: number;
}

/** A command with `--home`, and an example under its help. */
export function command(nameAndArguments: string, description: string, ...examples: string[]): Command {
  const [name, ...rest] = nameAndArguments.split(" ");
  const made = new Command(name).description(description);
  if (rest.length > 0) made.arguments(rest.join(" "));
  return made
    .option("--home <dir>", "where traces and adapters live", ".turnloom")
    .addHelpText("after", `\nExample:\n${examples.map((example) => `  ${example}`).join("\n")}`);
}

export function withJson(command: Command): Command {
  return command.option("--json", "print one JSON document");
}

export function withModelFlags(command: Command): Command {
  return command
    .option("--model <id>", `a hub id or a folder (default: ${DEFAULT_MODEL}); for a relay, the provider's model`)
    .addOption(new Option("--engine <name>", "what runs the model").choices(ENGINES).default("embedded"))
    .option("--url <url>", "the engine's address; repeat it to spread the load", collect)
    .addOption(new Option("--device <name>", "where the embedded engine computes (default: cpu)").choices(DEVICES))
    .addOption(new Option("--learner <engine>", "what trains, while vllm or sglang samples").choices(LEARNERS))
    .option("--learner-url <url>", "that learner's Tinker server")
    .option("--shared-dir <dir>", "where to put adapters for vllm or sglang to read (default: the temporary folder)")
    .option("--shared-as <path>", "that folder's path on the server, if it differs")
    .option("--adapter <name[@version]>", "the adapter to use")
    .option("--var <name=value>", "a template variable, such as enable_thinking=false; repeatable", assignment)
    .option("--template <file>", "a Jinja chat template to use instead of the model's")
    .option("--no-bridge", "render each prompt afresh instead of appending to the sampled ids")
    .option("--routing", "record expert routing (vllm, sglang)")
    .option("--sampling-masks", "record which ids survived top-k and top-p (vllm, sglang)");
}

/** These replace what the agent asks for. */
export function withSamplingFlags(command: Command): Command {
  return command
    .option("--temperature <n>", "override the temperature", numberBetween(0, Infinity))
    .option("--top-p <n>", "override top-p", numberBetween(0, 1))
    .option("--top-k <n>", "override top-k", wholeNumber(0))
    .option("--min-p <n>", "override min-p", numberBetween(0, 1))
    .option("--max-tokens <n>", "override the cap on each reply", wholeNumber(1))
    .option("--reasoning-effort <effort>", "override the reasoning effort; none turns thinking off");
}

export function withLimitFlags(command: Command): Command {
  return command
    .option("--max-turns <n>", "stop a trace after this many replies", wholeNumber(1))
    .option("--max-input-tokens <n>", "stop a trace once its prompts add up to this", wholeNumber(1))
    .option("--max-output-tokens <n>", "stop a trace once its replies add up to this", wholeNumber(1))
    .option("--max-total-tokens <n>", "stop a trace once both together add up to this", wholeNumber(1));
}

export function modelChoice(flags: ModelFlags): ModelChoice {
  const { model, engine, url: urls, var: variables, bridge, routing, samplingMasks } = flags;
  const { device, learner, learnerUrl, sharedDir, sharedAs } = flags;
  const template = flags.template === undefined ? undefined : readTextFile(flags.template);
  // A flag would show the key to anyone who lists processes.
  const apiKey = process.env.TURNLOOM_ENGINE_KEY;
  return {
    model,
    engine,
    urls,
    apiKey,
    device,
    learner,
    learnerUrl,
    sharedDir,
    sharedAs,
    variables,
    template,
    bridge,
    routing,
    samplingMasks,
    onDownload: downloadBar(),
    onNotice: (message) => console.error(message),
  };
}

export function overridesOf({ temperature, topP, topK, minP, maxTokens, reasoningEffort }: SamplingFlags): Settings {
  return { temperature, topP, topK, minP, maxTokens, reasoningEffort };
}

export function limitsOf({ maxTurns, maxInputTokens, maxOutputTokens, maxTotalTokens }: LimitFlags): LimitFlags {
  return { maxTurns, maxInputTokens, maxOutputTokens, maxTotalTokens };
}

/** Prints `result` as JSON with `--json`, and else as `describe` puts it. */
export function report<T>({ json }: ReportFlags, result: T, describe: (result: T) => string): void {
  console.log(json ? JSON.stringify(result, null, 2) : describe(result));
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** `name=value`, where the value is JSON if it parses as JSON, and else text. */
export function assignment(text: string, earlier: JsonObject = {}): JsonObject {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError("Write it as name=value.");
  try {
    // Templates are Python's, so people write its booleans too.
    return { ...earlier, [name]: JSON.parse(/^(True|False)$/.test(value) ? value.toLowerCase() : value) };
  } catch {
    return { ...earlier, [name]: value };
  }
}

export function numberBetween(least: number, most: number): (text: string) => number {
  return (text) => {
    const value = text.trim() === "" ? Number.NaN : Number(text);
    if (Number.isFinite(value) && value >= least && value <= most) return value;
    throw new InvalidArgumentError(
      `Give a number ${most === Infinity ? `of ${least} or more` : `from ${least} to ${most}`}.`,
    );
  };
}

export function wholeNumber(least: number, most = Infinity): (text: string) => number {
  return (text) => {
    const value = numberBetween(least, most)(text);
    if (Number.isInteger(value)) return value;
    throw new InvalidArgumentError("Give a whole number.");
  };
}
