import type { VNode } from "preact";
import type { RunDetail } from "../../server/dashboard/queries/runs.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { lastPart } from "../lib/format.ts";
import { pathTo, useQuery } from "../lib/router.ts";
import { Status } from "../ui/badge.tsx";
import { Facts } from "../ui/figures.tsx";
import { Fold } from "../ui/long-text.tsx";
import { Page } from "../ui/page.tsx";
import { Loaded, Notice } from "../ui/states.tsx";
import { When } from "../ui/when.tsx";
import { evalTitle, statusOf, trainingTitle } from "./describe.ts";
import { EvalTotals } from "./eval-totals.tsx";
import { LeftOut } from "./left-out.tsx";
import { Pairs } from "./pairs.tsx";
import { TaskGrid } from "./task-grid.tsx";
import { TrainingCurves } from "./training-curves.tsx";
import { TrainingTotals } from "./training-totals.tsx";

export function RunPage({ id }: { id: string }): VNode {
  const resource = useApi<RunDetail>(apiPath(["runs", id]), { live: true });
  const { run, training } = resource.data ?? {};
  const showsPairs = useQuery().tab === "pairs";
  const lead = (training ?? run) && (
    <div class="row small">
      {training && <Status status={statusOf(training)} />}
      {training && <span>From {training.from ?? lastPart(training.baseModel)}</span>}
      <When at={(training ?? run)!.startedAt} />
      <code>{id}</code>
    </div>
  );
  const comparison = training
    ? training.test?.runs && { baseline: training.test.runs.before, candidate: training.test.runs.after }
    : run && { candidate: id };
  const actions = (
    <>
      {run && (
        <a class="button" href={pathTo(["traces"], { run: id })}>
          Traces
        </a>
      )}
      {comparison && (
        <a class="button" href={pathTo(["compare"], comparison)}>
          {training ? "Compare before and after" : "Compare"}
        </a>
      )}
    </>
  );
  return (
    <Page
      title={training ? trainingTitle(training) : run ? evalTitle(run) : "Run"}
      back={{ label: "Runs", href: "/runs" }}
      lead={lead}
      actions={actions}
    >
      {run && (
        <nav class="segmented" aria-label="Parts of the run">
          <a href={pathTo(["runs", id])} aria-current={!showsPairs || undefined}>
            Results
          </a>
          <a href={pathTo(["runs", id], { tab: "pairs" })} aria-current={showsPairs || undefined}>
            Preference pairs
          </a>
        </nav>
      )}
      <Loaded from={resource}>{(detail) => (showsPairs ? <Pairs run={id} /> : <Results detail={detail} />)}</Loaded>
    </Page>
  );
}

function Results({ detail }: { detail: RunDetail }): VNode {
  const { run, summary, training, steps } = detail;
  return (
    <>
      {training?.error && <Notice tone="bad">{training.error}</Notice>}
      {training?.notes?.map((note) => (
        <Notice key={note} tone="warn">
          {note}
        </Notice>
      ))}
      {training ? <TrainingTotals training={training} steps={steps} /> : <EvalTotals summary={summary!} />}
      {training && <TrainingCurves training={training} steps={steps} />}
      <LeftOut detail={detail} />
      {run && <TaskGrid run={run.id} steps={steps.filter(({ tasks }) => tasks?.length).map(({ step }) => step)} />}
      <Fold summary="Settings">
        <Facts of={(training ?? run)!.config} />
      </Fold>
    </>
  );
}
