import type { VNode } from "preact";
import type { TraceList, TraceRow } from "../../server/dashboard/queries/traces.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { counted, decimal, lastPart, versionName, whole } from "../lib/format.ts";
import { pathTo, useQuery } from "../lib/router.ts";
import { Badge } from "../ui/badge.tsx";
import { Command } from "../ui/command.tsx";
import { Page } from "../ui/page.tsx";
import { Pager } from "../ui/pager.tsx";
import { Empty, Loaded, Notice } from "../ui/states.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { When } from "../ui/when.tsx";
import { TraceFilters } from "./trace-filters.tsx";
import "./traces.css";

const COLUMNS: Column<TraceRow>[] = [
  { name: "Conversation", class: "main", cell: (row) => <Conversation row={row} /> },
  {
    name: "Weights",
    class: "minor",
    cell: ({ model, version }) => model && <Badge>{version ? versionName(version) : lastPart(model)}</Badge>,
  },
  { name: "Calls", class: "number minor", cell: ({ calls }) => whole(calls) },
  { name: "Tokens out", class: "number minor", cell: ({ tokens }) => whole(tokens) },
  { name: "Reward", class: "number minor", cell: ({ reward }) => decimal(reward) },
  { name: "Started", class: "number", cell: ({ startedAt }) => <When at={startedAt} /> },
];

export function TracesPage(): VNode {
  const query = useQuery();
  const list = useApi<TraceList>(apiPath(["traces"], query), { live: true });
  const total = list.data?.total ? `${counted(list.data.total, "conversation")}, newest first.` : "";
  return (
    <Page title="Traces" lead={`What the model saw and said. ${total}`}>
      <TraceFilters />
      <Loaded from={list}>
        {({ rows, next, total, unindexed }) => (
          <>
            {query.q && unindexed > 0 && (
              <Notice tone="warn">
                The newest {counted(unindexed, "message")} are still being indexed, so more may turn up.
              </Notice>
            )}
            {rows.length > 0 && <Table rows={rows} columns={COLUMNS} />}
            {total === 0 && <NoTraces />}
            {total > 0 && rows.length === 0 && (
              <Empty icon="search" title="No trace matches">
                <p>A search finds traces with all of its words in one message, or with that id.</p>
                <a class="button" href="/traces">
                  Clear the search and filters
                </a>
              </Empty>
            )}
            <Pager next={next} name="before" />
          </>
        )}
      </Loaded>
    </Page>
  );
}

export function NoTraces(): VNode {
  return (
    <Empty icon="traces" title="Nothing is recorded yet">
      <p>
        Every call through this server shows up here. <a href="/chat">Chat with the model</a>, or point an agent at it:
      </p>
      <Command>{`OPENAI_BASE_URL=${location.origin}/v1`}</Command>
    </Empty>
  );
}

function Conversation({ row }: { row: TraceRow }): VNode {
  const { id, prompt, reply, match, errors, agent, task, owner, tags = [] } = row;
  const labels = [agent === "main" ? undefined : agent, task, owner, ...tags].filter(Boolean);
  return (
    <>
      <div class="line">
        <a class="row-link clip" href={pathTo(["traces", id], { node: match?.node })}>
          {prompt || id}
        </a>
        {errors > 0 && <Badge tone="bad">{counted(errors, "error")}</Badge>}
        {labels.length > 0 && <span class="muted small clip minor aside">{labels.join(" · ")}</span>}
      </div>
      <div class="muted clip">
        {match ? (
          <>
            {match.before}
            <mark>{match.found}</mark>
            {match.after}
          </>
        ) : (
          reply || "No reply"
        )}
      </div>
    </>
  );
}
