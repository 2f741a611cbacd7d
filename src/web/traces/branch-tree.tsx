import type { VNode } from "preact";
import type { NodeView } from "../../server/dashboard/queries/traces.ts";
import { gistOf } from "../lib/format.ts";
import { withQuery } from "../lib/router.ts";
import { type Branch, whyForked } from "./branches.ts";

interface TreeProps {
  branches: Branch[];
  nodes: NodeView[];
  shown: number | undefined;
}

export function BranchTree({ branches, nodes, shown }: TreeProps): VNode {
  return (
    <ul class="branches">
      {branches.map(({ number, leaf, start, children }) => {
        const { fork, parent } = nodes[start]!;
        return (
          <li key={leaf}>
            <a href={withQuery({ node: start })} aria-current={leaf === shown || undefined}>
              <strong>Branch {number}</strong>
              {fork && <span class="small">{whyForked(fork)}</span>}
              <span class="muted small clip">{gistOf(nodes[parent === undefined ? leaf : start]!.message)}</span>
            </a>
            {children.length > 0 && <BranchTree branches={children} nodes={nodes} shown={shown} />}
          </li>
        );
      })}
    </ul>
  );
}
