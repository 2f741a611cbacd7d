import type { VNode } from "preact";
import type { TraceList } from "../../server/dashboard/queries/traces.ts";
import type { BranchTokens } from "../../server/dashboard/tokens.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { counted, whole } from "../lib/format.ts";
import { pathTo, setQuery, useQuery } from "../lib/router.ts";
import { NoTraces } from "../traces/traces-page.tsx";
import { Icon } from "../ui/icon.tsx";
import { Segmented, Select } from "../ui/inputs.tsx";
import { Page } from "../ui/page.tsx";
import { Empty, Loaded, Notice } from "../ui/states.tsx";
import { Experts, TokenFacts } from "./token-facts.tsx";
import { TokenField } from "./token-field.tsx";
import { useBranch } from "./use-branch.ts";

const COLOURINGS = [
  ["mask", "Mask"],
  ["logprob", "Logprob"],
  ["advantage", "Advantage"],
] as const;
const LEAD = "Exactly what the model saw and sampled, which is exactly what is trained on.";

export function LatestTokensPage(): VNode {
  const list = useApi<TraceList>(apiPath(["traces"]));
  const latest = list.data?.rows[0];
  if (latest) return <TokensPage id={latest.id} />;
  return (
    <Page title="Tokens" lead={LEAD}>
      <Loaded from={list}>{() => <NoTraces />}</Loaded>
    </Page>
  );
}

export function TokensPage({ id }: { id: string }): VNode {
  const { node } = useQuery();
  const branch = useBranch(id, node);
  const messages = (
    <a class="button" href={pathTo(["traces", id], { node })}>
      <Icon name="traces" />
      See the trace
    </a>
  );
  return (
    <Page title="Tokens" lead={LEAD} actions={messages}>
      <Loaded from={branch}>{(data) => <Branch branch={data} />}</Loaded>
    </Page>
  );
}

function Branch({ branch }: { branch: BranchTokens }): VNode {
  const { trace, node, leaves, model, special, segments, total, sampled } = branch;
  const { colour } = useQuery();
  const [colouring] = COLOURINGS.find(([name]) => name === colour) ?? COLOURINGS[0];

  const branches = leaves.map((leaf, index): [string, string] => [String(leaf), `${index + 1} of ${leaves.length}`]);
  if (node !== null && !leaves.includes(node)) branches.push([String(node), "Up to the chosen message"]);
  return (
    <>
      <div class="row">
        <Segmented
          label="Colour by"
          value={colouring}
          options={COLOURINGS}
          onChange={(colour) => setQuery({ colour })}
        />
        {branches.length > 1 && (
          <Select label="Branch" value={String(node)} options={branches} onChange={(node) => setQuery({ node })} />
        )}
        <span class="muted small aside">
          <code>{trace}</code> · {counted(total, "token")}, {whole(sampled)} sampled
        </span>
      </div>
      {total > 0 && segments[0]!.pieces === null && (
        <Notice tone="warn">
          The tokenizer of {model ?? "this trace's model"} is not on this machine, so only ids are shown.
        </Notice>
      )}
      {total === 0 ? (
        <Empty icon="tokens" title="This branch has no tokens">
          <p>It came from a relay, a file or a scripted policy, which record text only.</p>
        </Empty>
      ) : (
        <TokenField
          key={node}
          strands={segments}
          colouring={colouring}
          special={special}
          inspect={(strand, index, position) => (
            <>
              <TokenFacts strand={strand} index={index} position={position} />
              {strand.routed && <Experts trace={trace} node={strand.node!} token={index} />}
            </>
          )}
        />
      )}
    </>
  );
}
