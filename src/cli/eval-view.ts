import { createLogUpdate } from "log-update";
import type { Progress } from "../envs/evaluate.ts";
import { describeProgress, progressLine } from "./eval-report.ts";

export interface EvalView {
  update(progress: Progress): void;
  stop(): void;
}

/** On standard error: redrawn in place in a terminal, and a line now and then in a log. */
export function evalView(): EvalView {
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

  const timer = setInterval(draw, redraw ? 250 : 10_000).unref();
  return {
    update(progress) {
      const isFirst = !latest;
      latest = progress;
      if (!isFirst) return;
      startedAt = Date.now();
      draw();
    },
    stop() {
      clearInterval(timer);
      redraw?.clear();
    },
  };
}
