import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "../ui/icon.tsx";

/** `stop` is given while a reply streams. */
export function Composer({ onSend, stop }: { onSend(text: string): void; stop?(): void }): VNode {
  const [text, setText] = useState("");
  function send(event: Event): void {
    event.preventDefault();
    if (stop || !text.trim()) return;
    onSend(text.trim());
    setText("");
  }
  return (
    <div class="composer">
      <form onSubmit={send}>
        <textarea
          aria-label="Message"
          placeholder="Ask anything"
          rows={1}
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
          onKeyDown={(event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && send(event)}
        />
        <button type="button" class="primary" aria-label={stop ? "Stop the reply" : "Send"} onClick={stop ?? send}>
          <Icon name={stop ? "stop" : "send"} />
        </button>
      </form>
    </div>
  );
}
