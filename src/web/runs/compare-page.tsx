import type { VNode } from "preact";
import type { TaskComparison, TaskSide } from "../../server/dashboard/queries/comparison.ts";
import type { RunList } from "../../server/dashboard/queries/runs.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { counted, formatOf, range, signed, whole } from "../lib/format.ts";
import { type Query, setQuery, useQuery } from "../lib/router.ts";
import { Status } from "../ui/badge.tsx";
import { Stat, Stats } from "../ui/figures.tsx";
import { Segmented, Select } from "../ui/inputs.tsx";
import { Fold } from "../ui/long-text.tsx";
import { Page, Section } from "../ui/page.tsx";
import { Pager } from "../ui/pager.tsx";
import { Empty, Loaded } from "../ui/states.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { evalTitle } from "./describe.ts";
import { Reasons, reasonsIn } from "./left-out.tsx";
import { RolloutCells } from "./rollout-cells.tsx";

const SHOWN = [
  ["changed", "Changed"],
  ["better", "Better"],
  ["worse", "Worse"],
  ["all", "All"],
] as const;

function choose(changes: Query): void {
  setQuery({ ...changes, offset: undefined });
}

export function ComparePage(): VNode {
  const { baseline = "", candidate = "" } = useQuery();
  const list = useApi<RunList>(apiPath(["runs"]));
  const choices = list.data?.choices.map((run): [string, string] => [run.id, `${evalTitle(run)} · ${run.id}`]) ?? [];
  const options = [["", "Choose a run"] as const, ...choices];
  return (
    <Page
      title="Compare two runs"
      back={{ label: "Runs", href: "/runs" }}
      lead="Task by task, with a 95% interval on the difference."
    >
      <div class="row">
        <Select label="Baseline" value={baseline} options={options} onChange={(baseline) => choose({ baseline })} />
        <Select label="Candidate" value={candidate} options={options} onChange={(candidate) => choose({ candidate })} />
      </div>
      {baseline && candidate ? (
        <Result />
      ) : (
        <Loaded from={list}>
          {() => (
            <Empty icon="runs" title="Choose two runs">
              <p>They are paired by task, so both should have played the same ones.</p>
            </Empty>
          )}
        </Loaded>
      )}
    </Page>
  );
}

function Result(): VNode {
  const query = useQuery();
  const comparison = useApi<TaskComparison>(apiPath(["comparison"], query));
  return (
    <Loaded from={comparison}>
      {({ metric, metrics, verdict, baseline, candidate, difference, interval, wins, losses, tasks, ...rest }) => {
        const format = formatOf(metric);
        const controls = (
          <>
            <Select
              label="Measure"
              value={metric}
              options={metrics.map((name) => [name, name])}
              onChange={(metric) => choose({ metric })}
            />
            <Segmented
              label="Tasks to show"
              value={query.show ?? "changed"}
              options={SHOWN}
              onChange={(show) => choose({ show })}
            />
          </>
        );
        return (
          <>
            <Stats>
              <Stat
                label="Verdict on the candidate"
                value={<Status status={verdict} />}
                note={`On ${counted(tasks, "paired task")}`}
              />
              <Stat label={`Mean ${metric}`} value={`${format(baseline)} → ${format(candidate)}`} />
              <Stat
                label="Difference"
                value={signed(difference, format)}
                note={range(interval, (value) => signed(value, format))}
              />
              <Stat label="Better on" value={whole(wins)} />
              <Stat label="Worse on" value={whole(losses)} />
            </Stats>
            {rest.changes.length > 0 && (
              <Fold summary={`The runs differ in ${counted(rest.changes.length, "setting")}`}>
                {rest.changes.map((change) => (
                  <p key={change} class="text">
                    {change}
                  </p>
                ))}
              </Fold>
            )}
            <Section title={counted(rest.total, "task")} actions={controls}>
              {rest.rows.length > 0 && <Table rows={rest.rows} columns={columnsFor(format)} />}
              <Pager next={rest.next} />
            </Section>
            <Reasons reasons={reasonsIn("Not paired", rest.unpaired)} />
          </>
        );
      }}
    </Loaded>
  );
}

function sideView({ cells }: TaskSide): VNode {
  return (
    <div class="answer">
      <RolloutCells cells={cells} />
      {cells.length === 1 && <span class="small mono minor">{cells[0]!.answer}</span>}
    </div>
  );
}

function columnsFor(format: (value: number) => string): Column<TaskComparison["rows"][number]>[] {
  return [
    { name: "Task", class: "third", cell: ({ label }) => label },
    { name: "Baseline", class: "third", cell: ({ baseline }) => sideView(baseline) },
    { name: "Candidate", class: "third", cell: ({ candidate }) => sideView(candidate) },
    {
      name: "Change",
      class: "number minor",
      cell: ({ baseline, candidate }) => signed(candidate.value - baseline.value, format),
    },
  ];
}
