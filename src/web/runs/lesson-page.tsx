import type { VNode } from "preact";
import type { Change } from "../../learn/teach/measure.ts";
import type { TeachResult } from "../../learn/teach/teach.ts";
import type { Trial } from "../../store/trials.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { counted, duration, percent, range, whole } from "../lib/format.ts";
import { pathTo } from "../lib/router.ts";
import { Stat, Stats } from "../ui/figures.tsx";
import { Fold } from "../ui/long-text.tsx";
import { Page, Section } from "../ui/page.tsx";
import { Loaded } from "../ui/states.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { When } from "../ui/when.tsx";

const COLUMNS: Column<Change & { id: string }>[] = [
  { name: "Prompt", class: "third", cell: ({ prompt }) => <strong>{prompt}</strong> },
  { name: "Before", class: "third", cell: ({ before }) => <span class="muted">{before}</span> },
  {
    name: "After",
    class: "third",
    cell: ({ before, after }) => (after === before ? <em class="muted">The same</em> : after),
  },
];

function changesTable(changes: Change[]): VNode {
  return <Table rows={changes.map((change) => ({ ...change, id: change.prompt }))} columns={COLUMNS} />;
}

export function LessonPage({ id }: { id: string }): VNode {
  const lesson = useApi<Trial<TeachResult>>(apiPath(["lessons", id]));
  const { data } = lesson;
  const lead = data && (
    <div class="row small">
      <a href={pathTo(["adapters", data.result.adapter])}>
        {data.result.adapter}@{data.result.version}
      </a>
      <span>{data.result.topic ? `Applies to prompts about “${data.result.topic}”` : "Applies to every reply"}</span>
      <When at={data.startedAt} />
    </div>
  );
  return (
    <Page title={data?.title ?? "Lesson"} back={{ label: "Runs", href: "/runs" }} lead={lead}>
      <Loaded from={lesson}>
        {({
          startedAt,
          endedAt,
          result: { before, inContext, after, interval, counts, samples, unrelated, trainedPrompts },
        }) => (
          <>
            <Stats>
              {after !== null && (
                <Stat
                  label="Replies that obey"
                  value={`${percent(before)} → ${percent(after)}`}
                  note={range(interval, percent)}
                />
              )}
              {after !== null && (
                <Stat label="With the sentence in the prompt" value={percent(inContext)} note="Of the old weights" />
              )}
              <Stat label="Trained on" value={whole(counts.trained)} note="prompts" />
              <Stat label="Tested on" value={whole(counts.heldOut)} note="other prompts" />
              <Stat label="Took" value={duration(endedAt && endedAt - startedAt)} />
            </Stats>
            <Section title="Held-out prompts" note="The lesson was not trained on these, and is not in their prompt.">
              {changesTable(samples)}
            </Section>
            {unrelated && (
              <Section
                title="Unrelated prompts"
                note={`The lesson should leave these alone.${unrelated.after === null ? "" : ` It shows in ${percent(unrelated.after)} of them.`}`}
              >
                {changesTable(unrelated.samples)}
              </Section>
            )}
            <Fold summary={`The ${counted(trainedPrompts.length, "prompt")} that it was trained on`}>
              {trainedPrompts.map((prompt) => (
                <p key={prompt}>{prompt}</p>
              ))}
            </Fold>
          </>
        )}
      </Loaded>
    </Page>
  );
}
