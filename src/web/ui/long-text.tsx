import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { whole } from "../lib/format.ts";

const SHOWN_CHARACTERS = 1200;

/** Text as it was written, cut short until asked for. */
export function LongText({ text, code }: { text: string; code?: boolean }): VNode {
  const [isOpen, setOpen] = useState(false);
  const isLong = text.length > SHOWN_CHARACTERS * 1.25;
  return (
    <div>
      <div class={code ? "text mono" : "text"} dir="auto">
        {isLong && !isOpen ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text}
      </div>
      {isLong && (
        <button type="button" class="link small" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          {isOpen ? "Show less" : `Show all ${whole(text.length)} characters`}
        </button>
      )}
    </div>
  );
}

/** What it holds is not drawn until it is opened. */
export function Fold({ summary, children }: { summary: ComponentChildren; children: ComponentChildren }): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <details class="fold" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{summary}</summary>
      {isOpen && <div class="fold-body">{children}</div>}
    </details>
  );
}
