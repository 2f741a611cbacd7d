// The conversations of a file, a run or recorded traffic as rows of tokens, split so that no question is on two sides.
import { createHash } from "node:crypto";
import { type Example, type TrainingRow, taskOf } from "../../datasets/training-data/example.ts";
import { recordedExamples } from "../../datasets/training-data/traffic.ts";
import type { Split } from "../../envs/env.ts";
import { findTask } from "../../store/runs.ts";
import { isOwnRun } from "../../store/selection.ts";
import type { Message } from "../../trace/message.ts";
import type { TraceInfo } from "../../trace/trace.ts";
import { checkedRows, examplesInFile } from "./checked-rows.ts";
import type { PlanContext } from "./method.ts";
import { clustersOf, type Kinship, kinshipOf, messagesIn } from "./preference-split.ts";

/** An opening that more conversations than this share is a greeting, and does not make them one question. */
const MOST_SHARE_OF_A_QUESTION = 0.25;

export interface Rendered {
  cluster: string;
  rows: TrainingRow[];
  /** The owner of a recorded trace. */
  user: string | undefined;
}

export async function splitConversations(context: PlanContext): Promise<Record<Split, Rendered[]>> {
  const found: (Omit<Rendered, "cluster"> & { kinship: Kinship; task: string | undefined; opening: string })[] = [];
  const openings = new Map<string, number>();
  for await (const example of examplesOf(context)) {
    const rows = await checkedRows(context, example);
    if (rows.length === 0) continue;
    const { kinship, opening } = originsOf(example);
    openings.set(opening, (openings.get(opening) ?? 0) + 1);
    const user = example.kind === "trace" ? example.trace.info.owner : undefined;
    found.push({ rows, user, kinship, opening, task: taskOf(example) });
    if (found.length === context.settings.limit) break;
  }
  const clusters = clustersOf(
    found.map(({ kinship, task, opening }) => {
      const isGreeting = openings.get(opening)! > MOST_SHARE_OF_A_QUESTION * found.length;
      const question = [...(isGreeting ? [] : [`opening ${opening}`]), ...(task === undefined ? [] : [`task ${task}`])];
      return { ...kinship, own: [...kinship.own, ...question] };
    }),
  );
  const splits: Record<Split, Rendered[]> = { train: [], validation: [], test: [] };
  for (const [at, cluster] of clusters.entries()) {
    const { rows, user } = found[at]!;
    splits[context.splitOf(cluster)].push({ cluster, rows, user });
  }
  if (splits.train.length > 0) return splits;
  // Too few questions to spare any.
  return { train: [...splits.validation, ...splits.test], validation: [], test: [] };
}

async function* examplesOf(context: PlanContext): AsyncGenerator<Example> {
  const { store, input, settings, redact, skip } = context;
  if (input.kind === "file") return yield* examplesInFile(context, input.path);
  const { tag, since, until, minReward } = settings;
  const run = input.kind === "run" ? input.run.id : undefined;
  for await (const example of recordedExamples(store, { run, tag, since, until, minReward, redact }, skip)) {
    const reason = whyNotToImitate(context, example.trace.info);
    if (reason) skip(reason);
    else if (input.kind === "traffic" && (await context.isHeldOut?.(example))) skip("held_out_task");
    else yield example;
  }
}

function whyNotToImitate({ store, input, settings }: PlanContext, { run, task, agent }: TraceInfo): string | undefined {
  if (settings.agent !== undefined && agent !== settings.agent) return "another_agent";
  if (input.kind === "run") return input.mayTrain(findTask(store, input.run.id, task!)!) ? undefined : "held_out_task";
  // An eval's episodes are no traffic, and are often on test tasks.
  return run !== undefined && isOwnRun(store, run) ? "part_of_a_run" : undefined;
}

/** `opening` stands for what comes before the first reply. */
function originsOf(example: Example): { kinship: Kinship; opening: string } {
  if (example.kind === "tokens") {
    const prompt = example.tokens.subarray(0, example.mask.indexOf(1));
    const opening = createHash("sha256").update(prompt).digest("base64");
    return { kinship: { own: [opening], earlier: [] }, opening };
  }
  const messages = messagesIn(example);
  const isReply = ({ role }: Message, at: number): boolean => role === "assistant" && at > 0;
  const upTo = (end: number): Kinship => kinshipOf(messages.slice(0, end), undefined);
  return { kinship: upTo(messages.findLastIndex(isReply)), opening: upTo(messages.findIndex(isReply)).own[0]! };
}
