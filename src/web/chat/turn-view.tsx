import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ServerState } from "../../server/dashboard/dashboard.ts";
import { versionName } from "../lib/format.ts";
import { pathTo } from "../lib/router.ts";
import { Badge } from "../ui/badge.tsx";
import { LineForm } from "../ui/inputs.tsx";
import type { Turn } from "./conversation.ts";
import { FIRST_LESSON } from "./first-lesson.ts";
import { giveFeedback } from "./learning.ts";
import { LearningCard } from "./learning-card.tsx";
import { ReplyText } from "./reply-text.tsx";

export function TurnView({ turn, isLast, state }: { turn: Turn; isLast: boolean; state: ServerState }): VNode {
  const { messages, reply, learning } = turn;
  const { call, trace } = reply;
  const [wantsForm, setWantsForm] = useState(false);
  const question = messages.at(-1)!.content;
  const showsForm = call && (wantsForm || (isLast && !learning));
  const isSuggested = state.learns && !learning && question === FIRST_LESSON.question && !call?.version;

  function give(sentence: string): void {
    setWantsForm(false);
    giveFeedback(turn, sentence);
  }

  return (
    <article class="turn">
      <div class="asked text" dir="auto">
        {question}
      </div>
      <ReplyText reply={reply} />
      {call && (
        <div class="row small reply-links">
          <Badge>{versionName(call.version)}</Badge>
          <a href={pathTo(["traces", trace], { node: call.node })}>Trace</a>
          <a href={pathTo(["tokens", trace], { node: call.node })}>Tokens</a>
          {!showsForm && learning?.status !== "pending" && (
            <button type="button" class="link" onClick={() => setWantsForm(true)}>
              Give feedback
            </button>
          )}
        </div>
      )}
      {showsForm && (
        <div class="feedback-form">
          {isSuggested && <p class="small">Now tell it what it should have known. Send this, or write your own.</p>}
          <LineForm
            primary
            label="Feedback on this reply"
            placeholder="What should it do differently? “Too long. Answer in one short sentence.”"
            initial={isSuggested ? FIRST_LESSON.feedback : ""}
            submit={state.learns ? "Learn from this" : "Store feedback"}
            onSubmit={give}
          />
        </div>
      )}
      {learning && <LearningCard turn={turn} learning={learning} state={state} />}
    </article>
  );
}
