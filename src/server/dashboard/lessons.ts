// `teach` inside the server, one lesson at a time, with its progress.
import type { Sampler } from "../../engines/sampler.ts";
import type { OwnCheck } from "../../learn/gate.ts";
import type { TrainableModel } from "../../learn/sequences.ts";
import type { Store } from "../../store/store.ts";
import { CallError, messageOf } from "../../trace/errors.ts";
import { newId } from "../../trace/ids.ts";

const SETTINGS = { steps: 40, maxTokens: 64, seed: 0 };

/** The share of a lesson's time that has passed as each stage begins, on the default model. */
const SHARES = [0, 0.035, 0.165, 0.25, 0.815];
const TRAINING_STAGE = 3;

export interface Teaching {
  /** Runs a job between two updates. */
  inTurn<T>(job: () => Promise<T>): Promise<T>;
  /** The user's own eval, which a lesson must pass as feedback must. */
  ownCheck?: OwnCheck;
}

export interface Lesson {
  id: string;
  sentence: string;
  adapter: string;
  status: "running" | "finished" | "failed" | "stopped";
  stage: string;
  /** From 0 to 1. */
  progress: number;
  /** When it should end, at the pace so far. Absent until there is a pace. */
  endsAt?: number;
  /** True once its version is in service, and only its test is left. */
  saved: boolean;
  version?: number;
  error?: string;
}

export interface Lessons {
  /** The one that is running, or else the last since the server started. */
  latest(): Lesson | undefined;
  start(sentence: string, adapter: string): Lesson;
  /** A version that is saved already stays in service, untested. */
  stop(): void;
}

/** Sampling takes whole stages, so a lesson can stop in time only if that does. */
function stoppable(model: TrainableModel, stopped: AbortSignal): TrainableModel {
  const sample: Sampler["sample"] = (request) =>
    model.sampler.sample({ ...request, signal: AbortSignal.any([stopped, request.signal ?? stopped]) });
  return { ...model, sampler: { ...model.sampler, sample } };
}

export function openLessons(store: Store, model: TrainableModel, { inTurn, ownCheck }: Teaching): Lessons {
  let latest: Lesson | undefined;
  let stopping = new AbortController();

  async function run(lesson: Lesson, stopped: AbortSignal): Promise<void> {
    const { teach } = await import("../../learn/teach/teach.ts");
    const startedAt = Date.now();
    function reach(progress: number): void {
      stopped.throwIfAborted();
      lesson.progress = progress;
      if (progress > 0) lesson.endsAt = Math.round(startedAt + (Date.now() - startedAt) / progress);
    }
    const [from, to] = SHARES.slice(TRAINING_STAGE) as [number, number];
    const { version } = await teach(store, stoppable(model, stopped), {
      ...SETTINGS,
      ownCheck,
      sentence: lesson.sentence,
      adapter: lesson.adapter,
      onStage(name, index): void {
        Object.assign(lesson, { stage: name, saved: index > TRAINING_STAGE });
        reach(SHARES[index]!);
      },
      onStep: (done) => reach(from + ((to - from) * done) / SETTINGS.steps),
    });
    Object.assign(lesson, { status: "finished", progress: 1, version });
  }

  return {
    latest: () => latest,
    start(sentence, adapter): Lesson {
      if (latest?.status === "running") {
        throw new CallError("conflict", `"${latest.sentence}" is still being taught. Wait for it, or stop it.`);
      }
      const stage = "Waiting for earlier feedback";
      const lesson: Lesson = { id: newId(), sentence, adapter, status: "running", stage, progress: 0, saved: false };
      latest = lesson;
      stopping = new AbortController();
      const { signal } = stopping;
      inTurn(() => run(lesson, signal)).catch((error) => {
        lesson.status = signal.aborted ? "stopped" : "failed";
        lesson.error = signal.aborted ? "The lesson was stopped." : messageOf(error);
      });
      return lesson;
    },
    stop: () => stopping.abort(),
  };
}
