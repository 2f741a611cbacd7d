import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { UpdateItem } from "../../server/dashboard/queries/updates.ts";
import type { FeedbackSample } from "../../store/feedback.ts";
import { inWords, signalText, whole } from "../lib/format.ts";
import { pathTo } from "../lib/router.ts";
import { TokenFacts } from "../tokens/token-facts.tsx";
import { TokenField } from "../tokens/token-field.tsx";
import { LongText } from "../ui/long-text.tsx";
import { MessageBody } from "../ui/message-body.tsx";
import { Section } from "../ui/page.tsx";

const CHARACTERS_BEFORE_HINDSIGHT = 1000;

export function SampleView({ item, title }: { item: UpdateItem; title: string }): VNode {
  const { feedback, node, prompt, reply, sample } = item;
  const links = reply && (
    <>
      <a class="button" href={pathTo(["traces", feedback.trace], { node })}>
        See the trace
      </a>
      <a class="button" href={pathTo(["tokens", feedback.trace], { node, colour: "advantage" })}>
        See the tokens
      </a>
    </>
  );
  const deleted = <em class="muted">Not in the store</em>;
  return (
    <Section title={title} actions={links}>
      <div class="sides">
        <div class="side">
          <div class="label">Prompt</div>
          {prompt ? <MessageBody message={prompt} /> : deleted}
        </div>
        <div class="side">
          <div class="label">Reply</div>
          {reply ? <MessageBody message={reply} /> : deleted}
        </div>
        <div class="side hindsight">
          <div class="label">
            Feedback{feedback.kind && feedback.kind !== "remark" && ` · ${inWords(feedback.kind)}`}
          </div>
          <LongText text={signalText(feedback)} />
        </div>
      </div>
      {sample?.teacherText && <TeacherText sample={sample} />}
      {sample?.advantages?.length ? <Advantages sample={sample} /> : null}
      {sample?.teacherReply && (
        <div class="side new">
          <div class="label">The better reply, which was also imitated</div>
          <LongText text={sample.teacherReply} />
        </div>
      )}
    </Section>
  );
}

function TeacherText({ sample: { teacherText, hindsight } }: { sample: FeedbackSample }): VNode {
  const { start, end } = hindsight ?? { start: teacherText.length, end: teacherText.length };
  const [hidden, setHidden] = useState(Math.max(0, start - CHARACTERS_BEFORE_HINDSIGHT));
  return (
    <>
      <div>
        <h3>What the teacher scored</h3>
        <p class="muted small">The same model reads the same reply, as if it had known the feedback beforehand.</p>
      </div>
      <div class="card padded text mono" data-teacher-text>
        {hidden > 0 && (
          <button type="button" class="link" onClick={() => setHidden(0)}>
            Show the first {whole(hidden)} characters…
          </button>
        )}
        {teacherText.slice(hidden, start)}
        {hindsight && <mark>{teacherText.slice(start, end)}</mark>}
        {teacherText.slice(end)}
      </div>
    </>
  );
}

function Advantages({ sample }: { sample: FeedbackSample }): VNode {
  const strands = useMemo(() => {
    const { tokenIds: ids, tokens: pieces, advantages } = sample;
    return [{ ids, pieces, advantages, logprobs: ids.map(() => null) }];
  }, [sample]);
  return (
    <>
      <div>
        <h3>The reply, by advantage</h3>
        <p class="muted small">
          How much more or less likely the teacher found each token, in nats. Training moves the weights that way.
        </p>
      </div>
      <TokenField
        strands={strands}
        colouring="advantage"
        inspect={(strand, index) => <TokenFacts strand={strand} index={index} position={index} />}
      />
    </>
  );
}
