import type { VNode } from "preact";
import type { Call } from "../../trace/trace.ts";
import { duration, inWords, lastPart, versionName, whole } from "../lib/format.ts";
import { Facts } from "../ui/figures.tsx";
import { Fold } from "../ui/long-text.tsx";

export function CallDetails({ call }: { call: Call }): VNode {
  const { id, model, version, policyVersion, dialect, logprobKind, finishReason, usage, error } = call;
  const { startedAt, firstTokenAt, endedAt, settings, variables } = call;
  const summary = [
    version ? versionName(version) : lastPart(model),
    duration(endedAt - startedAt),
    usage && `${whole(usage.promptTokens)} in, ${whole(usage.completionTokens)} out`,
    error ? `${inWords(error.kind)} (${error.status})` : finishReason && inWords(finishReason),
  ];
  const firstToken = firstTokenAt && duration(firstTokenAt - startedAt);
  return (
    <Fold summary={summary.filter(Boolean).join(" · ")}>
      <div class="columns">
        <div>
          <div class="label">Call</div>
          <Facts of={{ id, model, policyVersion, dialect, logprobKind, firstToken }} />
        </div>
        <div>
          <div class="label">Settings</div>
          <Facts of={{ ...settings, ...variables }} />
        </div>
        <div>
          <div class="label">{error ? "Error" : "Usage"}</div>
          <Facts of={error ?? usage ?? {}} />
        </div>
      </div>
    </Fold>
  );
}
