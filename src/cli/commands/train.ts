import { statSync } from "node:fs";
import { type Command, Option } from "commander";
import type { EnvSource } from "../../envs/build-env.ts";
import { METHOD_NAMES } from "../../learn/train/method-names.ts";
import type { TrainOptions } from "../../learn/train/options.ts";
import type { TrainSettings } from "../../learn/train/settings.ts";
import { UsageError } from "../../trace/errors.ts";
import { type EnvFlags, envOptionsOf, exitSoon, interruption, withEnvFlags } from "../env-flags.ts";
import {
  command,
  type HomeFlags,
  type LimitFlags,
  limitsOf,
  type ModelFlags,
  modelChoice,
  numberBetween,
  overridesOf,
  type ReportFlags,
  report,
  type SamplingFlags,
  wholeNumber,
  withJson,
  withLimitFlags,
  withModelFlags,
  withSamplingFlags,
} from "../options.ts";
import { trafficOf, withTrafficFlags } from "../traffic-flags.ts";

interface TrainFlags
  extends HomeFlags,
    ReportFlags,
    ModelFlags,
    SamplingFlags,
    LimitFlags,
    EnvFlags,
    Partial<TrainSettings>,
    Partial<Pick<TrainOptions, "method">> {
  env?: string;
  redact?: string;
}

const amount = numberBetween(0, Infinity);

function choice(flags: string, description: string, choices: readonly string[]): Option {
  return new Option(flags, description).choices(choices);
}

export function trainCommand(): Command {
  const training = command(
    "train <input>",
    "Train an adapter on an environment, a run, a data file or recorded `traffic`, and test it on what was held out",
    "turnloom train sql --method sft --minutes 10",
    "turnloom train sql --method grpo --from sql-sft --steps 20",
    "turnloom train traffic --method sft --tag support --min-reward 1",
  )
    .addOption(choice("--method <name>", "how to learn", METHOD_NAMES))
    .option("--from <name[@version]>", "start from this adapter's weights (default: the base model)")
    .option("--resume [training]", "finish a training, by default the latest with these flags")
    .option("--seed <n>", "for the order, the first weights and sampling (default: 0)", wholeNumber(0))

    .optionsGroup("Length and steps:")
    .option("--steps <n>", "stop after this many steps", wholeNumber(1))
    .option("--epochs <n>", "stop after this many passes (default: 1, without --steps or --minutes)", amount)
    .option("--minutes <n>", "stop before training has taken this long; evals do not count", amount)
    .option("--limit <n>", "take only the first conversations, pairs or training tasks", wholeNumber(1))
    .option("--batch-size <n>", "conversations, pairs or tasks in a step", wholeNumber(1))
    .option("--micro-batch-tokens <n>", "the most tokens in one pass (default: 2048; 65536 on tinker)", wholeNumber(1))
    .option("--max-length <n>", "leave out longer sequences (default: the context length)", wholeNumber(1))
    .option("--learning-rate <n>", "the peak rate", amount)
    .addOption(choice("--schedule <name>", "how the rate decays (default: linear)", ["constant", "linear", "cosine"]))
    .option("--warmup <share>", "of the training, over which the rate rises (default: 0.05)", numberBetween(0, 1))
    .option("--weight-decay <n>", "AdamW's (default: 0)", amount)
    .option("--max-grad-norm <n>", "clip the gradient to this norm; 0 for never (default: 1)", amount)
    .option("--checkpoint-every <steps>", "(default: about once a minute)", wholeNumber(1))
    .option("--rank <n>", "LoRA's rank (default: 16)", wholeNumber(1))
    .option("--alpha <n>", "LoRA's alpha (default: twice the rank)", amount)
    .option("--targets <names>", "projections to adapt, such as q_proj,v_proj (default: all)", names)

    .optionsGroup("Methods:")
    .option("--group-size <n>", "grpo, sdpo: rollouts of each task", wholeNumber(1))
    .option(
      "--max-staleness <n>",
      "grpo, sdpo: steps that sampling may run ahead (default: 0; 1 if remote)",
      wholeNumber(0),
    )
    .option("--beta <n>", "grpo: the weight of the KL to the starting weights; dpo, orpo: their beta", amount)
    .option("--clip <n>", "grpo: how far an importance ratio may leave 1 (default: 0.2)", amount)
    .addOption(choice("--average <over>", "grpo: what counts equally (default: token)", ["token", "rollout"]))
    .option("--negative-weight <w>", "grpo: what negative advantages are multiplied by (default: 1)", amount)
    .option("--no-scale-rewards", "grpo: do not divide advantages by their group's deviation")
    .addOption(choice("--pair-by <score>", "dpo, orpo: judge a run's replies by", ["local", "final"]))
    .addOption(choice("--hindsight <kind>", "sdpo: what the teacher is told", ["auto", "feedback", "sibling"]))
    .addOption(choice("--teacher <weights>", "sdpo: whose weights teach", ["start", "current"]))
    .option("--teacher-top-k <n>", "sdpo: ids compared at each position", wholeNumber(0))
    .option("--agent <name>", "train on this agent's turns alone")

    .optionsGroup("Validation and test:")
    .option("--env <env>", "for a run, a file or traffic: the environment whose tasks judge the result")
    .option("--metric <name>", "what to judge by (default: accuracy if it is defined, or else reward)")
    .option("--validate-every <steps>", "0 keeps the last weights (default: four times in all)", wholeNumber(0))
    .option("--validation-limit <n>", "validation tasks (default: 64)", wholeNumber(0))
    .option("--test-limit <n>", "test tasks; 0 skips the test (default: 500)", wholeNumber(0))
    .option("--before [run]", "reuse a greedy eval of the starting weights, by default the latest that fits")

    .optionsGroup("Environment and model:")
    .option("--concurrency <n>", "episodes at once (default: a whole step's, and 64 in evals)", wholeNumber(1));
  withJson(withLimitFlags(withSamplingFlags(withModelFlags(withEnvFlags(training)))));
  withTrafficFlags(training.optionsGroup("Recorded conversations:"));
  const adapter = training.options.find((option) => option.long === "--adapter")!;
  Object.assign(adapter, { flags: "--adapter <name>", description: "the adapter to make (default: INPUT-METHOD)" });
  return training.action(runTrain);
}

