// Expert routing, cut into nodes and joined into branches. An engine has no row for the last token that it sampled,
// so that token borrows the row before it until a later turn runs it and brings the real one.
import type { Routing, TraceNode } from "./trace.ts";

/** As an engine returns it: row `i` is position `start + i`. */
export type RoutingFrom = Routing & { start: number };

function rowWidth({ layers, topK }: Routing): number {
  return layers * topK;
}

function sameShape(a: Routing, b: Routing): boolean {
  return a.layers === b.layers && a.topK === b.topK;
}

function allocate(length: number, like: readonly Routing[]): Routing["experts"] {
  return like.some(({ experts }) => experts instanceof Uint16Array) ? new Uint16Array(length) : new Uint8Array(length);
}

/** The rows of positions `from` up to `to`, or nothing unless all are there. */
export function rowsAt(routing: RoutingFrom, from: number, to: number): Routing | undefined {
  const { experts, layers, topK, start } = routing;
  const width = rowWidth(routing);
  if (from < start || (to - start) * width > experts.length) return undefined;
  return { experts: experts.slice((from - start) * width, (to - start) * width), layers, topK };
}

/** Repeats the last row if that is all it takes to reach position `length`. */
export function withPlaceholder(routing: RoutingFrom, length: number): RoutingFrom {
  const width = rowWidth(routing);
  if (routing.experts.length === 0 || routing.experts.length !== (length - routing.start - 1) * width) return routing;
  const experts = allocate(routing.experts.length + width, [routing]);
  experts.set(routing.experts);
  experts.set(routing.experts.subarray(-width), routing.experts.length);
  return { ...routing, experts };
}

/** A copy of `rows` with its last row replaced, and widened if the new one needs it. */
export function withLastRow(rows: Routing, last: Routing): Routing | undefined {
  if (!sameShape(rows, last)) return undefined;
  const experts = allocate(rows.experts.length, [rows, last]);
  experts.set(rows.experts);
  experts.set(last.experts, experts.length - last.experts.length);
  return { ...rows, experts };
}

/** One row for each token of a path, or nothing if any token lacks one. */
export function routingOf(path: readonly TraceNode[]): Routing | undefined {
  const pieces = path.filter((node) => node.tokens.length > 0).map((node) => node.routing);
  const [first] = pieces;
  if (!first || !pieces.every((piece): piece is Routing => piece !== undefined && sameShape(piece, first))) {
    return undefined;
  }
  const length = pieces.reduce((sum, piece) => sum + piece.experts.length, 0);
  const experts = allocate(length, pieces);
  let offset = 0;
  for (const piece of pieces) {
    experts.set(piece.experts, offset);
    offset += piece.experts.length;
  }
  return { experts, layers: first.layers, topK: first.topK };
}
