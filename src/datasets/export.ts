// Traces as JSON Lines, one episode in memory at a time.
import { findRun } from "../store/runs.ts";
import { episodesWithoutTraces, runHasTraces, type Selection, tracesByEpisode } from "../store/selection.ts";
import type { Store } from "../store/store.ts";
import { loadHead, loadTrace } from "../store/traces.ts";
import { UsageError } from "../trace/errors.ts";
import { rewardOf } from "../trace/graph.ts";
import type { Trace } from "../trace/trace.ts";
import { sampleRow, samplesOf, whyUntrained } from "./samples.ts";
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

/** Throws at once on a run or a trace that the store lacks. */
export function exportTraces(store: Store, format: ExportFormat, selection: Selection = {}): Export {
  const { run, trace, tag } = selection;
  if (run !== undefined && !runHasTraces(store, run)) findRun(store, run);
  if (trace !== undefined && !loadHead(store, trace)) {
    throw new UsageError(`There is no trace "${trace}" in ${store.home}.`);
  }
  const report: ExportReport = { rows: 0, traces: 0, skipped: {} };

  function skip(reason: string): void {
    report.skipped[reason] = (report.skipped[reason] ?? 0) + 1;
  }

  function* sampleRows(trace: Trace): Generator<string> {
    const unfit = whyUnfit(trace);
    if (unfit) return skip(unfit);
    const { samples, skipped } = samplesOf(trace);
    skipped.forEach(skip);
    for (const sample of samples) yield JSON.stringify(sampleRow(trace, sample));
  }

  function* rows(): Generator<string> {
    for (const ids of tracesByEpisode(store, selection)) {
      const traces = ids.flatMap((id) => loadTrace(store, id) ?? []);
      report.traces += traces.length;
      if (format === "samples") for (const trace of traces) yield* sampleRows(trace);
      else if (traces[0]) yield exportEpisode(traces, findAttempt(store, traces[0].info));
    }
    if (format === "samples" || trace !== undefined || tag !== undefined) return;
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

function whyUnfit({ info, nodes }: Trace): string | undefined {
  if (nodes.length === 0) return "no_messages";
  // An episode that failed, or is still running, says nothing about the policy.
  const scored = rewardOf(info) !== null;
  return whyUntrained(info) ?? (info.run === undefined || scored ? undefined : "not_scored");
}
