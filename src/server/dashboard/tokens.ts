// A branch's exact tokens, spelled by the tokenizer that made them.
import { feedbackOnTrace, findSample } from "../../store/feedback.ts";
import type { Store } from "../../store/store.ts";
import { loadNode } from "../../store/traces.ts";
import { CallError } from "../../trace/errors.ts";
import { indicesTo, leavesOf, tokensOf } from "../../trace/graph.ts";
import type { Role } from "../../trace/message.ts";
import type { Call, Trace } from "../../trace/trace.ts";
import type { DetokenizerOf } from "./detokenizers.ts";
import { rolloutAdvantage } from "./rollout-advantage.ts";

/** Few enough to spell without holding up a model call. */
const PAGE = 20_000;
const MOST_BYTES_IN_CHARACTER = 4;

/** One message's tokens, or as many of them as are on this page. */
export interface TokenSegment {
  node: number;
  role: Role;
  ids: number[];
  /** The whole characters that each id completes, so none for the first bytes of one. Null without the tokenizer. */
  pieces: string[] | null;
  /** Parallel to the end of `ids`, which is what the engine sampled. Null where unknown. */
  logprobs: (number | null)[];
  /** Parallel to `logprobs`: as imported, or from the latest feedback on this reply, or from GRPO. */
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
  /** In the whole branch. */
  total: number;
  sampled: number;
  next: number | null;
  /** The ids on this page that are special tokens. */
  special: number[];
  segments: TokenSegment[];
}

export interface TokenExperts {
  /** For each layer, the experts that the token was routed to. */
  layers: number[][];
}

/** More digits than anyone reads would double the size of a page. */
function rounded(values: ArrayLike<number>): number[] {
  return Array.from(values, (value) => Math.round(value * 1e5) / 1e5);
}

/** By default, of the newest branch. */
export async function branchTokens(
  store: Store,
  trace: Trace,
  { node: chosen, offset }: { node?: number; offset: number },
  detokenizerOf: DetokenizerOf,
): Promise<BranchTokens> {
  const { info, nodes, calls } = trace;
  if (chosen !== undefined && !nodes[chosen]) {
    throw new CallError("not_found", `The trace "${info.id}" has no node ${chosen}.`);
  }
  const leaves = leavesOf(trace);
  const last = chosen ?? leaves.at(-1);
  const indices = last === undefined ? [] : indicesTo(trace, last);
  const path = indices.map((index) => nodes[index]!);
  const all = tokensOf(path);
  const model = path[0]?.model;
  const detokenizer = model === undefined ? undefined : await detokenizerOf(model);
  const spell = detokenizer?.stream();
  // A character may have begun on the page before.
  for (const id of all.subarray(Math.max(0, offset - MOST_BYTES_IN_CHARACTER), offset)) spell?.(id);
  const callOf = new Map(calls.map((call) => [call.node, call]));
  const feedback = feedbackOnTrace(store, info.id).reverse();
  const ofRollout = rolloutAdvantage(store, info);

  let end = 0;
  const segments = path.flatMap(({ message, tokens, logprobs, advantages, routing }, depth): TokenSegment[] => {
    end += tokens.length;
    /** The part that is on this page, of an array that ends where this message does. */
    function onPage(length: number): [number, number] {
      return [Math.max(0, offset - end + length), Math.max(0, offset + PAGE - end + length)];
    }
    const ids = Array.from(tokens.subarray(...onPage(tokens.length)));
    if (ids.length === 0) return [];
    const call = callOf.get(indices[depth]);
    const samples = feedback.filter((item) => item.call === call?.id).map(({ id }) => findSample(store, id));
    const known =
      advantages ??
      samples.find(Boolean)?.advantages ??
      (ofRollout === undefined ? undefined : logprobs.map(() => ofRollout));
    const segment = {
      node: indices[depth]!,
      role: message.role,
      ids,
      pieces: spell ? ids.map(spell) : null,
      logprobs: rounded(logprobs.subarray(...onPage(logprobs.length))),
      advantages: known && rounded(known.slice(...onPage(logprobs.length))),
      logprobKind: call?.logprobKind,
      routed: routing !== undefined,
    };
    return [segment];
  });

  return {
    ...{ trace: info.id, node: last ?? null, leaves, model, segments },
    total: all.length,
    sampled: path.reduce((sum, { logprobs }) => sum + logprobs.length, 0),
    next: offset + PAGE < all.length ? offset + PAGE : null,
    special: [...new Set(all.subarray(offset, offset + PAGE))].filter((id) => detokenizer?.isControl(id)),
  };
}

/** One token's at a time, since a long branch has hundreds for each token. */
export function expertsAt(store: Store, trace: string, { node, token }: { node: number; token: number }): TokenExperts {
  const found = loadNode(store, trace, node);
  if (!found?.routing || token >= found.tokens.length) {
    throw new CallError("not_found", `The trace "${trace}" has no routing for token ${token} of node ${node}.`);
  }
  const { experts, layers, topK } = found.routing;
  const row = experts.subarray(token * layers * topK);
  return { layers: Array.from({ length: layers }, (_, layer) => [...row.subarray(layer * topK, (layer + 1) * topK)]) };
}
