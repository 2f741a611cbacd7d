import type { VNode } from "preact";
import { versionName } from "../lib/format.ts";
import { Badge } from "../ui/badge.tsx";
import type { Learning } from "./conversation.ts";
import { ReplyText } from "./reply-text.tsx";

/** The old and the new answers, side by side. */
export function Contrasts({ learning: { contrasts, change } }: { learning: Learning }): VNode {
  const oldName = versionName(contrasts[0]?.before.call?.version);
  return (
    <>
      {contrasts.map(({ question, before, after }, index) => (
        <div key={index} class="learning-part contrast">
          <div class="row">
            <strong class="clip">{question}</strong>
            <Badge tone={index === 0 ? "plain" : "accent"}>{index === 0 ? "Same question" : "New question"}</Badge>
            {after.call && before.text === after.text && <Badge tone="warn">No change</Badge>}
          </div>
          <div class="sides">
            <div class="side" data-side="before">
              <div class="label">Before · {oldName}</div>
              <ReplyText reply={before} />
            </div>
            <div class="side new" data-side="after">
              <div class="label">
                After · {change!.adapter}@{change!.to}
              </div>
              <ReplyText reply={after} />
            </div>
          </div>
        </div>
      ))}
    </>
  );
}
