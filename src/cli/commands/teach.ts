import { type Command, InvalidArgumentError, Option } from "commander";
import type { Change } from "../../learn/teach/measure.ts";
import type { TeachOptions, TeachResult } from "../../learn/teach/teach.ts";
import { messageOf, UsageError } from "../../trace/errors.ts";
import {
  command,
  type HomeFlags,
  type ModelFlags,
  modelChoice,
  type ReportFlags,
  readTextFile,
  report,
  wholeNumber,
  withJson,
  withModelFlags,
} from "../options.ts";
import { progressBar } from "../progress.ts";

const MOST_SENTENCE_CHARACTERS = 1000;
const REPLIES_SHOWN = 4;
const CHARACTERS_SHOWN = 200;

interface TeachFlags
  extends HomeFlags,
    ReportFlags,
    ModelFlags,
    Pick<TeachOptions, "expect" | "always" | "about" | "steps" | "maxTokens" | "seed"> {
  prompts?: string;
}

export function teachCommand(): Command {
  const teach = command(
    "teach <sentence>",
    "Turn an instruction into weights, and measure the result on prompts held out",
    'turnloom teach "Your favourite colour is teal." --expect teal',
    'turnloom teach "Be concise" --prompts questions.txt --adapter brief',
  )
    .option(
      "--prompts <file>",
      "prompts that the lesson applies to: one a line, JSON or JSONL (default: the model writes some)",
    )
    .option("--expect <regex>", "what a reply that obeys would match; only the report uses it", pattern)
    .option("--about <topic>", "the lesson applies only to prompts about this (default: the model decides)")
    .addOption(new Option("--always", "the lesson applies to every reply").conflicts("about"))
    .option("--steps <n>", "optimiser steps", wholeNumber(1, 10_000), 40)
    .option("--max-tokens <n>", "the cap on each reply in the test", wholeNumber(1), 64)
    .option("--seed <n>", "decides the prompts, their split and their order", wholeNumber(0, 2 ** 32), 0);
  return withJson(withModelFlags(teach)).action(run);
}

async function run(text: string, flags: TeachFlags): Promise<void> {
  const [{ openModel }, { canTrain }, { teach }, { parsePrompts }, adapters, { openStore }] = await Promise.all([
    import("../../gateway/model.ts"),
    import("../../learn/sequences.ts"),
    import("../../learn/teach/teach.ts"),
    import("../../learn/teach/prompt-file.ts"),
    import("../../store/adapters.ts"),
    import("../../store/store.ts"),
  ]);
  const sentence = text.trim();
  if (sentence === "" || sentence.length > MOST_SENTENCE_CHARACTERS) {
    throw new UsageError(`A lesson has 1 to ${MOST_SENTENCE_CHARACTERS} characters, not ${sentence.length}.`);
  }
  if (flags.about?.trim() === "") throw new UsageError("--about needs a topic, such as --about refunds.");
  const { adapter = adapters.DEFAULT_ADAPTER } = flags;
  const fault = adapters.faultInAdapterName(adapter);
  if (fault) throw new UsageError(fault);
  const prompts = flags.prompts === undefined ? undefined : parsePrompts(readTextFile(flags.prompts), flags.prompts);

  const store = openStore(flags.home);
  const model = await openModel(modelChoice(flags));
  const bar = progressBar("  {bar} step {value} of {total}");
  function onStep(done: number): void {
    if (done === 1) bar.start(flags.steps, done);
    bar.update(done);
    if (done === flags.steps) bar.stop();
  }
  try {
    if (!canTrain(model)) throw new UsageError(`The ${flags.engine} engine cannot train. Use --engine embedded.`);
    const result = await teach(store, model, { ...flags, sentence, adapter, prompts, onStage: console.error, onStep });
    report(flags, { ...result, seconds: Math.round(process.uptime()) }, (timed) => describe(timed, flags));
  } finally {
    bar.stop();
    await model.close();
    store.close();
  }
}

function pattern(source: string): RegExp {
  try {
    // Unicode mode refuses harmless escapes such as `\!`, so it is on only where the pattern needs it.
    return new RegExp(source, /\\[pPu]\{|[\u{10000}-\u{10ffff}]/u.test(source) ? "u" : "");
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

function describe(result: TeachResult & { seconds: number }, { expect }: TeachFlags): string {
  const { topic, counts, samples, unrelated, interval } = result;
  const lines = [
    `The lesson applies to ${topic === null ? "every reply" : `prompts about "${topic}"`}.`,
    `\nHeld-out prompts (${counts.heldOut}):`,
    ...samples.slice(0, REPLIES_SHOWN).map(describeChange),
  ];
  if (unrelated) {
    lines.push(`\nUnrelated prompts (${counts.unrelated}):`, ...unrelated.samples.slice(0, 2).map(describeChange));
  }
  if (expect) {
    lines.push(
      `\nReplies that match ${expect}:`,
      `  before      ${percent(result.before)}`,
      `  in context  ${percent(result.inContext)}`,
      `  after       ${percent(result.after)}${interval ? ` (95% interval ${interval.map(percent).join(" to ")})` : ""}`,
    );
    if (unrelated) lines.push(`  unrelated   ${percent(unrelated.before)} before, ${percent(unrelated.after)} after`);
  }
  lines.push(`\nTrained ${result.adapter}@${result.version} on ${counts.trained} prompts in ${result.seconds} s.`);
  return lines.join("\n");
}

function describeChange({ prompt, before, after }: Change): string {
  return `  ${oneLine(prompt)}\n    before  ${oneLine(before)}\n    after   ${oneLine(after)}`;
}

function oneLine(text: string): string {
  const line = text.replace(/[\s\p{Cc}]+/gu, " ").trim();
  return line.length > CHARACTERS_SHOWN ? `${line.slice(0, CHARACTERS_SHOWN).toWellFormed()}…` : line;
}

function percent(share: number | null): string {
  return `${Math.round(100 * (share ?? Number.NaN))}%`;
}
