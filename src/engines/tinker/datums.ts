// Queries as the protocol's datums, and a gradient with respect to their logprobs as one of the protocol's losses.
import type { Query } from "../learner.ts";
import type { Datum, Pass } from "./messages.ts";

/**
 * How a server makes one loss of many tokens' losses. `sum` is the protocol's. With `mean`, it divides each sequence
 * by the total of its weights, and then the step by its number of sequences.
 */
export type Reduction = "sum" | "mean";

/** A sequence with `width` cells for each input token, and a target in each. */
export interface Sheet {
  input: Uint32Array;
  width: number;
  targets: Uint32Array;
}

export interface SheetGradient extends Sheet {
  /** ∂loss/∂logprob for each cell. */
  slopes: Float32Array;
}

export interface Layout {
  sheets: Sheet[];
  /** For each query, its sheet and the cell of each of its logprobs. */
  places: { sheet: number; cells: Uint32Array }[];
}

export function widthOf({ positions, targets }: Query): number {
  return targets ? targets.length / positions.length : 1;
}

function sheetOf(query: Query, cells: Uint32Array): Sheet {
  const { tokens, positions, targets } = query;
  const last = positions.at(-1)!;
  if (!targets) return { input: tokens.slice(0, last), width: 1, targets: tokens.slice(1, last + 1) };
  const width = widthOf(query);
  const sheet = { input: tokens.slice(0, last), width, targets: new Uint32Array(last * width) };
  for (const [index, cell] of cells.entries()) sheet.targets[cell] = targets[index]!;
  return sheet;
}

/** Queries about the same tokens and targets share a sheet, so the server runs them once. */
export function layOut(queries: readonly Query[]): Layout {
  const sheets: Sheet[] = [];
  const indexByContent = new Map<string, number>();
  const places = queries.map((query) => {
    const { positions } = query;
    if (positions.length === 0) return { sheet: -1, cells: positions };
    const width = widthOf(query);
    const cells = new Uint32Array(positions.length * width).map(
      (_, i) => (positions[Math.floor(i / width)]! - 1) * width + (i % width),
    );
    const sheet = sheetOf(query, cells);
    const content = [sheet.input, sheet.targets].map(({ buffer }) => Buffer.from(buffer).toString("base64")).join();
    if (!indexByContent.has(content)) indexByContent.set(content, sheets.push(sheet) - 1);
    return { sheet: indexByContent.get(content)!, cells };
  });
  return { sheets, places };
}

export function gather({ places }: Layout, bySheet: Float32Array[]): Float32Array[] {
  return places.map(({ sheet, cells }) => Float32Array.from(cells, (cell) => bySheet[sheet]![cell]!));
}

/** Sheets with no gradient are left out, since their backward pass would add nothing. */
export function scatter({ sheets, places }: Layout, byQuery: Float32Array[]): SheetGradient[] {
  const gradients = sheets.map((sheet) => ({ ...sheet, slopes: new Float32Array(sheet.targets.length) }));
  for (const [query, { sheet, cells }] of places.entries()) {
    for (const [index, cell] of cells.entries()) gradients[sheet]!.slopes[cell]! += byQuery[query]![index]!;
  }
  return gradients.filter(({ slopes }) => slopes.some((slope) => slope !== 0));
}

function datumOf({ input, width, targets }: Sheet, floats: Record<string, Float32Array>): Datum {
  const shape = width === 1 ? [input.length] : [input.length, width];
  const entries = Object.entries({ target_tokens: targets, ...floats });
  return { input, tensors: Object.fromEntries(entries.map(([name, data]) => [name, { data, shape }])) };
}

export function forwardPass(sheets: readonly Sheet[]): Pass {
  const data = sheets.map((sheet) => datumOf(sheet, { weights: new Float32Array(sheet.targets.length) }));
  return { data, loss: "cross_entropy", forwardOnly: true };
}

/** A pass whose gradient is that of Σ slope × logprob. `gradients` must be all those of one step. */
export function backwardPass(gradients: readonly SheetGradient[], reduction: Reduction): Pass {
  if (reduction === "sum") {
    const data = gradients.map((sheet) => datumOf(sheet, { weights: sheet.slopes.map((slope) => 0 - slope) }));
    return { data, loss: "cross_entropy", forwardOnly: false };
  }
  // Signed weights could total zero, so they only mark the cells, and the advantages undo both divisions.
  const data = gradients.map((sheet) => {
    const weights = sheet.slopes.map((slope) => Number(slope !== 0));
    const divisor = weights.reduce((total, weight) => total + weight) * gradients.length;
    const advantages = sheet.slopes.map((slope) => 0 - slope * divisor);
    return datumOf(sheet, { weights, advantages, logprobs: new Float32Array(weights.length) });
  });
  // With its ratio clipped to exactly 1, this loss is −Σ advantage × logprob, whatever the old logprobs.
  return { data, loss: "cispo", lossConfig: { clip_low_threshold: 1, clip_high_threshold: 1 }, forwardOnly: false };
}
