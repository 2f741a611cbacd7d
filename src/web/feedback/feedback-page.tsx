import type { VNode } from "preact";
import type { UpdateList } from "../../server/dashboard/queries/updates.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { decimal, duration, signalText } from "../lib/format.ts";
import { pathTo, useQuery } from "../lib/router.ts";
import { Badge, Status } from "../ui/badge.tsx";
import { Page } from "../ui/page.tsx";
import { Pager } from "../ui/pager.tsx";
import { Empty, Loaded } from "../ui/states.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { When } from "../ui/when.tsx";

type Row = UpdateList["rows"][number];

const COLUMNS: Column<Row>[] = [
  { name: "Feedback", class: "main", cell: (row) => <Said row={row} /> },
  { name: "Status", cell: ({ update, feedback }) => <Status status={update?.status ?? feedback[0]!.status} /> },
  {
    name: "Version",
    class: "minor",
    cell: ({ update }) =>
      update?.version && (
        <Badge>
          {update.adapter}@{update.version}
        </Badge>
      ),
  },
  { name: "Last loss", class: "number minor", cell: ({ update }) => decimal(update?.steps?.at(-1)?.loss) },
  { name: "Took", class: "number minor", cell: ({ update }) => duration(update?.timings?.total) },
  { name: "Given", class: "number minor", cell: ({ feedback }) => <When at={feedback[0]!.createdAt} /> },
];

export function FeedbackPage(): VNode {
  const list = useApi<UpdateList>(apiPath(["updates"], useQuery()), { live: true });
  return (
    <Page title="Feedback" lead="What people said of replies, and the update that each remark became.">
      <Loaded from={list}>
        {({ rows, next }) => (
          <>
            {rows.length > 0 ? (
              <Table rows={rows} columns={COLUMNS} />
            ) : (
              <Empty icon="feedback" title="No feedback yet">
                <p>
                  Say what you think of a reply in the chat, or post it to <code>/v1/feedback</code>.
                </p>
                <a class="button primary" href="/chat">
                  Go to the chat
                </a>
              </Empty>
            )}
            <Pager next={next} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Said({ row: { id, feedback } }: { row: Row }): VNode {
  const first = feedback[0]!;
  return (
    <>
      <div class="line">
        <a class="row-link clip" href={pathTo(["feedback", id])}>
          {signalText(first)}
        </a>
        {feedback.length > 1 && <Badge>and {feedback.length - 1} more</Badge>}
      </div>
      {"reason" in first && <div class="muted clip">{first.reason}</div>}
    </>
  );
}
