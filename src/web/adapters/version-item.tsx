import type { VNode } from "preact";
import type { AdapterHistory } from "../../server/dashboard/adapter-routes.ts";
import { apiPath, request } from "../lib/api.ts";
import { counted, signalText } from "../lib/format.ts";
import { pathTo } from "../lib/router.ts";
import { Badge } from "../ui/badge.tsx";
import { GateChecks } from "../ui/gate-checks.tsx";
import { Action } from "../ui/inputs.tsx";
import { Fold } from "../ui/long-text.tsx";
import { When } from "../ui/when.tsx";

type Version = AdapterHistory["versions"][number];

interface ItemProps {
  adapter: AdapterHistory;
  version: Version;
  /** False for an adapter of another base model than the one being served. */
  canChat: boolean;
  change(action: "use" | "pin", version: number): Promise<void>;
}

export function VersionItem({ adapter, version, canChat, change }: ItemProps): VNode {
  const { number, parent, createdAt, origin, verdict, pruned } = version;
  const source = parent ? `version ${parent}` : ("training" in origin && origin.from) || "the base model";
  const isServing = number === adapter.serving;
  const reference = `${adapter.name}@${number}`;
  return (
    <li class={isServing ? "in-service" : undefined}>
      <span class="version-number">{number}</span>
      <div class="card padded version">
        <div class="version-origin">
          <div class="line">
            <Origin version={version} />
            {isServing && <Badge tone="good">In service</Badge>}
            {adapter.pinned && !isServing && number === adapter.head && <Badge tone="accent">Latest</Badge>}
            {verdict?.passed === false && <Badge tone="warn">Refused</Badge>}
            {pruned && <Badge>Pruned</Badge>}
          </div>
          <p class="muted small">
            <When at={createdAt} /> · trained from {source}
          </p>
        </div>
        {!pruned && (
          <div class="row">
            {canChat && (
              <a class="button" href={pathTo(["chat"], { model: reference })} aria-label={`Chat with ${reference}`}>
                Chat
              </a>
            )}
            {!isServing && (
              <Action label={`Use ${reference}`} run={() => change("use", number)}>
                Use
              </Action>
            )}
            {!(isServing && adapter.pinned) && (
              <Action icon="pin" label={`Pin ${reference}`} run={() => change("pin", number)}>
                Pin
              </Action>
            )}
            {["PEFT", "GGUF"].map((format) => (
              <Action
                key={format}
                icon="download"
                label={`Download ${reference} as ${format}`}
                run={() => download(version, format)}
              >
                {format}
              </Action>
            ))}
          </div>
        )}
        {verdict && (
          <Fold
            summary={
              verdict.passed
                ? `The gate passed it on ${counted(verdict.checks.length, "check")}`
                : `The gate refused it. ${verdict.reason ?? ""}`
            }
          >
            <GateChecks verdict={verdict} />
          </Fold>
        )}
      </div>
    </li>
  );
}

function Origin({ version: { origin, feedback } }: { version: Version }): VNode {
  if ("lesson" in origin)
    return (
      <strong class="clip">
        Lesson: <q>{origin.lesson}</q>
      </strong>
    );
  if ("training" in origin) {
    return (
      <a class="clip" href={pathTo(["runs", origin.training])}>
        Training {origin.training}
      </a>
    );
  }
  const [first, ...others] = feedback;
  if (!first) return <strong class="clip">Feedback that has since been deleted</strong>;
  return (
    <a class="clip" href={pathTo(["feedback", origin.update])}>
      Feedback: <q>{signalText(first)}</q>
      {others.length > 0 && ` and ${others.length} more`}
    </a>
  );
}

/** Fetched first, since a browser shows no reason when a plain link's download fails. */
async function download({ adapter, number }: Version, format: string): Promise<void> {
  const response = await request(apiPath(["adapters", adapter, "download", number], { format: format.toLowerCase() }));
  const link = document.createElement("a");
  link.download = response.headers.get("content-disposition")!.split('"')[1]!;
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  URL.revokeObjectURL(link.href);
}
