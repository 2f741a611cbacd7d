// Names with their values: large for a page's headline, small for its details.
import type { ComponentChildren, VNode } from "preact";
import { inWords } from "../lib/format.ts";

export function Stats({ children }: { children: ComponentChildren }): VNode {
  return <dl class="card stats">{children}</dl>;
}

export function Stat({ label, value, note }: { label: string; value: ComponentChildren; note?: string }): VNode {
  return (
    <div>
      <dt>{label}</dt>
      <dd class="stat-value">{value}</dd>
      {note && <dd class="muted small">{note}</dd>}
    </div>
  );
}

/** Any record. Values that are absent are left out. */
export function Facts({ of }: { of: object }): VNode {
  const known = Object.entries(of).filter(([, value]) => value !== undefined && value !== null);
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{inWords(name)}</dt>
          <dd>{typeof value === "string" ? value : JSON.stringify(value)}</dd>
        </div>
      ))}
    </dl>
  );
}
