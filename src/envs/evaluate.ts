import { z } from "zod";
import { lockRun } from "../store/locks.ts";
import { countTasks, deleteOrphanTraces, type Run, saveRun } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { withStore } from "../store/with-store.ts";
import { UsageError } from "../trace/errors.ts";
import { buildEnv, type EnvSource } from "./build-env.ts";
import { issuesOf, overlay } from "./checks.ts";
import { type Limits, SPLITS, type Split } from "./env.ts";
import { exportRun } from "./export-run.ts";
import { clearRunScores } from "./marks.ts";
import { configOf, newRunId, runToRescore, runToResume } from "./run-config.ts";
import { runEpisodes } from "./runner.ts";
import { openSession, type Session, type SessionOptions } from "./session.ts";
import { PRICES } from "./spend.ts";
import { type Summary, summarize } from "./summary.ts";
import { addEpisode, newTally, type Tally } from "./tally.ts";
import { planTasks, type TaskSelection } from "./tasks.ts";
import { assertReplaceable } from "./text-file.ts";

export interface Progress {
  run: string;
  /** Tasks × rollouts. */
  total: number;
  /** How many of the tally's episodes an earlier process finished. */
  earlier: number;
  tally: Tally;
}

export interface EvaluateOptions extends SessionOptions {
  /** A folder, `.turnloom` by default; or a store that is open already, and is left open. */
  home?: string | Store;
  /** The environment's own options. */
  set?: Record<string, unknown>;
  split?: Split | "all";
  /** Takes the first tasks of the split, before any sharding. */
  limit?: number;
  /** `"2/4"` takes the second of four disjoint parts of the tasks. */
  shard?: string;
  /** These replace the environment's. */
  limits?: Limits;
  /** For each task. 1 by default. */
  rollouts?: number;
  /** Episodes at once. 16 by default. */
  concurrency?: number;
  /** Further tries at a failed episode. By default 2 after a failed call or scorer, and none after other failures. */
  retries?: number;
  /** Finishes a run: the one with this id, or with `true` the latest with the same settings. */
  resume?: string | boolean;
  /** Scores a run again, in place and with no new rollouts: the one with this id, or with `true` the latest. */
  rescore?: string | boolean;
  /** A JSONL file to write afterwards, with a line for each task. */
  export?: string;
  /** Stops early. The summary then counts what is `unfinished`. */
  signal?: AbortSignal;
  /** Called once before the first episode, and after each. */
  onProgress?(progress: Progress): void;
}

const checkedOptions = z
  .object({
    split: z.enum([...SPLITS, "all"]),
    policy: z.enum(["model", "gold"]),
    limit: z.int().min(1),
    rollouts: z.int().min(1).max(10_000),
    concurrency: z.int().min(1).max(10_000),
    retries: z.int().min(0),
    prices: PRICES,
    // The longest that a timer can wait.
    timeout: z.number().positive().max(2_000_000),
  })
  .partial();

export function checkRunOptions(options: object): void {
  const checked = checkedOptions.safeParse(options);
  if (!checked.success) throw new UsageError(`${issuesOf(checked.error)}.`);
}

/**
 * Rolls an environment out and scores it. Every episode is in the store as soon as it ends.
 *
 * @example
 * const { accuracy, estimates } = await evaluate(env, { engine: "openai", model: "gpt-4.1-mini", rollouts: 4 });
 */
export async function evaluate(source: EnvSource, options: EvaluateOptions = {}): Promise<Summary> {
  checkRunOptions(options);
  if (options.resume && options.rescore) throw new UsageError("A run is either resumed or rescored, not both at once.");
  const shard = parseShard(options.shard);
  if (options.export) assertReplaceable(options.export);

  const built = await buildEnv(source, options.set);
  const env = { ...built, limits: overlay(built.limits, options.limits) };
  const split = options.split ?? env.evalSplit;
  const selection = { split: split === "all" ? undefined : split, limit: options.limit, shard };
  try {
    return await withStore(options.home, async (store) => {
      const session = await openSession(env, store, options, !options.rescore);
      try {
        const run = await chooseRun(session, selection, options);
        await finishRun(session, run, options);
        if (options.export) await exportRun(store, run.id, env, options.export);
        return summarize(store, run.id);
      } finally {
        await session.close();
      }
    });
  } finally {
    await built.close?.();
  }
}

function parseShard(text: string | undefined): TaskSelection["shard"] {
  if (text === undefined) return undefined;
  const [index = 0, count = 0] = /^(\d+)\/(\d+)$/.exec(text)?.slice(1).map(Number) ?? [];
  if (index < 1 || index > count)
    throw new UsageError(`A shard is I/N with I from 1 to N, such as 1/4, not "${text}".`);
  return { index, count };
}

async function chooseRun(session: Session, selection: TaskSelection, options: EvaluateOptions): Promise<Run> {
  const { env, store } = session;
  const { rollouts = 1, set, resume, rescore } = options;
  if (rescore) return runToRescore(store, rescore, env.name, set);
  if (rollouts === 1 && Object.keys(env.groupRewards ?? {}).length > 0) {
    throw new UsageError(`"${env.name}" scores a task's rollouts against each other. Give --rollouts 2 or more.`);
  }
  const config = configOf(session, selection, { ...options, rollouts });
  const resumed = resume && runToResume(store, resume, config);
  if (resumed) return resumed;

  const id = newRunId(env.name);
  const skipped = await planTasks(store, id, env, selection, options.signal);
  const run = { id, env: env.name, startedAt: Date.now(), rollouts, config, skipped };
  await store.commit(() => saveRun(store, run));
  return run;
}

/** Plays and scores what a stored run still lacks. */
export async function finishRun(session: Session, run: Run, options: EvaluateOptions): Promise<void> {
  const { store } = session;
  const { concurrency = 16, retries, rescore, signal, onProgress } = options;
  const unlock = lockRun(store, run.id);
  const tidy = (): void => deleteOrphanTraces(store, run.id);
  try {
    if (options.resume) await store.commit(tidy);
    if (rescore) await clearRunScores(store, run);
    const progress = { run: run.id, total: countTasks(store, run.id) * run.rollouts, earlier: 0, tally: newTally() };
    onProgress?.(progress);
    await runEpisodes(session, run, {
      concurrency,
      retries,
      rollsOut: !rescore,
      signal,
      onEpisode(episode, news) {
        addEpisode(progress.tally, episode, news !== "retried");
        if (news === "earlier") progress.earlier++;
        onProgress?.(progress);
      },
    });
    if (progress.tally.scored + progress.tally.errors < progress.total) await store.commit(tidy);
  } finally {
    unlock();
  }
}
