// A branch's exact tokens, spelled by the tokenizer that made them.
import { feedbackOnTrace, findSample } from "../../store/feedback.ts";
import type { Store } from "../../store/store.ts";
import { CallError } from "../../trace/errors.ts";
import { indicesTo, leavesOf } from "../../trace/graph.ts";
import type { Role } from "../../trace/message.ts";
import type { Call, Trace } from "../../trace/trace.ts";
import type { DetokenizerOf } from "./detokenizers.ts";

export interface TokenSegment {
  node: number;
  role: Role;
  ids: number[];
  /** The whole characters that each id completes, so none for the first bytes of one. Null without the tokenizer. */
  pieces: string[] | null;
  /** Parallel to the end of `ids`, which is what the engine sampled. Null where unknown. */
  logprobs: (number | null)[];
  /** Parallel to `logprobs`: from training on a reward, or else from the latest feedback on this reply. */
  advantages?: number[];
  logprobKind?: Call["logprobKind"];
  routed: boolean;
}

export interface BranchTokens {
  trace: string;
  /** The node that the branch is read down to. Null for a trace with no message. */
  node: number | null;
  leaves: number[];
  model?: string;
  /** The ids in this branch that are special tokens. */
  special: number[];
  segments: TokenSegment[];
}

export interface TokenExperts {
  /** For each layer, the experts that the token was routed to. */
  layers: number[][];
}

function requireNode({ info, nodes }: Trace, node: number): void {
  if (!nodes[node]) throw new CallError("not_found", `The trace "${info.id}" has no node ${node}.`);
}

/** More digits than anyone reads would double the size of a long branch. */
function rounded(values: ArrayLike<number>): number[] {
  return Array.from(values, (value) => Math.round(value * 1e5) / 1e5);
}

/** By default, the newest branch. */
export async function branchTokens(
  store: Store,
  trace: Trace,
  chosen: number | undefined,
  detokenizerOf: DetokenizerOf,
): Promise<BranchTokens> {
  if (chosen !== undefined) requireNode(trace, chosen);
  const leaves = leavesOf(trace);
  const last = chosen ?? leaves.at(-1);
  const path = last === undefined ? [] : indicesTo(trace, last);
  const model = trace.nodes[path[0] ?? 0]?.model;
  const detokenizer = model === undefined ? undefined : await detokenizerOf(model);
  const spell = detokenizer?.stream();
  const callOf = new Map(trace.calls.map((call) => [call.node, call]));
  const feedback = feedbackOnTrace(store, trace.info.id).reverse();
  const special = new Set<number>();
  const segments = path.map((node): TokenSegment => {
    const { message, tokens, logprobs, advantages, routing } = trace.nodes[node]!;
    const call = callOf.get(node);
    const samples = feedback.filter((item) => item.call === call?.id).map(({ id }) => findSample(store, id));
    const known = advantages ?? samples.find(Boolean)?.advantages;
    const ids = Array.from(tokens);
    for (const id of ids) if (detokenizer?.isControl(id)) special.add(id);
    return {
      node,
      role: message.role,
      ids,
      pieces: spell ? ids.map(spell) : null,
      logprobs: rounded(logprobs),
      advantages: known && rounded(known),
      logprobKind: call?.logprobKind,
      routed: routing !== undefined,
    };
  });
  return { trace: trace.info.id, node: last ?? null, leaves, model, special: [...special], segments };
}

/** One token's at a time, since a long branch has hundreds for each token. */
export function expertsAt(trace: Trace, node: number, token: number): TokenExperts {
  requireNode(trace, node);
  const { routing, tokens } = trace.nodes[node]!;
  if (!routing || token >= tokens.length) {
    throw new CallError("not_found", `Node ${node} has no routing for token ${token}.`);
  }
  const { experts, layers, topK } = routing;
  const row = experts.subarray(token * layers * topK);
  return { layers: Array.from({ length: layers }, (_, layer) => [...row.subarray(layer * topK, (layer + 1) * topK)]) };
}
