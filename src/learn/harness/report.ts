// What the harness measured, and that as tables.
import type { Estimate } from "../../envs/statistics.ts";
import type { FeedbackSettings } from "../feedback/settings.ts";
import type { Change } from "../teach/measure.ts";

/** Below this, the model hardly follows the sentence even when it sees it, so it has nothing to teach itself. */
const LEAST_LIFT = 0.3;

/** The state of the weights in service after some batches. */
export interface StepReport {
  batch: number;
  /** 0 is the base model. */
  version: number;
  /** Why the batch made no version that serves. */
  reason?: string;
  /** The logprob of preferred replies less that of dispreferred ones. Null where there are no such pairs. */
  margin: number | null;
  /** As the gate measures it. `alarm` is true if the gate would refuse these weights. */
  collapse: { drift: number; entropy: number; repetition: number; alarm: boolean };
  /** These two cost more than a batch does, so they may be taken only now and then. */
  compliance?: Estimate;
  capability?: Estimate;
}

export interface LessonReport {
  name: string;
  sentence: string;
  adapter: string;
  heldOut: number;
  /** Compliance under the weights before this lesson, without and with the sentence before each prompt. */
  before: number;
  inContext: number;
  /** At the last step measured, not the best. */
  after: number;
  /** `after − before` over `inContext − before`. Null where the latter is below 0.3. */
  shareOfLift: number | null;
  /** In a row of lessons, once all are taught: compliance, and the share of this lesson's gain that is left. */
  atEnd?: { compliance: Estimate; kept: number | null };
  /** The first is before any feedback. */
  steps: StepReport[];
  samples: Change[];
}

export interface HarnessReport {
  model: string;
  training: FeedbackSettings;
  batchSize: number;
  capabilityItems: number;
  lessons: LessonReport[];
}

export function shareOfLift({
  before,
  inContext,
  after,
}: Pick<LessonReport, "before" | "inContext" | "after">): number | null {
  return inContext - before >= LEAST_LIFT - 1e-9 ? (after - before) / (inContext - before) : null;
}

function figure(value: number | null | undefined): string {
  return value === null || value === undefined ? "" : value.toFixed(2);
}

function withInterval(estimate: Estimate | undefined): string {
  const range = estimate?.interval ? ` (${estimate.interval.map(figure).join(" to ")})` : "";
  return `${figure(estimate?.mean)}${range}`;
}

/** The first row is the heading. */
export function summaryRows({ lessons }: HarnessReport): string[][] {
  const inARow = lessons.some(({ atEnd }) => atEnd);
  const heading = ["Preference", "Batches", "Before", "In context", "After", "Share of lift", "Capability"];
  const rows = lessons.map((lesson) => {
    const measured = lesson.steps.filter(({ compliance }) => compliance);
    const [first, last] = [measured[0], measured.at(-1)];
    return [
      lesson.name,
      String(last?.batch ?? 0),
      figure(lesson.before),
      figure(lesson.inContext),
      withInterval(last?.compliance),
      lesson.shareOfLift === null ? "little lift" : figure(lesson.shareOfLift),
      `${figure(first?.capability?.mean)} to ${figure(last?.capability?.mean)}`,
      ...(inARow ? [withInterval(lesson.atEnd?.compliance), figure(lesson.atEnd?.kept)] : []),
    ];
  });
  return [inARow ? [...heading, "After all", "Gain kept"] : heading, ...rows];
}

export function stepRows({ steps }: LessonReport): string[][] {
  const rows = steps.map(({ batch, version, compliance, margin, capability, collapse, reason }) => [
    String(batch),
    String(version),
    ...[compliance?.mean, margin, capability?.mean, collapse.drift, collapse.entropy, collapse.repetition].map(figure),
    reason ?? (collapse.alarm ? "collapsed" : ""),
  ]);
  return [
    ["Batch", "Version", "Compliance", "Margin", "Capability", "Drift", "Entropy", "Repetition", "Note"],
    ...rows,
  ];
}