function names(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(",").map((name) => name.trim())];
}

async function runTrain(reference: string, flags: TrainFlags): Promise<void> {
  const { method } = flags;
  if (!method) throw new UsageError(`Give a --method: ${METHOD_NAMES.join(", ")}.`);
  const [{ train }, { describeTraining, trainView }] = await Promise.all([
    import("../../learn/train/train.ts"),
    import("../train-view.ts"),
  ]);
  const view = trainView(flags);
  const { signal, arm } = interruption();
  let result: Awaited<ReturnType<typeof train>>;
  try {
    const { source, env } = await loadInput(reference, flags);
    result = await train(source, {
      ...flags,
      ...modelChoice(flags),
      method,
      env,
      set: envOptionsOf(flags),
      settings: overridesOf(flags),
      limits: limitsOf(flags),
      redact: (await trafficOf(flags)).redact,
      signal,
      onProgress(event) {
        arm();
        view.update(event);
      },
    });
  } finally {
    view.stop();
  }
  report(flags, result, describeTraining);
  if (result.status !== "finished") {
    console.error(`To go on, run this again with --resume ${result.training}`);
    process.exitCode = 1;
  }
  exitSoon();
}

async function loadInput(
  reference: string,
  flags: TrainFlags,
): Promise<{ source: EnvSource | string; env?: EnvSource }> {
  const { isBuiltInEnv, loadEnv } = await import("../load-env.ts");
  if (isBuiltInEnv(reference) || /\.[cm]?[jt]sx?$/.test(reference)) {
    if (flags.env) throw new UsageError("An environment is judged on its own held-out tasks, so it takes no --env.");
    return { source: await loadEnv(reference) };
  }
  const isRun = reference !== "traffic" && !statSync(reference, { throwIfNoEntry: false })?.isFile();
  if (isRun && /[./\\]/.test(reference)) throw new UsageError(`There is no file ${reference}.`);
  const ofRun = isRun ? await envOfRun(reference, flags.home) : undefined;
  const env = flags.env ?? (ofRun && isBuiltInEnv(ofRun) ? ofRun : undefined);
  return { source: reference, env: env === undefined ? undefined : await loadEnv(env) };
}

async function envOfRun(run: string, home: string): Promise<string> {
  const [{ withExistingStore }, { findRun }] = await Promise.all([
    import("../../store/with-store.ts"),
    import("../../store/runs.ts"),
  ]);
  return withExistingStore(home, (store) => findRun(store, run).env);
}
