// Tokens live in numbered slots, each with a parent, and a token attends to itself and its ancestors.
// Neighbouring rows attend as a block, over the slots that any of them sees.
import type { Architecture } from "./architecture.ts";
import type { Feeds } from "./graph/runtime.ts";
import { type Allocate, type Span, spansOf, type Tensors } from "./tensor.ts";

export const NO_PARENT = -1;

export interface AttentionBlock extends Span {
  /** The slots that the block sees. These are its columns. */
  slots: Int32Array;
  /** For each row, the columns that it sees. A mask is made from them when it is needed, as masks add up to n². */
  visible: Span[][];
}

/** Not -Infinity, which a GPU's shaders may assume never occurs. Its exponential is 0 all the same. */
export const UNSEEN = -1e30;
const MOST_ROWS = 128;
/** Rough costs, in units of one row attending to one column. */
const COST_OF_COLUMN = 8;
const COST_OF_BLOCK = 4000;

/** The stretches in which each row is the child of the one before. */
export function runsOf(rows: ArrayLike<number>, parents: ArrayLike<number>): Span[] {
  const runs: Span[] = [];
  for (let row = 0; row < rows.length; row++) {
    if (row > 0 && parents[rows[row]!] === rows[row - 1]) runs.at(-1)!.end++;
    else runs.push({ start: row, end: row + 1 });
  }
  return runs;
}

export function planAttention(rows: readonly number[], parents: ArrayLike<number>): AttentionBlock[] {
  const pieces = runsOf(rows, parents).flatMap(({ start, end }) =>
    spansOf(end - start, MOST_ROWS).map((piece) => rows.slice(start + piece.start, start + piece.end)),
  );
  const blocks: AttentionBlock[] = [];
  for (let start = 0; pieces.length > 0; start = blocks.at(-1)!.end) blocks.push(takeBlock(pieces, parents, start));
  return blocks;
}

/** Takes pieces of runs off the front for as long as they are cheaper together than apart. */
function takeBlock(pieces: number[][], parents: ArrayLike<number>, start: number): AttentionBlock {
  /** What each slot sees, in the order of the columns. */
  const sights = new Map<number, Span[]>();
  const visible: Span[][] = [];
  while (pieces.length > 0 && visible.length + pieces[0]!.length <= MOST_ROWS) {
    const piece = pieces[0]!;
    const unseen: number[] = [];
    let ancestor = piece.at(-1)!;
    for (; ancestor !== NO_PARENT && !sights.has(ancestor); ancestor = parents[ancestor]!) unseen.push(ancestor);
    let sight = sights.get(ancestor) ?? [];

    const shared = sight.reduce((count, span) => count + span.end - span.start, 0);
    const wasted = unseen.length * visible.length + (sights.size - shared) * piece.length;
    if (wasted > COST_OF_BLOCK + shared * COST_OF_COLUMN) break;

    for (const slot of unseen.reverse()) {
      sight = withColumn(sight, sights.size);
      sights.set(slot, sight);
    }
    for (const slot of pieces.shift()!) visible.push(sights.get(slot)!);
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
  mask.data.fill(0);
  for (let row = 0; row < visible.length * group; row++) {
    let gap = row * seen;
    for (const { start, end } of visible[Math.floor(row / group)]!) {
      mask.data.fill(UNSEEN, gap, row * seen + start);
      gap = row * seen + end;
    }
    mask.data.fill(UNSEEN, gap, (row + 1) * seen);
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
