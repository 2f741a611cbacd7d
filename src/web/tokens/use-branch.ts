import { useEffect, useState } from "preact/hooks";
import type { BranchTokens, TokenSegment } from "../../server/dashboard/tokens.ts";
import { apiPath, type Resource, reasonOf, requestJson, useApi } from "../lib/api.ts";

/** A branch's first page of tokens at once, growing as the others arrive. */
export function useBranch(trace: string, node: string | undefined): Resource<BranchTokens> {
  const first = useApi<BranchTokens>(apiPath(["traces", trace, "tokens"], { node }));
  const [grown, setGrown] = useState<{ from?: BranchTokens; data?: BranchTokens; error?: string }>({});

  useEffect(() => {
    const from = first.data;
    let isWanted = true;
    async function grow(): Promise<void> {
      for (let data = from; data?.next && isWanted; ) {
        const path = apiPath(["traces", trace, "tokens"], { node: data.node, offset: data.next });
        data = withPage(data, await requestJson(path));
        if (isWanted) setGrown({ from, data });
      }
    }
    grow().catch((error) => isWanted && setGrown({ from, error: reasonOf(error) }));
    return () => {
      isWanted = false;
    };
  }, [first.data]);

  return first.data && grown.from === first.data ? { ...first, data: grown.data, error: grown.error } : first;
}

function withPage(branch: BranchTokens, page: BranchTokens): BranchTokens {
  const [last, head] = [branch.segments.at(-1)!, page.segments[0]!];
  const seam = last.node === head.node ? [joined(last, head)] : [last, head];
  const segments = [...branch.segments.slice(0, -1), ...seam, ...page.segments.slice(1)];
  return { ...page, segments, special: [...branch.special, ...page.special] };
}

function joined(start: TokenSegment, end: TokenSegment): TokenSegment {
  return {
    ...start,
    ids: start.ids.concat(end.ids),
    pieces: start.pieces?.concat(end.pieces ?? []) ?? null,
    logprobs: start.logprobs.concat(end.logprobs),
    advantages: start.advantages?.concat(end.advantages ?? []),
  };
}
