// Two runs, task by task.
import { type Comparison, compare } from "../../../envs/compare.ts";
import { taskValues } from "../../../envs/summary.ts";
import { contentHash } from "../../../envs/tasks.ts";
import { attemptsAt, findRun, findTask, lastAttempts, listTasks, type Run, type RunTask } from "../../../store/runs.ts";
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

  function valueIn({ rollouts }: Run, task: RunTask): number | undefined {
    const scored = lastAttempts(attemptsAt(store, task)).flatMap(({ scores }) => scores ?? []);
    const values = taskValues(scored, rollouts);
    for (const name of values.keys()) metrics.add(name);
    return values.get(metric);
  }

  for (const first of listTasks(store, baseline.id)) {
    const second = findTask(store, candidate.id, first.id);
    if (!second || contentHash(JSON.parse(first.data)) !== contentHash(JSON.parse(second.data))) continue;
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
