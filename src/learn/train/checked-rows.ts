// The audit of a training's input. A fault in a file or a gold policy can be mended, so it stops the training. What was
// recorded cannot be, so there the conversation is left out and counted.
import { checkExample } from "../../datasets/audit/check-example.ts";
import { type Candidate, compareWithEnv } from "../../datasets/audit/compare-env.ts";
import type { EnvContext } from "../../datasets/audit/env-context.ts";
import { describeFault, type Fault } from "../../datasets/audit/fault.ts";
import { readExamples } from "../../datasets/training-data/data-file.ts";
import type { Example, RenderingModel, TrainingRow } from "../../datasets/training-data/example.ts";
import { trainingRows } from "../../datasets/training-data/rows.ts";
import type { Env } from "../../envs/env.ts";
import { CallError, UsageError } from "../../trace/errors.ts";
import type { PlanContext } from "./method.ts";

export type CheckContext = Pick<PlanContext, "model" | "input" | "settings" | "skip" | "expected">;

/** Of a file's first rows, this many are played in the environment. */
const CANDIDATES = 500;
const REPLAYED = 4;

export async function* examplesInFile({ isHeldOut, skip }: PlanContext, path: string): AsyncGenerator<Example> {
  for await (const example of readExamples(path)) {
    if (await isHeldOut?.(example)) skip("held_out_task");
    else yield example;
  }
}

/** Those that fit. Nothing is cut short, since a reply without its stop token teaches a model never to stop. */
export async function checkedRows(context: CheckContext, example: Example): Promise<TrainingRow[]> {
  const { model, settings, skip } = context;
  let rows: TrainingRow[];
  try {
    rows = await trainingRows(model, example);
  } catch (error) {
    if (!(isRecorded(context) && error instanceof UsageError && error.cause instanceof CallError)) throw error;
    skip("check_unrenderable");
    return [];
  }
  if (rows.length === 0) skip("no_reply");
  const fitting = rows.filter(({ tokens }) => tokens.length <= (settings.maxLength ?? model.sampler.contextLength));
  skip("too_long", rows.length - fitting.length);
  return fitting.length > 0 && (await passesChecks(context, example, fitting)) ? fitting : [];
}

export async function passesChecks(context: CheckContext, example: Example, rows: TrainingRow[]): Promise<boolean> {
  const [fault] = await checkExample(context.model, example, rows, { expected: context.expected });
  if (!fault) return true;
  if (!isRecorded(context)) throw refusal(fault);
  context.skip(`check_${fault.kind}`);
  return false;
}

function isRecorded({ input }: CheckContext): boolean {
  return input.kind === "run" || input.kind === "traffic";
}

/** Compares a file's ids with those of real rollouts, and gives what every row must then agree with. */
export async function compareFileWithEnv(model: RenderingModel, path: string, env: Env): Promise<EnvContext[]> {
  const candidates: Candidate[] = [];
  for await (const example of readExamples(path)) {
    const [row] = await trainingRows(model, example);
    if (row?.mask.includes(1)) candidates.push({ place: example.place, row, task: undefined });
    if (candidates.length === CANDIDATES) break;
  }
  if (candidates.length === 0) return [];
  const { faults, contexts } = await compareWithEnv(env, model, candidates, REPLAYED);
  // A file may be about other questions than the environment's.
  const fault = faults.find(({ againstNearest }) => !againstNearest);
  if (fault) throw refusal(fault);
  return contexts;
}

function refusal(fault: Fault): UsageError {
  return new UsageError(`The input fails a check. turnloom check lists every fault.\n${describeFault(fault)}`);
}
