import type { VNode } from "preact";
import type { ContentPart, Message } from "../../trace/message.ts";
import { Badge } from "./badge.tsx";
import { Icon } from "./icon.tsx";
import { LongText } from "./long-text.tsx";

export function MessageBody({ message }: { message: Message }): VNode {
  const { role, content, reasoning, toolCalls = [] } = message;
  const parts: ContentPart[] = typeof content === "string" ? [{ type: "text", text: content }] : content;
  return (
    <div class="message-body">
      {reasoning && (
        <div class="reasoning">
          <div class="label">Reasoning</div>
          <LongText text={reasoning} />
        </div>
      )}
      {content !== "" && parts.map((part) => partView(part, role === "tool"))}
      {toolCalls.map((call) => (
        <div key={call.id} class="tool-call">
          <div class="row mono">
            <Icon name="tool" />
            <strong>{call.name}</strong>
          </div>
          <LongText code text={call.arguments} />
        </div>
      ))}
      {content === "" && !reasoning && toolCalls.length === 0 && <em class="muted">Empty</em>}
    </div>
  );
}

function partView(part: ContentPart, code: boolean): VNode {
  if (part.type === "text") return <LongText text={part.text} code={code} />;
  if (part.type === "other") return <LongText code text={JSON.stringify(part.part)} />;
  // Loading an image from elsewhere would tell its host who is looking.
  if (part.url.startsWith("data:image/")) return <img src={part.url} alt="Sent with this message" />;
  return (
    <div class="text">
      <Badge>Image</Badge> {part.url}
    </div>
  );
}
