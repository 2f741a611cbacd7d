import type { VNode } from "preact";
import type { AdapterHistory } from "../../server/dashboard/adapter-routes.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { lastPart, versionName } from "../lib/format.ts";
import { pathTo, useQuery } from "../lib/router.ts";
import { changeAdapter, refreshServer, server } from "../lib/server.ts";
import { useShared } from "../lib/shared.ts";
import { Badge } from "../ui/badge.tsx";
import { Command } from "../ui/command.tsx";
import { Action } from "../ui/inputs.tsx";
import { Page } from "../ui/page.tsx";
import { Pager } from "../ui/pager.tsx";
import { Empty, Loaded } from "../ui/states.tsx";
import { VersionItem } from "./version-item.tsx";
import "./adapters.css";

export function AdaptersPage({ name }: { name: string }): VNode {
  const { state, error } = useShared(server);
  const resource = { data: state, error: state ? undefined : error, loading: false, reload: refreshServer };
  return (
    <Page
      title="Adapters"
      lead="Each update adds a version of an adapter's LoRA weights. The base model never changes."
    >
      <Loaded from={resource}>
        {({ adapters, models }) => {
          const shown = name || (adapters.find((adapter) => adapter.name === models[0]) ?? adapters[0])?.name;
          if (!shown) return <NoAdapters />;
          return (
            <>
              {adapters.length > 1 && (
                <nav class="segmented" aria-label="Adapters">
                  {adapters.map(({ name }) => (
                    <a key={name} href={pathTo(["adapters", name])} aria-current={name === shown || undefined}>
                      {name}
                    </a>
                  ))}
                </nav>
              )}
              <History name={shown} canChat={models.includes(shown)} />
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

function NoAdapters(): VNode {
  return (
    <Empty icon="adapters" title="No adapter yet">
      <p>
        The first feedback in <a href="/chat">the chat</a> makes one. So does a lesson:
      </p>
      <Command>turnloom teach "Your favourite colour is teal." --expect teal</Command>
    </Empty>
  );
}

function History({ name, canChat }: { name: string; canChat: boolean }): VNode {
  const history = useApi<AdapterHistory>(apiPath(["adapters", name], useQuery()), { live: true });
  const change = (action: Parameters<typeof changeAdapter>[1], version?: number): Promise<void> =>
    changeAdapter(name, action, version).then(history.reload);
  return (
    <Loaded from={history}>
      {(adapter) => (
        <>
          <div class="card padded row spread">
            <div role="status">
              <div class="label">In service</div>
              <div class="row">
                <h2 class="stat-value">{versionName({ adapter: adapter.name, number: adapter.serving })}</h2>
                {adapter.pinned && <Badge tone="warn">Pinned: updates go on behind it, unserved</Badge>}
              </div>
              <p class="muted small">
                On {lastPart(adapter.baseModel)}. A request gets it with <code>"model": "{adapter.name}"</code>.
              </p>
            </div>
            <div class="row">
              {adapter.pinned && (
                <Action icon="pin" run={() => change("unpin")}>
                  Unpin
                </Action>
              )}
              {adapter.serving > 0 && (
                <Action icon="undo" run={() => change("rollback")}>
                  Roll back
                </Action>
              )}
            </div>
          </div>
          <ol class="versions">
            {adapter.versions.map((version) => (
              <VersionItem key={version.number} {...{ adapter, version, change, canChat }} />
            ))}
            {adapter.next === null && (
              <li class={adapter.serving === 0 ? "in-service" : undefined}>
                <span class="version-number">0</span>
                <div class="card padded row spread">
                  <div class="row">
                    <strong>The base model</strong>
                    {adapter.serving === 0 && <Badge tone="good">In service</Badge>}
                  </div>
                  {adapter.serving > 0 && (
                    <Action label="Use the base model" run={() => change("use", 0)}>
                      Use
                    </Action>
                  )}
                </div>
              </li>
            )}
          </ol>
          <Pager next={adapter.next} />
          <p class="muted small">
            For a merged model:{" "}
            <Command>{`turnloom adapters export ${adapter.name} --format merged --out DIR`}</Command>
          </p>
        </>
      )}
    </Loaded>
  );
}
