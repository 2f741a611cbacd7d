/** One comparison. A ratio above 1 means that Turnloom is ahead. A figure with no peer has neither. */
export interface Row {
  name: string;
  case: string;
  peer: string | null;
  ours: number;
  theirs: number | null;
  unit: string;
  ratio: number | null;
}

/** The least value that `share` of them do not exceed. */
export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1]!;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}
