import type { VNode } from "preact";
import type { UpdateDetail } from "../../server/dashboard/queries/updates.ts";
import type { StepMetrics, UpdateRecord } from "../../store/feedback.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { decimal, duration, percent, signalText, whole } from "../lib/format.ts";
import { pathTo } from "../lib/router.ts";
import { Status } from "../ui/badge.tsx";
import { Facts, Stat, Stats } from "../ui/figures.tsx";
import { GateChecks } from "../ui/gate-checks.tsx";
import { Fold } from "../ui/long-text.tsx";
import { Page, Section } from "../ui/page.tsx";
import { Loaded, Notice } from "../ui/states.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { When } from "../ui/when.tsx";
import { SampleView } from "./sample-view.tsx";

const STEP_COLUMNS: Column<StepMetrics & { id: string }>[] = [
  { name: "Step", cell: ({ id }) => id },
  { name: "Loss", class: "number", cell: ({ loss }) => decimal(loss) },
  { name: "Distillation", class: "number minor", cell: ({ distillLoss }) => decimal(distillLoss) },
  { name: "KL to base", class: "number", cell: ({ klToBase }) => decimal(klToBase) },
  { name: "Gradient norm", class: "number", cell: ({ gradNorm }) => decimal(gradNorm) },
  { name: "Mean ratio", class: "number minor", cell: ({ meanRatio }) => decimal(meanRatio) },
  { name: "Clipped", class: "number minor", cell: ({ clipped }) => percent(clipped) },
];

export function UpdatePage({ id }: { id: string }): VNode {
  const resource = useApi<UpdateDetail>(apiPath(["updates", id]), { live: true });
  const { update, items = [] } = resource.data ?? {};
  const first = items[0]?.feedback;
  const outcome = update ?? first;
  const lead = outcome && (
    <div class="row small">
      <Status status={outcome.status} />
      {update?.version && (
        <a href={pathTo(["adapters", update.adapter])}>
          {update.adapter}@{update.version}
        </a>
      )}
      <When at={update?.startedAt ?? first!.createdAt} />
      <code>{outcome.id}</code>
    </div>
  );
  return (
    <Page
      title={first && items.length === 1 ? signalText(first) : "Update"}
      back={{ label: "Feedback", href: "/feedback" }}
      lead={lead}
    >
      <Loaded from={resource}>
        {() => (
          <>
            {outcome && "reason" in outcome && (
              <Notice tone={outcome.status === "failed" ? "bad" : "warn"}>{outcome.reason}</Notice>
            )}
            {update?.note && <Notice tone="warn">{update.note}</Notice>}
            {update && <Totals update={update} />}
            {items.map((item, index) => (
              <SampleView
                key={item.feedback.id}
                item={item}
                title={items.length > 1 ? `Sample ${index + 1} of ${items.length}` : "Sample"}
              />
            ))}
            {update && <Training update={update} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}

/** A record from an older release may lack any of these. */
function Totals({ update: { steps = [], tokens, timings } }: { update: Partial<UpdateRecord> }): VNode {
  const { total, queued, ...phases } = timings ?? {};
  const times = Object.entries<number>(phases).map(([phase, ms]) => `${phase} ${duration(ms)}`);
  return (
    <Stats>
      <Stat label="Took" value={duration(total)} note={times.join(", ")} />
      <Stat label="Waited" value={duration(queued)} />
      <Stat label="Reply tokens" value={whole(tokens)} />
      <Stat label="Steps" value={whole(steps.length)} />
      <Stat
        label="Loss"
        value={
          steps.length > 1 ? `${decimal(steps[0]!.loss)} → ${decimal(steps.at(-1)!.loss)}` : decimal(steps[0]?.loss)
        }
      />
    </Stats>
  );
}

function Training({ update: { steps = [], verdict, training } }: { update: Partial<UpdateRecord> }): VNode {
  // It is measured only where it is part of the loss.
  const columns = STEP_COLUMNS.filter(({ name }) => name !== "KL to base" || training?.kl_reg_weight !== 0);
  return (
    <>
      {verdict && (
        <Section title="Gate" note="New weights are checked before they may serve.">
          <div class="card padded">
            <GateChecks verdict={verdict} />
          </div>
        </Section>
      )}
      <Section title="Training">
        {steps.length > 0 && (
          <Table rows={steps.map((step, index) => ({ ...step, id: String(index + 1) }))} columns={columns} />
        )}
        {training && (
          <Fold summary="Settings">
            <Facts of={training} />
          </Fold>
        )}
      </Section>
    </>
  );
}
