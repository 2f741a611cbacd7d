import type { VNode } from "preact";

/** Without a `value` from 0 to 1, it only shows that something is going on. */
export function Progress({ label, value }: { label: string; value?: number }): VNode {
  const known = value === undefined ? undefined : Math.round(value * 100);
  return (
    <div class="progress" role="progressbar" aria-label={label} aria-valuenow={known}>
      <i style={known === undefined ? undefined : { width: `${Math.max(2, known)}%` }} />
    </div>
  );
}
