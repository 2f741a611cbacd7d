import type { VNode } from "preact";
import { useQuery, withQuery } from "../lib/router.ts";

/** `name` is the query's key for where a page starts. */
export function Pager({ next, name = "offset" }: { next: number | null; name?: string }): VNode | null {
  const isFirst = useQuery()[name] === undefined;
  if (isFirst && next === null) return null;
  return (
    <div class="row pager">
      {!isFirst && (
        <a class="button" href={withQuery({ [name]: undefined })}>
          First page
        </a>
      )}
      {next !== null && (
        <a class="button" href={withQuery({ [name]: next })} onClick={showTopOfList}>
          Next page
        </a>
      )}
    </div>
  );
}

function showTopOfList({ currentTarget }: { currentTarget: Element }): void {
  currentTarget.closest(".section, .page")?.scrollIntoView();
}
