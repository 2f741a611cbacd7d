import type { Query } from "../../learner.ts";
import { NO_PARENT } from "../attention-blocks.ts";
import { comparePaths, sharedLength } from "../paths.ts";

/** The tokens that a batch needs, each distinct prefix once, in depth-first order. The first three are parallel. */
export interface PrefixTree {
  tokens: number[];
  positions: number[];
  parents: number[];
  /** For each query and each of its positions, the node whose output predicts that position. */
  readouts: number[][];
}

export function buildPrefixTree(queries: readonly Query[]): PrefixTree {
  const tree: PrefixTree = { tokens: [], positions: [], parents: [], readouts: [] };
  // Nothing from the last position on can change a score.
  const contexts = queries.map(({ tokens, positions }) => tokens.subarray(0, positions.at(-1) ?? 0));
  const order = [...contexts.keys()].sort((a, b) => comparePaths(contexts[a]!, contexts[b]!));
  const path: number[] = [];
  let previous: Uint32Array = new Uint32Array();
  for (const index of order) {
    const context = contexts[index]!;
    path.length = sharedLength(previous, context);
    while (path.length < context.length) {
      tree.parents.push(path.at(-1) ?? NO_PARENT);
      tree.positions.push(path.length);
      path.push(tree.tokens.push(context[path.length]!) - 1);
    }
    tree.readouts[index] = Array.from(queries[index]!.positions, (position) => path[position - 1]!);
    previous = context;
  }
  return tree;
}

/** In ascending order. */
export function distinctReadouts({ readouts }: PrefixTree): number[] {
  return [...new Set(readouts.flat())].sort((a, b) => a - b);
}
