import type { VNode } from "preact";
import type { EvalRow, LessonRow, RunList } from "../../server/dashboard/queries/runs.ts";
import type { Training } from "../../store/trainings.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { counted, decimal, duration, formatOf, percent, whole } from "../lib/format.ts";
import { pathTo, useQuery } from "../lib/router.ts";
import { server } from "../lib/server.ts";
import { useShared } from "../lib/shared.ts";
import { Badge, Status } from "../ui/badge.tsx";
import { Command } from "../ui/command.tsx";
import { LessonProgress } from "../ui/lesson-progress.tsx";
import { Page, Section } from "../ui/page.tsx";
import { Pager } from "../ui/pager.tsx";
import { Empty, Loaded } from "../ui/states.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { When } from "../ui/when.tsx";
import { evalTitle, statusOf, trainingTitle } from "./describe.ts";
import "./runs.css";

const STARTED: Column<{ startedAt: number }> = {
  name: "Started",
  class: "number minor",
  cell: ({ startedAt }) => <When at={startedAt} />,
};

function named(title: string, id: string): VNode {
  return (
    <>
      <a class="row-link clip" href={pathTo(["runs", id])}>
        {title}
      </a>
      <div class="muted small mono clip">{id}</div>
    </>
  );
}

const TRAININGS: Column<Training>[] = [
  { name: "Training", class: "main", cell: (training) => named(trainingTitle(training), training.id) },
  { name: "Status", class: "minor", cell: (training) => <Status status={statusOf(training)} /> },
  { name: "Adapter", class: "minor", cell: ({ chosen, adapter }) => <Badge>{chosen?.version ?? adapter}</Badge> },
  {
    name: "Held out",
    class: "number",
    cell: ({ test, metric }) => (test ? `${formatOf(metric)(test.before)} → ${formatOf(metric)(test.after)}` : "–"),
  },
  { name: "Trained for", class: "number minor", cell: ({ seconds }) => duration(seconds.training * 1000) },
  STARTED,
];

const EVALS: Column<EvalRow>[] = [
  { name: "Eval", class: "main", cell: (run) => named(evalTitle(run), run.id) },
  {
    name: "Episodes",
    class: "number minor",
    cell: ({ episodes, unfinished, errors }) => (
      <>
        {errors > 0 && <Badge tone="bad">{counted(errors, "error")}</Badge>} {whole(episodes)}
        {unfinished > 0 && ` of ${whole(episodes + unfinished)}`}
      </>
    ),
  },
  { name: "Accuracy", class: "number", cell: ({ accuracy }) => percent(accuracy) },
  { name: "Reward", class: "number minor", cell: ({ reward }) => decimal(reward) },
  STARTED,
];

const LESSONS: Column<LessonRow>[] = [
  {
    name: "Lesson",
    class: "main",
    // The harness's report is a page of the server's own.
    cell: ({ id, title, taught }) => (
      <a
        class="row-link clip"
        href={taught ? pathTo(["lessons", id]) : "/v1/eval"}
        target={taught ? undefined : "_blank"}
      >
        {title}
      </a>
    ),
  },
  {
    name: "Adapter",
    class: "minor",
    cell: ({ taught }) => <Badge>{taught ? `${taught.adapter}@${taught.version}` : "Harness"}</Badge>,
  },
  {
    name: "Held out",
    class: "number",
    cell: ({ taught }) =>
      typeof taught?.after === "number" ? `${percent(taught.before)} → ${percent(taught.after)}` : "–",
  },
  { name: "Took", class: "number minor", cell: ({ startedAt, endedAt }) => duration(endedAt && endedAt - startedAt) },
  STARTED,
];

export function RunsPage(): VNode {
  const list = useApi<RunList>(apiPath(["runs"], useQuery()), { live: true });
  const lesson = useShared(server).state?.lesson;
  const compare = (list.data?.choices.length ?? 0) > 1 && (
    <a class="button" href="/compare">
      Compare two runs
    </a>
  );
  return (
    <Page
      title="Runs"
      lead="Trainings, lessons and evals, each measured on tasks that were held out."
      actions={compare}
    >
      {lesson?.status === "running" && (
        <Section title={`Teaching “${lesson.sentence}”`}>
          <div class="card padded">
            <LessonProgress lesson={lesson} />
          </div>
        </Section>
      )}
      <Loaded from={list}>
        {({ trainings, lessons, evals, nextEval }) => (
          <>
            {trainings.length + lessons.length + evals.length === 0 && (
              <Empty icon="runs" title="No runs yet">
                <p>Score a model, or train one. Runs in this home folder show up here as they go.</p>
                <Command>turnloom eval sql --limit 20</Command>
                <Command>turnloom train sql --method sft</Command>
              </Empty>
            )}
            {trainings.length > 0 && (
              <Section title="Trainings">
                <Table rows={trainings} columns={TRAININGS} />
              </Section>
            )}
            {lessons.length > 0 && (
              <Section title="Lessons">
                <Table rows={lessons} columns={LESSONS} />
              </Section>
            )}
            {evals.length > 0 && (
              <Section title="Evals">
                <Table rows={evals} columns={EVALS} />
                <Pager next={nextEval} />
              </Section>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
