// A training in words, while it runs and once it has ended.
import type { TrainEvent } from "../learn/train/options.ts";
import type { TrainResult } from "../learn/train/result.ts";
import type { Paired } from "../store/trainings.ts";
import { withInterval } from "./eval-report.ts";
import { evalView } from "./eval-view.ts";
import type { ReportFlags } from "./options.ts";
import { count, counts, duration, plural, type Row, table } from "./text.ts";

/** On standard error: a line for each step, and an eval's own view while one runs. */
export function trainView(flags: ReportFlags): { update(event: TrainEvent): void; stop(): void } {
  const view = evalView(flags);
  return {
    update(event) {
      if (event.type === "eval") return view.update(event.progress);
      view.update(undefined);
      console.error(describeEvent(event));
    },
    stop: view.stop,
  };
}

function describeEvent(event: Exclude<TrainEvent, { type: "eval" }>): string {
  switch (event.type) {
    case "start": {
      const { training, items, plannedSteps, resumedAt } = event;
      const length = plannedSteps ? `, ${plural(plannedSteps, "step")}` : "";
      return `${training}: ${count(items)} to train on${length}${resumedAt ? `, resumed after step ${resumedAt}` : ""}`;
    }
    case "note":
      return event.text;
    case "validation":
      return `step ${event.validation.step}  validation ${event.metric} ${event.validation.value.toFixed(3)}`;
    case "step":
      return describeStep(event);
  }
}

function describeStep({ step, plannedSteps, secondsLeft }: Extract<TrainEvent, { type: "step" }>): string {
  const { loss, reward, kl, gradNorm, logprobGap, learningRate, metrics, skipped } = step;
  const values = Object.entries({ loss, reward, kl, ...metrics, grad: gradNorm, gap: logprobGap, lr: learningRate });
  return [
    `step ${step.step}${plannedSteps ? `/${plannedSteps}` : ""}`,
    ...values.flatMap(([name, value]) => (value === undefined ? [] : `${name} ${short(value)}`)),
    `${plural(step.tokens, "token")} in ${duration(1000 * step.seconds)}`,
    ...(Object.keys(skipped).length > 0 ? [`skipped ${counts(skipped)}`] : []),
    `${duration(1000 * secondsLeft)} left`,
  ].join("  ");
}

function short(value: number): string {
  return value !== 0 && Math.abs(value) < 0.01 ? value.toExponential(1) : value.toFixed(3);
}

function describePaired({ before, after, difference, interval }: Omit<Paired, "tasks" | "clusters">): string {
  return `${before.toFixed(3)} → ${after.toFixed(3)}, difference ${withInterval({ mean: difference, interval })}`;
}

export function describeTraining(result: TrainResult): string {
  const { training, adapter, steps, chosenStep, metric, before, after, difference, interval, runs, skipped } = result;
  const rows: Row[] = [];
  if (adapter) rows.push(["adapter", `${adapter}, the weights after step ${chosenStep}`]);
  if (result.refusal) rows.push(["not served", result.refusal]);
  if (before !== null && after !== null && difference !== null) {
    rows.push([metric!, describePaired({ before, after, difference, interval })]);
    for (const [name, paired] of Object.entries(result.extras)) rows.push([name, describePaired(paired)]);
    const doubt = interval
      ? `Intervals are 95%, over ${count(result.clusters!)} clusters`
      : "One cluster gives no interval";
    rows.push(["", `On ${count(result.tasks!)} held out. ${doubt}.`]);
  }
  if (runs) rows.push(["runs", `${runs.before}, ${runs.after}`]);
  if (Object.keys(skipped).length > 0) rows.push(["skipped", counts(skipped)]);
  const [trained, evaluated] = [result.trainingSeconds, result.evalSeconds].map((seconds) => duration(1000 * seconds));
  rows.push(["time", `${trained} training on ${plural(result.tokens, "token")}, ${evaluated} evaluating`]);
  return `${training}: ${result.status} after ${plural(steps, "step")}\n${table(rows)}`;
}
