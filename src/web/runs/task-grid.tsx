import type { VNode } from "preact";
import type { Grid } from "../../server/dashboard/queries/runs.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { counted } from "../lib/format.ts";
import { setQuery, useQuery } from "../lib/router.ts";
import { Select } from "../ui/inputs.tsx";
import { Section } from "../ui/page.tsx";
import { Pager } from "../ui/pager.tsx";
import { Loaded } from "../ui/states.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { RolloutCells } from "./rollout-cells.tsx";

function columnsFor(rollouts: number): Column<Grid["rows"][number]>[] {
  return [
    {
      name: "Task",
      class: "main",
      cell: ({ id, label, cells }) => (
        <>
          <div class="clip" title={label}>
            {label}
          </div>
          <div class="muted small mono clip">
            {rollouts === 1 && cells[0]?.answer ? `Answer: ${cells[0].answer}` : id}
          </div>
        </>
      ),
    },
    {
      name: rollouts === 1 ? "Reward" : "Reward of each rollout",
      cell: ({ cells }) => <RolloutCells cells={cells} rollouts={rollouts} />,
    },
  ];
}

/** `steps` are those of a training at which tasks were played. It shows the latest unless another is chosen. */
export function TaskGrid({ run, steps }: { run: string; steps: number[] }): VNode {
  const { offset, step = steps.at(-1)?.toString() } = useQuery();
  const grid = useApi<Grid>(apiPath(["runs", run, "grid"], { offset, step }), { live: true });
  const picker = step && (
    <Select
      label="Step"
      value={step}
      options={steps.map((at) => [String(at), String(at)])}
      onChange={(step) => setQuery({ step, offset: undefined })}
    />
  );
  return (
    <Section
      title="Tasks by rollouts"
      note={grid.data && `${counted(grid.data.total, "task")}. Green is right; each cell opens its trace.`}
      actions={picker}
    >
      <Loaded from={grid}>
        {({ rows, rollouts, next }) => (
          <>
            {rows.length > 0 && <Table rows={rows} columns={columnsFor(rollouts)} />}
            <Pager next={next} />
          </>
        )}
      </Loaded>
    </Section>
  );
}
