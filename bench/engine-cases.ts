// What the benchmarks of the embedded engine share: their models, their choice of cases, and their rounds.
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { type Architecture, architectureOf } from "../src/engines/embedded/architecture.ts";
import { readJsonFile } from "../src/engines/embedded/json-file.ts";
import { uniform } from "../src/engines/embedded/random.ts";
import { modelFolder } from "../src/engines/hub.ts";
import { DEFAULT_MODEL } from "../src/gateway/model-choice.ts";
import { pythonEnv, pythonIn } from "../test/support/python.ts";
import { type Command, inCheckout, runToEnd } from "./programs.ts";

/** Without either, all of them run. */
export interface Choice {
  /** `135m`, `0.6b`, or any hub id or folder. */
  model?: string;
  case?: string;
}

export interface BenchModel {
  label: string;
  folder: string;
  architecture: Architecture;
}

/** The peer takes whichever its own probe finds faster on this machine. */
export type Precision = "fp32" | "bf16";

const MOST_ROUNDS = 4;

export async function* modelsOf({ model }: Choice): AsyncGenerator<BenchModel> {
  for (const name of model === undefined ? ["135m", "0.6b"] : [model]) {
    const folder = name === "0.6b" ? await randomQwen() : await modelFolder(name === "135m" ? DEFAULT_MODEL : name);
    const architecture = architectureOf(readJsonFile(join(folder, "config.json")));
    yield { label: /^(135m|0\.6b)$/.test(name) ? name.toUpperCase() : basename(name), folder, architecture };
  }
}

async function randomQwen(): Promise<string> {
  const folder = inCheckout(".cache/qwen3-0.6b-random");
  if (existsSync(folder)) return folder;
  runToEnd(pythonIn(), "bench/peers/random_qwen.py", await modelFolder(DEFAULT_MODEL), folder);
  return folder;
}

export function casesOf<Case>(choice: Choice, cases: Record<string, Case>): Case[] {
  if (choice.case === undefined) return Object.values(cases);
  if (Object.hasOwn(cases, choice.case)) return [cases[choice.case]!];
  throw new Error(`There is no case "${choice.case}". Choose from ${Object.keys(cases).join(", ")}.`);
}

export function torchCommand(script: string, ...args: string[]): Command {
  const env = { ...pythonEnv, HF_HUB_OFFLINE: "1", TRANSFORMERS_VERBOSITY: "error", TRL_EXPERIMENTAL_SILENCE: "1" };
  return { name: script, file: pythonIn(), args: [inCheckout(`bench/peers/${script}`), ...args], env };
}

/** No round begins once those before it have taken `patienceSeconds`. */
export async function fastestRound<Timed extends { seconds: number }>(
  patienceSeconds: number,
  run: (round: number) => Promise<Timed>,
): Promise<Timed> {
  const rounds: Timed[] = [];
  for (let spent = 0; spent < patienceSeconds && rounds.length < MOST_ROUNDS; spent += rounds.at(-1)!.seconds) {
    rounds.push(await run(rounds.length));
  }
  return rounds.toSorted((a, b) => a.seconds - b.seconds)[0]!;
}

/** None is a special token of the models here. */
export function randomIds(key: number, length: number): number[] {
  return Array.from({ length }, (_, i) => 100 + Math.floor(40_000 * uniform(key, i)));
}

export function checkAgreement(what: string, ours: number, theirs: number, tolerance: number): void {
  if (Math.abs(theirs / ours - 1) < tolerance) return;
  throw new Error(`Our ${what} is ${ours}, and the peer's is ${theirs}.`);
}
