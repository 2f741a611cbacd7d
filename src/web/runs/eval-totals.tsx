import type { VNode } from "preact";
import type { Summary } from "../../envs/summary.ts";
import { counted, decimal, duration, formatOf, percent, range, whole } from "../lib/format.ts";
import { Facts, Stat, Stats } from "../ui/figures.tsx";
import { Fold } from "../ui/long-text.tsx";

export function EvalTotals({ summary }: { summary: Summary }): VNode {
  const { accuracy, reward, estimates, tasks, episodes, unfinished, usage, ms } = summary;
  const others = Object.entries(estimates)
    .filter(([name]) => name !== "reward" && name !== "accuracy")
    .map(([name, { mean, interval }]) => [
      name,
      [formatOf(name)(mean), range(interval, formatOf(name))].filter(Boolean).join(" · "),
    ]);
  return (
    <>
      <Stats>
        <Stat label="Accuracy" value={percent(accuracy)} note={range(estimates.accuracy?.interval, percent)} />
        <Stat label="Reward" value={decimal(reward)} note={range(estimates.reward?.interval, decimal)} />
        <Stat
          label="Episodes"
          value={whole(episodes)}
          note={`${counted(tasks, "task")}${unfinished > 0 ? `, ${whole(unfinished)} unfinished` : ""}`}
        />
        <Stat
          label="Tokens out"
          value={whole(usage.completionTokens)}
          note={`${whole(usage.promptTokens)} in${usage.cost ? `, $${decimal(usage.cost)}` : ""}`}
        />
        <Stat label="Model time" value={duration(ms.model)} note={`an episode; harness ${duration(ms.harness)}`} />
      </Stats>
      {others.length > 0 && (
        <Fold summary={counted(others.length, "further measure")}>
          <Facts of={Object.fromEntries(others)} />
        </Fold>
      )}
    </>
  );
}
