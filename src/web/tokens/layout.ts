import type { Strand } from "./colouring.ts";

const BLOCK_TOKENS = { least: 300, most: 900 };

export interface Placed {
  strand: Strand;
  /** The position in the branch of its first token. */
  offset: number;
  blocks: { from: number; to: number }[];
}

/** Cuts each strand into blocks, at the end of a line where there is one. */
export function layOut(strands: readonly Strand[]): Placed[] {
  let offset = 0;
  return strands.map((strand) => {
    const { ids, pieces } = strand;
    const blocks: Placed["blocks"] = [];
    for (let from = 0, to = 1; to <= ids.length; to++) {
      const endsLine = to - from >= BLOCK_TOKENS.least && pieces?.[to - 1]?.endsWith("\n");
      if (!endsLine && to - from < BLOCK_TOKENS.most && to < ids.length) continue;
      blocks.push({ from, to });
      from = to;
    }
    offset += ids.length;
    return { strand, offset: offset - ids.length, blocks };
  });
}
