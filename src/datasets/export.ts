// Traces as JSON Lines, one episode in memory at a time.
import { episodesWithoutTraces, type Selection, tracesByEpisode } from "../store/selection.ts";
import type { Store } from "../store/store.ts";
import { loadHead, loadTrace } from "../store/traces.ts";
import { countInto } from "../trace/counts.ts";
import { UsageError } from "../trace/errors.ts";
import type { Trace } from "../trace/trace.ts";
import { assertRun } from "./pairs/run-pairs.ts";
import { sampleRow, samplesOf } from "./samples.ts";
import { type Traffic, whyLeftOut } from "./training-data/traffic.ts";
import { exportEpisode } from "./verifiers/episode.ts";
import { findAttempt } from "./verifiers/eval-episode.ts";

export type ExportFormat = "samples" | "verifiers";

export interface ExportReport {
  rows: number;
  /** Read, whether or not they gave a row. */
  traces: number;
  /** Traces and branches that gave no row, by reason. */
  skipped: Record<string, number>;
}

interface Export {
  lines: Iterable<string>;
  /** Complete once `lines` has ended. */
  report: ExportReport;
}

/** Throws on a run or a trace that the store lacks. */
export function startReport(
  store: Store,
  { run, trace }: Selection,
): { report: ExportReport; skip(reason: string): void } {
  if (run !== undefined) assertRun(store, run);
  if (trace !== undefined && !loadHead(store, trace)) {
    throw new UsageError(`There is no trace "${trace}" in ${store.home}.`);
  }
  const report: ExportReport = { rows: 0, traces: 0, skipped: {} };
  return {
    report,
    skip: (reason) => countInto(report.skipped, reason),
  };
}

export function exportTraces(store: Store, format: ExportFormat, traffic: Omit<Traffic, "redact"> = {}): Export {
  const { run, trace, tag, since, until, minReward } = traffic;
  const { report, skip } = startReport(store, traffic);

  function* sampleRows(trace: Trace): Generator<string> {
    const unfit = trace.nodes.length === 0 ? "no_messages" : whyLeftOut(trace.info, traffic);
    if (unfit) return skip(unfit);
    const { samples, skipped } = samplesOf(trace);
    skipped.forEach(skip);
    for (const sample of samples) yield JSON.stringify(sampleRow(trace, sample));
  }

  /** An episode is written whole, with its judge and its failures, if any of its traces has the date and the reward. */
  function* episodeRows(traces: Trace[]): Generator<string> {
    const reasons = traces.map(({ info }) => whyLeftOut(info, traffic));
    const isChosen = reasons.some((reason) => (minReward === undefined ? reason !== "outside_dates" : !reason));
    if (isChosen) yield exportEpisode(traces, findAttempt(store, traces[0]!.info));
    else for (const reason of reasons) skip(reason!);
  }

  function* rows(): Generator<string> {
    for (const ids of tracesByEpisode(store, traffic)) {
      const traces = ids.flatMap((id) => loadTrace(store, id) ?? []);
      report.traces += traces.length;
      if (format === "samples") for (const trace of traces) yield* sampleRows(trace);
      else yield* episodeRows(traces);
    }
    if (format === "samples" || (trace ?? tag ?? since ?? until ?? minReward) !== undefined) return;
    for (const labels of episodesWithoutTraces(store, run)) yield exportEpisode([], findAttempt(store, labels));
  }

  function* lines(): Generator<string> {
    for (const row of rows()) {
      report.rows++;
      yield `${row}\n`;
    }
  }
  return { lines: lines(), report };
}
