// Two runs, task by task.
import { type Comparison, compare, sameTask } from "../../../envs/compare.ts";
import { storedValues } from "../../../envs/summary.ts";
import { findRun, findTask, listTasks, type Run, type RunTask } from "../../../store/runs.ts";
import type { Store } from "../../../store/store.ts";
import { cellsOf, type GridCell, labelOf } from "./runs.ts";

const PAGE = 50;

export interface ComparisonQuery {
  baseline: string;
  candidate: string;
  metric: string;
  show: "changed" | "better" | "worse" | "all";
  offset: number;
}

export interface TaskSide {
  value: number;
  cells: GridCell[];
}

export interface TaskComparison extends Comparison {
  /** The names that `metric` can take. */
  metrics: string[];
  /** How many tasks `show` chose. */
  total: number;
  next: number | null;
  rows: { id: string; label: string; baseline: TaskSide; candidate: TaskSide }[];
}

const SIGNS = { changed: [1, -1], better: [1], worse: [-1], all: [1, 0, -1] };

export async function comparison(store: Store, query: ComparisonQuery): Promise<TaskComparison> {
  const { metric, show, offset } = query;
  const [baseline, candidate] = [findRun(store, query.baseline), findRun(store, query.candidate)];
  const totals = await compare(baseline.id, candidate.id, { home: store, metric });
  const metrics = new Set<string>();
  const rows: TaskComparison["rows"] = [];
  let total = 0;

  function valueIn(run: Run, task: RunTask): number | undefined {
    const values = storedValues(store, task, run);
    for (const name of values.keys()) metrics.add(name);
    return values.get(metric);
  }

  for (const first of listTasks(store, baseline.id)) {
    const second = findTask(store, candidate.id, first.id);
    if (!second || !sameTask(first, second)) continue;
    const [before, after] = [valueIn(baseline, first), valueIn(candidate, second)];
    if (before === undefined || after === undefined || !SIGNS[show].includes(Math.sign(after - before))) continue;
    if (total++ < offset || rows.length === PAGE) continue;
    rows.push({
      id: first.id,
      label: labelOf(first),
      baseline: { value: before, cells: cellsOf(store, first) },
      candidate: { value: after, cells: cellsOf(store, second) },
    });
  }
  return { ...totals, metrics: [...metrics], total, next: offset + PAGE < total ? offset + PAGE : null, rows };
}
