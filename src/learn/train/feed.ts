// Gathers each step's batch, as far ahead of training as the bound on staleness allows.
import type { TrainingStep } from "../../store/trainings.ts";
import { mean } from "../../trace/arithmetic.ts";
import { weightsAfter } from "./checkpoints.ts";
import { countingInto, type Job } from "./job.ts";
import type { Group, Plan, Task } from "./method.ts";
import { idInRun, openRollouts, type Round } from "./rollouts.ts";
import { batchesOf } from "./schedule.ts";

export interface Gathered {
  batch: unknown;
  facts: Pick<TrainingStep, "reward" | "accuracy" | "staleness" | "skipped" | "tasks">;
}

export interface Feed {
  /** Call it once the step before has been saved. */
  take(step: number): Promise<Gathered>;
  /** Cancels what was begun for steps that will not come. */
  close(): Promise<void>;
}

/**
 * Step `n` always samples from the weights after step `n − 1 − staleness`, however fast either side is, so that the
 * result does not depend on timing.
 */
export function openFeed(job: Job, plan: Plan, staleness: number): Feed {
  const { signal } = job.options;
  const rollouts = openRollouts(job);
  const batchAt = batchesOf(plan, job.settings);
  const begun = new Map<number, Promise<Gathered>>();
  const closing = new AbortController();
  const abort = (): void => closing.abort();
  signal?.addEventListener("abort", abort);

  async function gather(step: number): Promise<Gathered> {
    const { epoch, items } = batchAt(step);
    const sampledAfter = Math.max(0, step - 1 - staleness);
    const weights = plan.onPolicy ? weightsAfter(job, sampledAfter) : undefined;
    const facts: Gathered["facts"] = { skipped: {} };
    const skip = countingInto(facts.skipped);

    function play(tasks: readonly Task[], policy: Round["policy"]): Promise<Group[]> {
      facts.tasks = tasks.map((task) => idInRun(task, epoch));
      return rollouts.play(tasks, { policy, weights, epoch, skip, signal: closing.signal });
    }

    async function rollOut(tasks: readonly Task[]): Promise<Group[]> {
      const groups = await play(tasks, "model");
      const scores = groups.flatMap(({ episodes }) => episodes.map(({ record }) => record.scores!));
      facts.reward = meanOfAny(scores.map(({ reward }) => reward));
      facts.accuracy = meanOfAny(scores.flatMap(({ accuracy }) => accuracy ?? []));
      facts.staleness = step - 1 - sampledAfter;
      return groups;
    }

    return {
      batch: await plan.gather(items, { weights, rollOut, playGold: (tasks) => play(tasks, "gold"), skip }),
      facts,
    };
  }

  return {
    take(step) {
      const last = Math.min(step + staleness, job.training.plannedSteps ?? Infinity);
      for (let ahead = step; ahead <= last; ahead++) {
        if (begun.has(ahead)) continue;
        const gathering = gather(ahead);
        // Its failure is thrown when its step comes.
        gathering.catch(() => {});
        begun.set(ahead, gathering);
      }
      return begun.get(step)!.finally(() => begun.delete(step));
    },
    async close() {
      signal?.removeEventListener("abort", abort);
      abort();
      await Promise.allSettled(begun.values());
      await rollouts.close();
    },
  };
}

function meanOfAny(values: number[]): number | undefined {
  return values.length > 0 ? mean(values) : undefined;
}
