// What a training learns from, and what is held out from it.
import { createHash } from "node:crypto";
import { createReadStream, statSync } from "node:fs";
import { parse, resolve } from "node:path";
import { buildEnv, type EnvSource } from "../../envs/build-env.ts";
import { overlay } from "../../envs/checks.ts";
import type { Env, Split } from "../../envs/env.ts";
import { optionsOfRun } from "../../envs/run-config.ts";
import { contentHash, draw, splitOfTask, tasksBySplit } from "../../envs/tasks.ts";
import { findRun } from "../../store/runs.ts";
import type { Store } from "../../store/store.ts";
import { UsageError } from "../../trace/errors.ts";
import type { Input, Skip, Task } from "./method.ts";
import type { TrainOptions } from "./options.ts";
import { type TrainSettings, wantsValidation } from "./settings.ts";

/** Of conversations or questions, where no environment has tasks to hold out. */
const SHARES = { test: 0.1, validation: 0.05 };

export interface OpenInput {
  input: Input;
  /** In full for the record, and in short for naming things. */
  name: string;
  shortName: string;
  /** Changes if the file or the tasks do. */
  fingerprint: string | undefined;
  /** The environment that it is, or that judges it, and the options that this was built with. */
  judge?: { env: Env; set: TrainOptions["set"]; tasks: Record<Split, Task[]> };
}

/** The caller closes `judge.env`. */
export async function openInput(
  source: EnvSource | string,
  store: Store,
  options: TrainOptions,
  skip: Skip,
): Promise<OpenInput> {
  const isFile =
    typeof source === "string" && source !== "traffic" && statSync(source, { throwIfNoEntry: false })?.isFile();
  const { tag, since, until, minReward, redact } = options;
  if ((typeof source === "object" || isFile) && (tag ?? since ?? until ?? minReward ?? redact) !== undefined) {
    throw new UsageError("--tag, --since, --until, --min-reward and --redact are for a run or for traffic.");
  }
  if (typeof source === "object") {
    const judge = await openEnv(source, options.set, options, skip);
    const { env } = judge;
    const tasks = judge.tasks.train;
    const fingerprint = contentHash(tasks);
    return { input: { kind: "env", env, tasks }, name: env.name, shortName: env.name, fingerprint, judge };
  }
  if (options.set && !options.env)
    throw new UsageError("--set and --data are for an environment. Name one with --env.");
  const run = isFile || source === "traffic" ? undefined : findRun(store, source);
  const fingerprint = isFile ? await hashOfFile(source) : undefined;
  // A run's own options apply to its environment, and to no other.
  const set = overlay(run && options.env && acceptedBy(options.env, optionsOfRun(run)), options.set);
  const judge = options.env && (await openEnv(options.env, set, options, () => {}));
  if (run) {
    const mayTrain = (task: Task): boolean => !judge || splitOfTask(judge.env, task) === "train";
    return { input: { kind: "run", run, mayTrain }, name: run.id, shortName: run.env, fingerprint, judge };
  }
  if (!isFile) return { input: { kind: "traffic" }, name: source, shortName: source, fingerprint, judge };
  const path = resolve(source);
  return { input: { kind: "file", path }, name: path, shortName: parse(path).name, fingerprint, judge };
}

function acceptedBy(env: EnvSource, set: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(set).filter(([name]) => "options" in env && name in env.options.shape));
}

async function openEnv(
  source: EnvSource,
  set: TrainOptions["set"],
  { limits, limit }: TrainOptions,
  skip: Skip,
): Promise<NonNullable<OpenInput["judge"]>> {
  const built = await buildEnv(source, set);
  try {
    const env = { ...built, limits: overlay(built.limits, limits) };
    return { env, set, tasks: await tasksBySplit(env, limit, skip) };
  } catch (error) {
    await built.close?.();
    throw error;
  }
}

async function hashOfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest("hex").slice(0, 16);
}

/** A split that nothing will be scored on is trained on instead. */
export function splitByHash(key: string, settings: TrainSettings): Split {
  const drawn = draw(`held out ${key}`);
  if (drawn < SHARES.test) return settings.testLimit > 0 ? "test" : "train";
  return wantsValidation(settings) && drawn < SHARES.test + SHARES.validation ? "validation" : "train";
}
