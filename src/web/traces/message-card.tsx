import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { NodeView } from "../../server/dashboard/queries/traces.ts";
import type { Feedback } from "../../store/feedback.ts";
import type { Tool } from "../../trace/message.ts";
import type { Call } from "../../trace/trace.ts";
import { counted, signalText } from "../lib/format.ts";
import { pathTo } from "../lib/router.ts";
import { Badge, Status } from "../ui/badge.tsx";
import { Icon } from "../ui/icon.tsx";
import { Fold, LongText } from "../ui/long-text.tsx";
import { MessageBody } from "../ui/message-body.tsx";
import { whyForked } from "./branches.ts";
import { CallDetails } from "./call-details.tsx";

interface CardProps {
  node: NodeView;
  call: Call | undefined;
  feedback: Feedback[];
  isChosen: boolean;
}

export function MessageCard({ node, call, feedback, isChosen }: CardProps): VNode {
  const { message, sampled, fork, tokens, tools = [] } = node;
  const card = useRef<HTMLElement>(null);
  useEffect(() => {
    if (isChosen) card.current!.scrollIntoView({ block: "nearest" });
  }, [isChosen]);
  return (
    <article ref={card} class={`card message ${message.role}${isChosen ? " chosen" : ""}`}>
      <header class="row small">
        <span class="role">{message.role}</span>
        {message.name && <code>{message.name}</code>}
        {message.role === "assistant" && !sampled && <Badge>Given in the prompt</Badge>}
        {fork && (
          <Badge tone="warn">
            <Icon name="traces" />
            {whyForked(fork)}
          </Badge>
        )}
        {call?.flags?.map((flag) => (
          <Badge key={flag} tone="warn">
            {flag}
          </Badge>
        ))}
        {tokens > 0 && <span class="muted aside">{counted(tokens, "token")}</span>}
      </header>
      <MessageBody message={message} />
      {call?.rewritten && (
        <Fold summary="What a hook sent instead">
          <MessageBody message={call.rewritten} />
        </Fold>
      )}
      {tools.length > 0 && <Fold summary={`Offered ${counted(tools.length, "tool")}`}>{tools.map(toolView)}</Fold>}
      {call && <CallDetails call={call} />}
      {feedback.map((item) => (
        <a key={item.id} class="line given-feedback" href={pathTo(["feedback", item.id])}>
          <Icon name="feedback" />
          <span class="clip">{signalText(item)}</span>
          <Status status={item.status} />
        </a>
      ))}
    </article>
  );
}

function toolView({ name, description, parameters }: Tool): VNode {
  return (
    <div key={name} class="tool-call">
      <strong class="mono">{name}</strong>
      {description && <LongText text={description} />}
      {parameters && <LongText code text={parameters} />}
    </div>
  );
}
