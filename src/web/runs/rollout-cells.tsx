import type { VNode } from "preact";
import type { GridCell } from "../../server/dashboard/queries/runs.ts";
import { decimal } from "../lib/format.ts";
import { pathTo } from "../lib/router.ts";

/** Right or wrong where the environment says which, and otherwise the reward, taken to run from 0 to 1. */
function cellView({ rollout, reward, accuracy, error, answer, trace }: GridCell): VNode {
  const quality = Math.max(0, Math.min(1, accuracy ?? reward ?? 0));
  const outcome = error
    ? `failed: ${error.message}`
    : reward === undefined
      ? "not scored yet"
      : `reward ${decimal(reward)}`;
  return (
    <a
      key={rollout}
      class={error ? "cell failed" : "cell"}
      style={{ "--strength": quality }}
      href={trace && pathTo(["traces", trace])}
      title={`Rollout ${rollout + 1}, ${outcome}\n${answer}`}
    >
      {error ? "error" : reward === undefined ? "…" : decimal(Math.round(reward * 100) / 100)}
    </a>
  );
}

/** With `rollouts`, those that have not been played leave a gap. */
export function RolloutCells({ cells, rollouts = 0 }: { cells: GridCell[]; rollouts?: number }): VNode {
  const gaps = Array.from({ length: rollouts - cells.length }, (_, index) => (
    <i key={`gap ${index}`} class="cell waiting" />
  ));
  return (
    <div class="cells" style={{ "--count": Math.min(8, cells.length + gaps.length) }}>
      {cells.map(cellView)}
      {gaps}
    </div>
  );
}
