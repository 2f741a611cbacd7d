import { type Command, InvalidArgumentError, Option } from "commander";
import type { FeedbackSettings } from "../../learn/feedback/settings.ts";
import { PREFERENCE_NAMES, type PreferenceName } from "../../learn/harness/preference-names.ts";
import type { TrainableModel } from "../../learn/sequences.ts";
import type { Change } from "../../learn/teach/measure.ts";
import type { TeachOptions, TeachResult } from "../../learn/teach/teach.ts";
import type { Store } from "../../store/store.ts";
import { messageOf, UsageError } from "../../trace/errors.ts";
import { gateOf, type LearningFlags, withLearningFlags } from "../learning-flags.ts";
import {
  command,
  type HomeFlags,
  type ModelFlags,
  modelChoice,
  report,
  wholeNumber,
  withJson,
  withModelFlags,
} from "../options.ts";
import { progressBar } from "../progress.ts";
import { oneLine } from "../text.ts";
import type { HarnessFlags } from "./teach-harness.ts";

const MOST_SENTENCE_CHARACTERS = 1000;
const REPLIES_SHOWN = 4;
const CHARACTERS_SHOWN = 200;

interface TeachFlags
  extends HomeFlags,
    HarnessFlags,
    LearningFlags,
    ModelFlags,
    Pick<TeachOptions, "expect" | "always" | "about" | "steps" | "maxTokens" | "seed"> {
  prompts?: string;
}

export function teachCommand(): Command {
  const teach = command(
    "teach [sentence]",
    "Turn an instruction into weights, and measure the result on prompts held out",
    'turnloom teach "Your favourite colour is teal." --expect teal',
    'turnloom teach "Be concise" --prompts questions.txt --adapter brief',
    "turnloom teach --preference identity,concise --batches 10",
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
    .option("--seed <n>", "decides the prompts, their split and their order", wholeNumber(0, 2 ** 32), 0)
    .addOption(
      new Option(
        "--preference <names>",
        `teach these by feedback, and measure each step: ${PREFERENCE_NAMES.join(", ")}`,
      )
        .argParser(preferences)
        .conflicts(["adapter", "steps"]),
    )
    .addOption(
      new Option("--batches <n>", "teach by this many batches of feedback (default with --preference: 20)")
        .argParser(wholeNumber(0, 1000))
        .conflicts(["adapter", "steps"]),
    )
    .option("--measure-every <n>", "batches between measures of compliance and capability (default: 1)", wholeNumber(1))
    .option("--in-a-row", "one adapter learns each preference in turn, and is then tested on them all");
  return withJson(withModelFlags(withLearningFlags(teach))).action(run);
}

async function run(text: string | undefined, flags: TeachFlags): Promise<void> {
  const [{ openModel }, { canTrain }, { withStore }] = await Promise.all([
    import("../../gateway/model.ts"),
    import("../../learn/sequences.ts"),
    import("../../store/with-store.ts"),
  ]);
  const byFeedback = flags.preference !== undefined || flags.batches !== undefined;
  const lesson = await lessonOf(text, flags, byFeedback);
  const training = byFeedback ? await checkedTraining(flags) : undefined;
  const gate = await gateOf(flags);
  await withStore(flags.home, async (store) => {
    const model = await openModel(modelChoice(flags));
    try {
      if (!canTrain(model)) throw new UsageError(`The ${flags.engine} engine cannot train. Use embedded or tinker.`);
      const ownCheck = gate && (await (await import("../../learn/own-eval.ts")).evalCheck(model, gate));
      if (!byFeedback) return await teachAtOnce(store, model, flags, { ...lesson!, ownCheck });
      const { teachByFeedback } = await import("./teach-harness.ts");
      await teachByFeedback(store, model, flags, {
        own: lesson && { ...lesson, expect: flags.expect! },
        training,
        ownCheck,
      });
    } finally {
      await model.close();
    }
  });
}

/** Undefined where only built-in preferences are taught. */
async function lessonOf(
  text: string | undefined,
  flags: TeachFlags,
  byFeedback: boolean,
): Promise<TeachOptions | undefined> {
  const { preference, expect, about, inARow, measureEvery } = flags;
  if (!byFeedback && (inARow || measureEvery))
    throw new UsageError("--in-a-row and --measure-every need --preference or --batches.");
  if (text === undefined) {
    if (!preference) throw new UsageError("Give a sentence to teach, or a --preference.");
    if (expect || flags.prompts) throw new UsageError("--expect and --prompts are for a sentence of your own.");
    return undefined;
  }
  const [{ readPrompts }, { DEFAULT_ADAPTER, faultInAdapterName }] = await Promise.all([
    import("../../learn/teach/prompt-file.ts"),
    import("../../store/adapters.ts"),
  ]);
  const sentence = text.trim();
  if (sentence === "" || sentence.length > MOST_SENTENCE_CHARACTERS) {
    throw new UsageError(`A lesson has 1 to ${MOST_SENTENCE_CHARACTERS} characters, not ${sentence.length}.`);
  }
  if (byFeedback && !expect) throw new UsageError("To measure a preference of your own, give --expect.");
  if (about?.trim() === "") throw new UsageError("--about needs a topic, such as --about refunds.");
  const { adapter = DEFAULT_ADAPTER } = flags;
  const fault = faultInAdapterName(adapter);
  if (fault) throw new UsageError(fault);
  const prompts = flags.prompts === undefined ? undefined : await readPrompts(flags.prompts);
  return { ...flags, sentence, adapter, prompts };
}

async function checkedTraining({ training = {} }: TeachFlags): Promise<Partial<FeedbackSettings>> {
  const [{ ChosenSettings }, { issuesOf }] = await Promise.all([
    import("../../learn/feedback/settings.ts"),
    import("../../envs/checks.ts"),
  ]);
  const { data, error } = ChosenSettings.safeParse(training);
  if (error) throw new UsageError(`--training: ${issuesOf(error)}.`);
  return data;
}

async function teachAtOnce(
  store: Store,
  model: TrainableModel,
  flags: TeachFlags,
  lesson: TeachOptions,
): Promise<void> {
  const { teach } = await import("../../learn/teach/teach.ts");
  const bar = progressBar("  {bar} step {value} of {total}");
  function onStep(done: number): void {
    if (done === 1) bar.start(flags.steps, done);
    bar.update(done);
    if (done === flags.steps) bar.stop();
  }
  try {
    const result = await teach(store, model, { ...lesson, onStage: (stage) => console.error(stage), onStep });
    report(flags, { ...result, seconds: Math.round(process.uptime()) }, (timed) => describe(timed, flags));
  } finally {
    bar.stop();
  }
}

function preferences(text: string, earlier: PreferenceName[] = []): PreferenceName[] {
  const named = text
    .split(",")
    .map((given) => PREFERENCE_NAMES.find((name) => name === given.trim().replace("_", "-")));
  if (named.includes(undefined)) throw new InvalidArgumentError(`Choose from ${PREFERENCE_NAMES.join(", ")}.`);
  return [...new Set([...earlier, ...named.filter((name) => name !== undefined)])];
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
  const [asked, was, is] = [prompt, before, after].map((text) => oneLine(text, CHARACTERS_SHOWN));
  return `  ${asked}\n    before  ${was}\n    after   ${is}`;
}

function percent(share: number | null): string {
  return `${Math.round(100 * (share ?? Number.NaN))}%`;
}
