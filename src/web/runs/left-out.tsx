import type { VNode } from "preact";
import type { RunDetail } from "../../server/dashboard/queries/runs.ts";
import { inWords, whole } from "../lib/format.ts";
import { Section } from "../ui/page.tsx";
import { type Column, Table } from "../ui/table.tsx";

export interface Reason {
  id: string;
  what: string;
  why: string;
  count: number;
}

/** The reasons whose names do not explain them. */
const MEANINGS: Record<string, string> = {
  flat_group: "every rollout of the task got the same reward",
  tied: "the replies to a prompt got the same reward",
  equal_sides: "every reply to a prompt was the same",
  one_reply: "a prompt was answered only once",
};

const COLUMNS: Column<Reason>[] = [
  { name: "What", cell: ({ what }) => what },
  { name: "Why", class: "main", cell: ({ why }) => <div class="text">{why}</div> },
  { name: "Count", class: "number", cell: ({ count }) => whole(count) },
];

/** Adds up counts by reason. */
export function reasonsIn(what: string, ...counts: (Record<string, number> | undefined)[]): Reason[] {
  const totals = new Map<string, number>();
  for (const [why, count] of counts.flatMap((byReason) => Object.entries(byReason ?? {}))) {
    totals.set(why, (totals.get(why) ?? 0) + count);
  }
  return [...totals]
    .filter(([, count]) => count > 0)
    .map(([why, count]) => ({ id: what + why, what, why: MEANINGS[why] ?? inWords(why), count }));
}

export function Reasons({ reasons }: { reasons: Reason[] }): VNode {
  return (
    <Section title="Skipped, and why" note={reasons.length === 0 && "Nothing was skipped, cut short or failed."}>
      {reasons.length > 0 && <Table rows={reasons} columns={COLUMNS} />}
    </Section>
  );
}

export function LeftOut({ detail: { summary, training, steps } }: { detail: RunDetail }): VNode {
  const failures = summary?.failures ?? [];
  const unlisted = (summary?.errors ?? 0) - failures.reduce((sum, { count }) => sum + count, 0);
  const reasons = [
    ...reasonsIn("Left out at the start", training?.skipped ?? summary?.skipped),
    ...reasonsIn("Skipped in a step", ...steps.map(({ skipped }) => skipped)),
    ...reasonsIn("Cut short, and scored", summary?.stopped),
    ...failures.map(({ blame, message, count }) => ({
      id: blame + message,
      what: `Failed: ${blame}`,
      why: message,
      count,
    })),
    ...reasonsIn("Failed", { other_errors: unlisted, but_tried_again: summary?.retried ?? 0 }),
  ];
  return <Reasons reasons={reasons} />;
}
