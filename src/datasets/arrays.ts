// Typed arrays as JSON holds them.
import type { Routing } from "../trace/trace.ts";

interface RoutedExperts {
  /** Base64, little-endian. */
  data: string;
  /** Tokens, layers and experts for each. */
  shape: [number, number, number];
  dtype: "uint8" | "uint16";
}

/** Each value in the fewest digits that read back as the same float32: -0.1, not -0.10000000149011612. */
export function shortFloats(values: Float32Array): number[] {
  const short: number[] = [];
  for (const value of values) short.push(shortFloat(value));
  return short;
}

function shortFloat(value: number): number {
  if (value === 0) return value;
  // A shorter form shows among six digits as trailing zeros, and nine are always enough.
  for (let digits = 6; digits < 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
  return Number(value.toPrecision(9));
}

export function routedExperts({ experts, layers, topK }: Routing): RoutedExperts {
  return {
    data: Buffer.from(experts.buffer, experts.byteOffset, experts.byteLength).toString("base64"),
    shape: [experts.length / (layers * topK), layers, topK],
    dtype: experts instanceof Uint16Array ? "uint16" : "uint8",
  };
}

export function routingFrom({ data, shape: [, layers, topK], dtype }: RoutedExperts): Routing {
  const bytes = new Uint8Array(Buffer.from(data, "base64"));
  return { experts: dtype === "uint16" ? new Uint16Array(bytes.buffer) : bytes, layers, topK };
}
