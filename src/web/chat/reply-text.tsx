import type { VNode } from "preact";
import type { Reply } from "./replies.ts";

export function ReplyText({ reply }: { reply: Reply }): VNode {
  const { text, reasoning, stop, call, error } = reply;
  return (
    <div class="message-body" aria-live="polite" aria-busy={stop !== undefined}>
      {reasoning && <div class="reasoning text">{reasoning}</div>}
      <div class={stop ? "text streaming" : "text"} dir="auto">
        {text}
        {call?.finishReason === "length" && <span class="muted">… (cut off)</span>}
      </div>
      {error && <p class="bad-text small">{error}</p>}
    </div>
  );
}
