import type { VNode } from "preact";

const TODAY = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const EARLIER = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export function When({ at }: { at: number }): VNode {
  const date = new Date(at);
  const isToday = date.toDateString() === new Date().toDateString();
  return (
    <time class="muted" title={date.toString()}>
      {Number.isNaN(date.getTime()) ? "–" : (isToday ? TODAY : EARLIER).format(date)}
    </time>
  );
}
