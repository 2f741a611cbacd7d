// Tokens live in numbered slots, each with a parent, and a token attends to itself and its ancestors.
// Neighbouring rows attend as a block, over the slots that any of them sees.
import type { Architecture } from "./architecture.ts";
import type { Feeds } from "./graph/runtime.ts";
import type { Allocate, Span, Tensors } from "./tensor.ts";

export const NO_PARENT = -1;

export interface AttentionBlock extends Span {
  /** The slots that the block sees. These are its columns. */
  slots: Int32Array;
  /** For each row, the columns that it sees. A mask is made from them when it is needed, as masks add up to n². */
  visible: Span[][];
}

/** Not -Infinity, which a GPU's shaders may assume never occurs. Its exponential is 0 all the same. */
const UNSEEN = -1e30;
const MOST_ROWS = 128;
/** Rough costs, in units of one row attending to one column. */
const COST_OF_COLUMN = 5;
const COST_OF_BLOCK = 1000;

export function planAttention(rows: ArrayLike<number>, parents: ArrayLike<number>): AttentionBlock[] {
  const blocks: AttentionBlock[] = [];
  for (let start = 0; start < rows.length; start = blocks.at(-1)!.end) blocks.push(growBlock(rows, parents, start));
  return blocks;
}

function growBlock(rows: ArrayLike<number>, parents: ArrayLike<number>, start: number): AttentionBlock {
  /** What each slot sees, in the order of the columns. */
  const sights = new Map<number, Span[]>();
  const visible: Span[][] = [];
  for (let row = start; row < rows.length && visible.length < MOST_ROWS; row++) {
    const unseen: number[] = [];
    let ancestor = rows[row]!;
    for (; ancestor !== NO_PARENT && !sights.has(ancestor); ancestor = parents[ancestor]!) unseen.push(ancestor);
    let sight = sights.get(ancestor) ?? [];

    const shared = sight.reduce((count, span) => count + span.end - span.start, 0);
    const wasted = unseen.length * visible.length + sights.size - shared;
    if (wasted > COST_OF_BLOCK + shared * COST_OF_COLUMN) break;

    for (const slot of unseen.reverse()) {
      sight = withColumn(sight, sights.size);
      sights.set(slot, sight);
    }
    visible.push(sight);
  }
  return { start, end: start + visible.length, slots: Int32Array.from(sights.keys()), visible };
}

function withColumn(spans: Span[], column: number): Span[] {
  const last = spans.at(-1);
  return last?.end === column
    ? spans.with(-1, { start: last.start, end: column + 1 })
    : [...spans, { start: column, end: column + 1 }];
}

/** The inputs `picks.N` and `mask` of the attention graph. */
export function blockFeeds(
  { slots, visible }: AttentionBlock,
  { heads, keyHeads }: Architecture,
  allocate: Allocate,
): Feeds {
  const seen = slots.length;
  const group = heads / keyHeads;
  const mask = allocate(visible.length * group, seen);
  mask.data.fill(UNSEEN);
  for (let row = 0; row < visible.length * group; row++) {
    for (const { start, end } of visible[Math.floor(row / group)]!)
      mask.data.fill(0, row * seen + start, row * seen + end);
  }
  const feeds: Feeds = { mask };
  for (let head = 0; head < keyHeads; head++) {
    feeds[`picks.${head}`] = { data: slots.map((slot) => slot * keyHeads + head), dims: [seen] };
  }
  return feeds;
}

/** Views matrices with a row per slot as the attention graph takes them, with a row per slot and key head. */
export function byKeyHead(matrices: Tensors, { headSize }: Architecture): Tensors {
  const views = Object.entries(matrices).map(([name, { data }]) => [
    name,
    { data, dims: [data.length / headSize, headSize] },
  ]);
  return Object.fromEntries(views);
}
