import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { TraceDetail } from "../../server/dashboard/queries/traces.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { counted, decimal, gistOf, inWords, whole } from "../lib/format.ts";
import { pathTo, useQuery } from "../lib/router.ts";
import { Badge } from "../ui/badge.tsx";
import { Stat, Stats } from "../ui/figures.tsx";
import { Icon } from "../ui/icon.tsx";
import { Page, Section } from "../ui/page.tsx";
import { Loaded } from "../ui/states.tsx";
import { When } from "../ui/when.tsx";
import { BranchTree } from "./branch-tree.tsx";
import { branchesOf, nodesDownTo } from "./branches.ts";
import { CallDetails } from "./call-details.tsx";
import { MessageCard } from "./message-card.tsx";
import { Timeline } from "./timeline.tsx";

const BACK = { label: "Traces", href: "/traces" };

export function TracePage({ id }: { id: string }): VNode {
  const resource = useApi<TraceDetail>(apiPath(["traces", id]), { live: true });
  if (resource.data) return <TraceView trace={resource.data} />;
  return (
    <Page title="Trace" back={BACK}>
      <Loaded from={resource}>{() => null}</Loaded>
    </Page>
  );
}

function TraceView({ trace }: { trace: TraceDetail }): VNode {
  const { info, nodes, leaves, calls, feedback } = trace;
  const { roots, owners } = useMemo(() => branchesOf(trace), [trace]);
  const chosen = Number(useQuery().node);
  const leaf = owners.get(chosen)?.leaf ?? leaves.at(-1);
  const callOf = new Map(calls.map((call) => [call.node, call]));
  const failed = calls.filter(({ error }) => error);
  const opening = nodes.find(({ message }) => message.role === "user");
  const tokens = (
    <a class="button" href={pathTo(["tokens", info.id], { node: leaf })}>
      <Icon name="tokens" />
      See the tokens
    </a>
  );
  return (
    <Page
      title={opening ? gistOf(opening.message) : "Trace"}
      back={BACK}
      lead={<Labels info={info} />}
      actions={tokens}
    >
      <Totals trace={trace} />
      {calls.length > 0 && <Timeline trace={trace} />}
      {failed.length > 0 && (
        <Section title="Failed calls">
          {failed.map((call, index) => (
            <div key={index} class="card message failed">
              <p class="bad-text text">{call.error!.message}</p>
              <CallDetails call={call} />
            </div>
          ))}
        </Section>
      )}
      <div class={leaves.length > 1 ? "with-tree" : undefined}>
        {leaves.length > 1 && (
          <nav aria-label="Branches">
            <BranchTree branches={roots} nodes={nodes} shown={leaf} />
          </nav>
        )}
        <div class="messages">
          {nodesDownTo(trace, leaf).map((index) => {
            const call = callOf.get(index);
            const own = feedback.filter((item) => item.call === call?.id);
            return (
              <MessageCard key={index} node={nodes[index]!} call={call} feedback={own} isChosen={index === chosen} />
            );
          })}
        </div>
      </div>
    </Page>
  );
}

function Labels({ info }: Pick<TraceDetail, "info">): VNode {
  const { id, startedAt, run, task, agent, owner, tags = [], stopReason, imported } = info;
  return (
    <div class="row small">
      <code>{id}</code>
      <When at={startedAt} />
      {run && <a href={imported ? pathTo(["traces"], { run }) : pathTo(["runs", run])}>Run {run}</a>}
      {task && <a href={pathTo(["traces"], { run, task })}>Task {task}</a>}
      {agent && <Badge>Agent {agent}</Badge>}
      {owner && <a href={pathTo(["traces"], { user: owner })}>User {owner}</a>}
      {tags.map((tag) => (
        <a key={tag} href={pathTo(["traces"], { tag })}>
          #{tag}
        </a>
      ))}
      {imported && <Badge>Imported</Badge>}
      {stopReason && <Badge tone="warn">Stopped: {inWords(stopReason)}</Badge>}
    </div>
  );
}

function Totals({ trace: { info, summary, reward } }: { trace: TraceDetail }): VNode {
  const { calls, errors, branches, usage } = summary;
  const parts = Object.entries(info.rewards ?? {}).filter(([, { call }]) => call === undefined);
  return (
    <Stats>
      <Stat label="Calls" value={whole(calls)} note={errors > 0 ? counted(errors, "error") : undefined} />
      <Stat label="Branches" value={whole(branches)} />
      <Stat
        label="Tokens in"
        value={whole(usage.promptTokens)}
        note={usage.cachedTokens > 0 ? `${whole(usage.cachedTokens)} cached` : undefined}
      />
      <Stat
        label="Tokens out"
        value={whole(usage.completionTokens)}
        note={usage.reasoningTokens > 0 ? `${whole(usage.reasoningTokens)} of reasoning` : undefined}
      />
      <Stat
        label="Reward"
        value={decimal(reward)}
        note={parts.map(([name, { score }]) => `${name} ${decimal(score)}`).join(", ")}
      />
    </Stats>
  );
}
