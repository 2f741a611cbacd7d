import type { VNode } from "preact";
import type { Training, TrainingStep } from "../../store/trainings.ts";
import { counted, decimal, duration, formatOf, range, signed, whole } from "../lib/format.ts";
import { pathTo } from "../lib/router.ts";
import { Facts, Stat, Stats } from "../ui/figures.tsx";
import { Progress } from "../ui/progress.tsx";

export function TrainingTotals({ training, steps }: { training: Training; steps: TrainingStep[] }): VNode {
  const { status, test, metric, plannedSteps, chosen, adapter, seconds } = training;
  const format = formatOf(metric);
  const tokens = steps.reduce((sum, step) => sum + step.tokens, 0);
  return (
    <>
      <Stats>
        <Stat
          label={`Test ${metric ?? "score"}`}
          value={test ? `${format(test.before)} → ${format(test.after)}` : "–"}
          note={
            test ? counted(test.tasks, "held-out task") : status === "running" ? "Measured at the end" : "Not tested"
          }
        />
        <Stat
          label="Paired difference"
          value={test ? signed(test.difference, format) : "–"}
          note={range(test?.interval, (value) => signed(value, format))}
        />
        <Stat
          label="Steps"
          value={`${whole(steps.length)}${plannedSteps ? ` of ${whole(plannedSteps)}` : ""}`}
          note={counted(tokens, "token")}
        />
        <Stat
          label="Trained for"
          value={duration(seconds.training * 1000)}
          note={seconds.evaluation > 0 ? `Measured for ${duration(seconds.evaluation * 1000)}` : undefined}
        />
        <Stat
          label="Adapter"
          value={chosen ? <a href={pathTo(["adapters", adapter])}>{chosen.version}</a> : adapter}
          note={chosen && `The weights of step ${chosen.step}`}
        />
      </Stats>
      {test?.extras && (
        <Facts
          of={Object.fromEntries(
            Object.entries(test.extras).map(([name, { before, after }]) => [
              `test ${name}`,
              `${decimal(before)} → ${decimal(after)}`,
            ]),
          )}
        />
      )}
      {status === "running" && <Progress label="Training" value={plannedSteps && steps.length / plannedSteps} />}
    </>
  );
}
