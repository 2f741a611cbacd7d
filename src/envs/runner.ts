// Works through a run's tasks × rollouts, doing only what the store lacks. A new run, a resumed one and a rescored one
// differ only in what is there already.
import { setTimeout as sleep } from "node:timers/promises";
import {
  attemptsAt,
  type EpisodeRecord,
  lastAttempts,
  listTasks,
  type Run,
  type RunTask,
  saveEpisode,
} from "../store/runs.ts";
import { saveInfo } from "../store/traces.ts";
import { LiveEpisode } from "./live-episode.ts";
import { loadPlayed } from "./outcome.ts";
import { type Played, play } from "./play.ts";
import { type Scoring, scoreEpisodes } from "./score.ts";
import type { Session } from "./session.ts";

type Failure = NonNullable<EpisodeRecord["error"]>;

export interface RunnerOptions {
  concurrency: number;
  /** By default, only a failed call and a failed scorer are tried again, twice. */
  retries: number | undefined;
  /** False to score what is stored, and leave the rest. */
  rollsOut: boolean;
  signal: AbortSignal | undefined;
  /** All of the run's by default. */
  tasks?: Iterable<RunTask>;
  /** `earlier` is an episode that was found in the store and needs nothing more. */
  onEpisode(episode: EpisodeRecord, news: "finished" | "retried" | "earlier"): void;
}

/** A provider that fails this many episodes in a row is down, and the rest are left for a resumed run. */
const MOST_FAILURES_IN_A_ROW = 100;

export async function runEpisodes(session: Session, run: Run, options: RunnerOptions): Promise<void> {
  const { env, store } = session;
  const live = new Set<LiveEpisode>();
  let halted = false;
  let failuresInARow = 0;

  function halt(): void {
    halted = true;
    for (const episode of live) episode.finish({ kind: "interrupted" });
  }

  /** An episode and its traces' rewards are written together or not at all. */
  function save({ task }: Scoring, episodes: readonly Played[]): Promise<void> {
    return store.commit(() => {
      for (const { record, traces } of episodes) {
        saveEpisode(store, task, record);
        for (const { info } of Object.values(traces)) saveInfo(store, info);
      }
    });
  }

  async function rollOut(scoring: Scoring, rollout: number, firstAttempt: number): Promise<Played | undefined> {
    const { task } = scoring;
    for (let tries = 0; !halted; tries++) {
      const episode = new LiveEpisode(session, { run: run.id, taskId: task.id, task: JSON.parse(task.data), rollout });
      live.add(episode);
      const played = await play(session, episode, firstAttempt + tries).finally(() => live.delete(episode));
      const error = played?.record.error;
      if (!error) {
        failuresInARow = 0;
        return played;
      }
      await save(scoring, [played]);
      const final = tries >= retriesFor(error, options.retries);
      options.onEpisode(played.record, final ? "finished" : "retried");
      if (final && error.blame === "provider" && ++failuresInARow === MOST_FAILURES_IN_A_ROW) halt();
      if (final) break;
      await backOff(error, tries);
    }
    return undefined;
  }

  /** A scorer is tried again on the same rollout. A new one would favour the answers that it can read. */
  async function score(scoring: Scoring, episodes: readonly Played[]): Promise<void> {
    for (let tries = 0; ; tries++) {
      await scoreEpisodes(scoring, episodes);
      const error = episodes.find(({ record }) => record.error)?.record.error;
      if (!error || halted || tries >= retriesFor(error, options.retries)) break;
      await backOff(error, tries);
    }
    await save(scoring, episodes);
    for (const { record } of episodes) options.onEpisode(record, "finished");
  }

  function* jobsOf(scoring: Scoring): Generator<() => Promise<void>> {
    const stored = new Map(lastAttempts(attemptsAt(store, scoring.task)).map((record) => [record.rollout, record]));
    const rollouts = Array.from({ length: run.rollouts }, (_, rollout) => rollout);
    const unscored = rollouts.filter((rollout) => !stored.get(rollout)?.scores);
    // A group is scored as a whole, so one new member sends all of it back to the scorers.
    const grouped = Object.keys(env.groupRewards ?? {}).length > 0;
    const wanted = grouped && unscored.length > 0 ? rollouts : unscored;
    const group: Played[] = [];
    let left = wanted.length;

    for (const rollout of wanted) {
      yield async () => {
        const last = stored.get(rollout);
        let played: Played | undefined;
        if (last && (!last.error || last.error.blame === "scorer")) played = loadPlayed(store, last);
        else if (options.rollsOut) played = await rollOut(scoring, rollout, last ? last.attempt + 1 : 0);
        else if (last) options.onEpisode(last, "earlier");
        if (!grouped) return played && score(scoring, [played]);
        if (played) group.push(played);
        // Saved unscored, so that a kill does not lose it while its siblings run.
        if (played && played.record !== last) await save(scoring, [played]);
        if (--left > 0 || halted) return;
        await score(
          scoring,
          group.sort((a, b) => a.record.rollout - b.record.rollout),
        );
      };
    }
    for (const [rollout, record] of stored) if (!wanted.includes(rollout)) options.onEpisode(record, "earlier");
  }

  function* allJobs(): Generator<() => Promise<void>> {
    for (const task of options.tasks ?? listTasks(store, run.id)) yield* jobsOf({ session, run: run.id, task });
  }

  const jobs = allJobs();
  async function work(): Promise<void> {
    try {
      for (let job = jobs.next(); !job.done && !halted; job = jobs.next()) await job.value();
    } catch (error) {
      halt();
      throw error;
    }
  }

  if (options.signal?.aborted) return;
  options.signal?.addEventListener("abort", halt);
  const results = await Promise.allSettled(Array.from({ length: options.concurrency }, work));
  options.signal?.removeEventListener("abort", halt);
  for (const result of results) if (result.status === "rejected") throw result.reason;
}

/** Trying a crashed or slow agent until it gets through would flatter it, so that must be asked for. */
function retriesFor({ blame, status }: Failure, asked: number | undefined): number {
  if (status === undefined) return asked ?? (blame === "scorer" ? 2 : 0);
  return status >= 500 || status === 408 || status === 409 || status === 429 ? (asked ?? 2) : 0;
}

async function backOff({ status }: Failure, tries: number): Promise<void> {
  if (status) await sleep(Math.min(30_000, 500 * 2 ** tries) * (0.5 + Math.random()));
}
