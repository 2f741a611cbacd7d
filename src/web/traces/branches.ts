// A trace's nodes as a tree of branches. A branch owns the nodes that no older one passes through.
import type { TraceDetail } from "../../server/dashboard/queries/traces.ts";
import type { Fork, ForkCause } from "../../trace/trace.ts";

const CAUSES: Record<ForkCause, string> = {
  resampled: "The same prompt was answered again",
  new_message: "Another message followed the same history",
  tools_changed: "The tools changed",
  variables_changed: "The template's variables changed",
  model_changed: "The model changed",
  token_drift: "The same message had other tokens than before",
  unknown_history: "The history held a reply that is not stored",
  ambiguous_history: "The history fitted several stored replies",
};

export interface Branch {
  /** From 1, oldest first. */
  number: number;
  leaf: number;
  /** The first node that is its own. */
  start: number;
  children: Branch[];
}

export function whyForked({ cause, atToken, detail }: Fork): string {
  return `${CAUSES[cause] ?? cause}${atToken === undefined ? "" : `, from token ${atToken}`}${detail ? `: ${detail}` : ""}`;
}

/** The branches that begin at a root, and for each node the branch that owns it. */
export function branchesOf({ nodes, leaves }: TraceDetail): { roots: Branch[]; owners: Map<number, Branch> } {
  const roots: Branch[] = [];
  const owners = new Map<number, Branch>();
  for (const [index, leaf] of leaves.entries()) {
    const branch: Branch = { number: index + 1, leaf, start: leaf, children: [] };
    let at: number | undefined = leaf;
    for (; at !== undefined && !owners.has(at); at = nodes[at]!.parent) {
      owners.set(at, branch);
      branch.start = at;
    }
    (at === undefined ? roots : owners.get(at)!.children).push(branch);
  }
  return { roots, owners };
}

export function nodesDownTo({ nodes }: TraceDetail, leaf: number | undefined): number[] {
  const path: number[] = [];
  for (let at = leaf; at !== undefined; at = nodes[at]!.parent) path.push(at);
  return path.reverse();
}
