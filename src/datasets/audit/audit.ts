// `turnloom check`: every row of a file or trace of the store, one in memory at a time.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { buildEnv, type EnvSource } from "../../envs/build-env.ts";
import { listRuns } from "../../store/runs.ts";
import { type Selection, tracesByEpisode } from "../../store/selection.ts";
import { DEFAULT_HOME, type Store } from "../../store/store.ts";
import { loadTrace } from "../../store/traces.ts";
import { withExistingStore } from "../../store/with-store.ts";
import { sum } from "../../trace/arithmetic.ts";
import { countInto } from "../../trace/counts.ts";
import { UsageError } from "../../trace/errors.ts";
import { whyUntrained } from "../samples.ts";
import { readExamples } from "../training-data/data-file.ts";
import { type Example, type TrainingRow, taskOf } from "../training-data/example.ts";
import { type Candidate, type Comparison, compareWithEnv } from "./compare-env.ts";
import type { Fault, FaultKind } from "./fault.ts";
import { type Inspector, inspect, rowsOf } from "./inspect.ts";
import { type AuditedModel, type ModelOptions, modelLoader } from "./models.ts";

export interface AuditOptions extends ModelOptions, Selection {
  /** Without one, the store is audited. */
  file?: string;
  home?: string | Store;
  env?: EnvSource;
  /** The environment's own options. */
  set?: Record<string, unknown>;
  /** How many rows to replay in the environment. 16 by default. */
  replay?: number;
  /** In tokens. By default a file's rows must fit the model's context. */
  maxLength?: number;
  /** Which example's rows to return in `shown`, from 1. */
  show?: number;
}

export interface ShownRow {
  place: string;
  rendered: boolean;
  tokens: number;
  parts: { text: string; trained: boolean }[];
}

export interface AuditReport {
  /** Rows of the file or traces of the store, and the sequences that they make. */
  examples: number;
  rows: number;
  tokens: number;
  trainedTokens: number;
  /** Against an environment: rows replayed, and turns at which their ids were compared. */
  compared?: { env: string; rows: number; turns: number };
  /** The first of each kind. `counts` has them all. */
  faults: Fault[];
  counts: Partial<Record<FaultKind, number>>;
  /** What is no fault but worth knowing, counted. */
  notes: Record<string, number>;
  shown?: ShownRow[];
}

const MOST_FAULTS_OF_A_KIND = 100;
const MOST_CANDIDATES = 500;

export function audit(options: AuditOptions = {}): Promise<AuditReport> {
  const { file, home = DEFAULT_HOME, run, tag, trace } = options;
  if (options.set && !options.env)
    throw new UsageError("--set and --data are for an environment. Name one with --env.");
  if (file !== undefined && (run ?? tag ?? trace) !== undefined) {
    throw new UsageError("--run, --tag and --trace choose from the store, so they take no file.");
  }
  const hasStore = typeof home === "object" || existsSync(join(home, "turnloom.db"));
  if (file !== undefined && !hasStore) return auditWith(undefined, options);
  return withExistingStore(home, (store) => auditWith(store, options));
}

function* storedExamples(store: Store, selection: Selection): Generator<Example> {
  for (const id of [...tracesByEpisode(store, selection)].flat()) {
    const trace = loadTrace(store, id);
    if (trace) yield { kind: "trace", place: `trace ${id}`, trace };
  }
}

async function auditWith(store: Store | undefined, options: AuditOptions): Promise<AuditReport> {
  const { file, run, tag, trace, show } = options;
  const selected = (run ?? tag ?? trace) !== undefined;
  const examples = (): AsyncIterable<Example> | Iterable<Example> =>
    file === undefined ? storedExamples(store!, options) : readExamples(file);
  const report: AuditReport = { examples: 0, rows: 0, tokens: 0, trainedTokens: 0, faults: [], counts: {}, notes: {} };
  const inspector: Inspector = {
    store,
    fromFile: file !== undefined,
    maxLength: options.maxLength,
    modelFor: modelLoader(options),
    note: (reason) => countInto(report.notes, reason),
  };

  let comparison: Comparison | undefined;
  let concerns = (_: Example): boolean => false;
  if (options.env) {
    const env = await buildEnv(options.env, options.set);
    try {
      // A store holds much else, so by default only the environment's own runs are held to it.
      const runs =
        file === undefined && !selected ? listRuns(store!).filter((each) => each.env === env.name) : undefined;
      concerns = (example) =>
        example.kind !== "trace" ||
        (!whyUntrained(example.trace.info) && (runs?.some(({ id }) => id === example.trace.info.run) ?? true));
      const { model, candidates } = await candidatesIn(examples(), concerns, inspector);
      if (!model) throw new UsageError(`There is no row to compare with "${env.name}".`);
      comparison = await compareWithEnv(env, model, candidates, options.replay ?? 16);
      for (const note of comparison.notes) inspector.note(note);
      report.compared = { env: env.name, rows: comparison.rows, turns: comparison.turns };
    } finally {
      await env.close?.();
    }
  }

  const replayed = [...(comparison?.faults ?? [])];
  for await (const example of examples()) {
    const { model, rows, faults } = await inspect(inspector, example, concerns(example) ? comparison?.contexts : []);
    for (const fault of replayed.filter(({ place }) => place === example.place)) {
      replayed.splice(replayed.indexOf(fault), 1);
      // The checks on the row itself know the cause of a difference better.
      const explained = faults.some(({ token, kind }) => kind === fault.kind || (token ?? Infinity) <= fault.token!);
      if (!explained) faults.push(fault);
    }
    tally(report, rows, faults);
    if (report.examples === show) report.shown = rows.map((row) => shownRow(model!, example.place, row));
  }
  if (selected && report.examples === 0) throw new UsageError("No trace matches. Check --run, --tag and --trace.");
  if (show !== undefined && !report.shown) throw new UsageError(`--show ${show}: there are only ${report.examples}.`);
  return report;
}

/** The first rows that share a model. */
async function candidatesIn(
  examples: AsyncIterable<Example> | Iterable<Example>,
  concerns: (example: Example) => boolean,
  inspector: Inspector,
): Promise<{ model?: AuditedModel; candidates: Candidate[] }> {
  const candidates: Candidate[] = [];
  let shared: AuditedModel | undefined;
  for await (const example of examples) {
    if (!concerns(example)) continue;
    const { model, rows } = await rowsOf({ ...inspector, note: () => {} }, example);
    const [row] = rows;
    if (!row?.mask.includes(1) || (shared ?? model)?.name !== model?.name) continue;
    shared = model;
    if (candidates.push({ place: example.place, row, task: taskOf(example) }) === MOST_CANDIDATES) break;
  }
  return { model: shared, candidates };
}

function tally(report: AuditReport, rows: readonly TrainingRow[], faults: readonly Fault[]): void {
  report.examples++;
  for (const { tokens, mask } of rows) {
    report.rows++;
    report.tokens += tokens.length;
    report.trainedTokens += sum(mask);
  }
  for (const fault of faults) {
    countInto(report.counts, fault.kind);
    if (report.counts[fault.kind]! <= MOST_FAULTS_OF_A_KIND) report.faults.push(fault);
  }
}

function shownRow({ renderer }: AuditedModel, place: string, { tokens, mask, rendered }: TrainingRow): ShownRow {
  const cuts = [...tokens.keys()].filter((at) => at === 0 || mask[at] !== mask[at - 1]);
  const parts = cuts.map((start, index) => ({
    text: renderer.tokenizer.decode(tokens.subarray(start, cuts[index + 1])),
    trained: mask[start] === 1,
  }));
  return { place, rendered, tokens: tokens.length, parts };
}
