import type { Datum, Encoding, Pass } from "./messages.ts";

/** The most that one number takes, in bytes. */
const WIDTHS = { protobuf: { token: 4, id: 8, float: 4 }, json: { token: 8, id: 8, float: 26 } };
/** More than the names and framing of a datum, or of a request. */
const FRAMING = 512;

function sizeOf({ input, tensors }: Datum, encoding: Encoding): number {
  const { token, id, float } = WIDTHS[encoding];
  const sizes = Object.values(tensors).map(({ data }) => data.length * (data instanceof Uint32Array ? id : float));
  return sizes.reduce((total, size) => total + size, FRAMING + input.length * token);
}

/** Splits a pass in order, under a server's limits. A datum that is too large by itself goes alone. */
export function chunksOf(pass: Pass, encoding: Encoding, limits: { datums: number; bytes: number }): Pass[] {
  const chunks: Pass[] = [];
  let bytes = 0;
  for (const datum of pass.data) {
    const size = sizeOf(datum, encoding);
    const last = chunks.at(-1);
    if (last && last.data.length < limits.datums && bytes + size <= limits.bytes) {
      last.data.push(datum);
      bytes += size;
    } else {
      chunks.push({ ...pass, data: [datum] });
      bytes = FRAMING + size;
    }
  }
  return chunks;
}
