/** Scrambles 32 bits, so that neighbouring inputs give unrelated outputs. */
function scramble(bits: number): number {
  let x = Math.imul(bits ^ (bits >>> 16), 0x21f0aaad);
  x = Math.imul(x ^ (x >>> 15), 0x735a2d97);
  return x ^ (x >>> 15);
}

/** The key of one of a seed's independent streams. All 53 bits of the seed count. */
export function streamKey(seed: number, stream: number): number {
  return scramble(scramble(scramble(seed ^ 0x5bd1e995) + Math.floor(seed / 2 ** 32)) + stream);
}

/** A stream's number at `index`, strictly between 0 and 1. It does not depend on which others were drawn. */
export function uniform(key: number, index: number): number {
  return ((scramble(key ^ Math.imul(index, 0x9e3779b1)) >>> 0) + 0.5) / 2 ** 32;
}
