import { createLogUpdate } from "log-update";
import type { Progress } from "../envs/evaluate.ts";
import { describeProgress, progressLine } from "./eval-report.ts";
import type { ReportFlags } from "./options.ts";

export interface EvalView {
  /** Undefined between evals. */
  update(progress: Progress | undefined): void;
  stop(): void;
}

/** On standard error: redrawn in place in a terminal, and a line now and then in a log. */
export function evalView({ json }: ReportFlags): EvalView {
  const redraw = process.stderr.isTTY ? createLogUpdate(process.stderr, { showCursor: true }) : undefined;
  let latest: Progress | undefined;
  let startedAt = 0;

  function draw(): void {
    if (!latest) return;
    const { scored, errors } = latest.tally;
    const perSecond = (1000 * (scored + errors - latest.earlier)) / Math.max(1, Date.now() - startedAt);
    if (redraw) redraw(`${progressLine(latest, perSecond)}\n${describeProgress(latest)}`);
    else console.error(`${progressLine(latest, perSecond)}, ${errors} errors`);
  }

  // What an environment logs goes above the view, and never into a JSON report.
  const { log, info, debug, warn, error } = console;
  const original = { log, info, debug, warn, error };
  for (const name of Object.keys(original) as (keyof typeof original)[]) {
    console[name] = (...items: unknown[]): void => {
      redraw?.clear();
      (json ? error : original[name])(...items);
    };
  }

  const timer = setInterval(draw, redraw ? 250 : 10_000).unref();
  return {
    update(progress) {
      const isFirst = latest?.run !== progress?.run;
      latest = progress;
      if (!isFirst) return;
      startedAt = Date.now();
      draw();
    },
    stop() {
      clearInterval(timer);
      Object.assign(console, original);
      redraw?.clear();
    },
  };
}
