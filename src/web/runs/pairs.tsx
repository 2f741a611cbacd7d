import { type Change, diffWordsWithSpace } from "diff";
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { PairList, PairSideView } from "../../server/dashboard/queries/pairs.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { counted, decimal, gistOf } from "../lib/format.ts";
import { pathTo, setQuery, useQuery } from "../lib/router.ts";
import { Badge } from "../ui/badge.tsx";
import { Select } from "../ui/inputs.tsx";
import { Fold } from "../ui/long-text.tsx";
import { MessageBody } from "../ui/message-body.tsx";
import { Section } from "../ui/page.tsx";
import { Pager } from "../ui/pager.tsx";
import { Empty, Loaded } from "../ui/states.tsx";
import { Reasons, reasonsIn } from "./left-out.tsx";

const REWARDS = [
  ["final", "The episode's final reward"],
  ["local", "Each reply's own reward"],
] as const;
/** Past this many edits, two replies have too little in common for a diff to help. */
const MOST_EDITS = 400;

export function Pairs({ run }: { run: string }): VNode {
  const { by = "final", offset } = useQuery();
  const list = useApi<PairList>(apiPath(["runs", run, "pairs"], { by, offset }));
  const picker = (
    <Select label="Rank by" value={by} options={REWARDS} onChange={(by) => setQuery({ by, offset: undefined })} />
  );
  return (
    <Loaded from={list}>
      {({ total, rows, next, skipped }) => (
        <>
          <Section
            title={counted(total, "pair")}
            note="Two replies to one prompt, of which one scored higher. DPO and ORPO train on these."
            actions={picker}
          >
            {total === 0 && (
              <Empty icon="runs" title="This run gives no pairs">
                <p>
                  A pair needs rollouts of one task with different rewards. Try <code>--rollouts 4</code>.
                </p>
              </Empty>
            )}
            {rows.map((pair) => (
              <Pair key={JSON.stringify([pair.chosen, pair.rejected])} pair={pair} />
            ))}
            <Pager next={next} />
          </Section>
          <Reasons reasons={reasonsIn("Gave no pair", skipped)} />
        </>
      )}
    </Loaded>
  );
}

function Pair({ pair: { task, label, agent, prompt, chosen, rejected } }: { pair: PairList["rows"][number] }): VNode {
  const changes = useMemo(
    () => diffWordsWithSpace(rejected.text, chosen.text, { maxEditLength: MOST_EDITS }),
    [chosen, rejected],
  );
  return (
    <article class="card padded pair">
      {prompt ? (
        <Fold
          summary={
            <>
              {agent !== "main" && <Badge>{agent}</Badge>} {label ?? gistOf(prompt)}
            </>
          }
        >
          <div class="label">The last message before the replies, in task {task}</div>
          <MessageBody message={prompt} />
        </Fold>
      ) : (
        <p>{task}</p>
      )}
      <div class="sides">
        <Side name="Rejected" side={rejected} changes={changes?.filter(({ added }) => !added)} />
        <Side name="Chosen" side={chosen} changes={changes?.filter(({ removed }) => !removed)} />
      </div>
    </article>
  );
}

function Side({ name, side, changes }: { name: string; side: PairSideView; changes?: Change[] }): VNode {
  return (
    <div class="side">
      <div class="line spread">
        <span class="label">
          {name} · reward {decimal(side.reward)}
        </span>
        <a class="small" href={pathTo(["traces", side.trace], { node: side.node })}>
          Trace
        </a>
      </div>
      <div class="text mono">
        {changes?.map(({ value, added, removed }, index) =>
          added ? <ins key={index}>{value}</ins> : removed ? <del key={index}>{value}</del> : value,
        ) ?? side.text}
      </div>
    </div>
  );
}
