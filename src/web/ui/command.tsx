import type { VNode } from "preact";

/** One click selects all of it. */
export function Command({ children }: { children: string }): VNode {
  return <code class="command">{children}</code>;
}
