import type { Command } from "commander";
import type { AuditOptions, AuditReport, ShownRow } from "../../datasets/audit/audit.ts";
import { describeFault } from "../../datasets/audit/fault.ts";
import { type EnvFlags, envOption, envOptionsOf, exitSoon } from "../env-flags.ts";
import {
  assignment,
  command,
  type HomeFlags,
  type ModelFlags,
  modelChoice,
  type ReportFlags,
  report,
  wholeNumber,
  withJson,
} from "../options.ts";
import { byName } from "../text.ts";

interface CheckFlags
  extends HomeFlags,
    ReportFlags,
    ModelFlags,
    EnvFlags,
    Pick<AuditOptions, "run" | "tag" | "trace" | "replay" | "maxLength"> {
  env?: string;
  show?: number | true;
}

const PRINTED_OF_A_KIND = 3;

export function checkCommand(): Command {
  const made = command(
    "check [file]",
    "Audit the store or a data file for tokens that would not line up in training",
    "turnloom check",
    "turnloom check sft.jsonl --env sql --show",
  )
    .option("--model <id>", "whose tokenizer and template render text; recorded ids name their own")
    .option("--var <name=value>", "a template variable, such as enable_thinking=false; repeatable", assignment)
    .option("--template <file>", "a Jinja chat template to use instead of the model's")
    .option("--no-bridge", "render each prompt afresh instead of appending to the last reply")
    .option("--env <env>", "compare with real rollouts of this environment: a file, sql or sql-pipeline")
    .option("--data <path>", "the environment's data")
    .option("--set <name=value>", "an option of the environment; repeatable", envOption)
    .option("--replay <n>", "rows to replay in the environment (default: 16)", wholeNumber(1))
    .option("--max-length <n>", "the most tokens in a row (default for a file: the model's context)", wholeNumber(1))
    .option("--run <id>", "only this run's traces")
    .option("--trace <id>", "only this trace")
    .option("--tag <tag>", "only traces with this tag")
    .option("--show [n]", "print the first row or trace, or the nth, with its mask", wholeNumber(1));
  return withJson(made).action(runCheck);
}

async function runCheck(file: string | undefined, flags: CheckFlags): Promise<void> {
  const [{ audit }, { loadEnv }] = await Promise.all([
    import("../../datasets/audit/audit.ts"),
    import("../load-env.ts"),
  ]);
  const result = await audit({
    ...flags,
    ...modelChoice(flags),
    file,
    env: flags.env === undefined ? undefined : await loadEnv(flags.env),
    set: envOptionsOf(flags),
    show: flags.show === true ? 1 : flags.show,
  });
  report(flags, result, () => describe(result, file === undefined ? "Traces" : "Rows"));
  if (result.faults.length > 0) process.exitCode = 1;
  if (flags.env) exitSoon();
}

function describeRow({ place, rendered, tokens, parts }: ShownRow): string {
  const text = parts.map(({ text, trained }) => (trained ? `⟦${text}⟧` : text)).join("");
  return `${place}: ${tokens} tokens, ${rendered ? "rendered" : "as sampled"}. Loss is on ⟦these⟧.\n${text}`;
}

function describe(result: AuditReport, unit: string): string {
  const { examples, rows, tokens, trainedTokens, compared, faults, counts, notes, shown } = result;
  const printed = Object.keys(counts).flatMap((kind) =>
    faults.filter((fault) => fault.kind === kind).slice(0, PRINTED_OF_A_KIND),
  );
  const summary = [
    `${unit}: ${examples}. Sequences: ${rows}. Tokens: ${tokens}, with loss on ${trainedTokens}.`,
    ...(compared ? [`Replayed in ${compared.env}: ${compared.rows}. Turns compared: ${compared.turns}.`] : []),
    ...Object.entries(notes).map(([note, count]) => `Note: ${note}: ${count}.`),
    faults.length > 0 ? `Faults: ${byName(counts)}.` : "No faults.",
  ];
  const rowTexts = shown?.length === 0 ? ["That one has no reply to show."] : (shown ?? []).map(describeRow);
  return [...rowTexts, ...printed.map(describeFault), summary.join("\n")].join("\n\n");
}
