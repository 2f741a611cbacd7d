// Version 3 of the GGUF container, as far as an adapter needs it: texts, floats and fp32 tensors.
import { bytesOf, type Tensor } from "../embedded/tensor.ts";

const VERSION = 3;
const ALIGNMENT = 32;
const VALUE_TYPES = { float32: 6, string: 8 };
const FLOAT32_TENSOR = 0;

export function encodeGguf(
  metadata: Record<string, string | number>,
  tensors: ReadonlyMap<string, Tensor>,
): Uint8Array[] {
  const entries = Object.entries(metadata);
  const header = [Buffer.from("GGUF"), uint32(VERSION), uint64(tensors.size), uint64(entries.length)];
  for (const [key, value] of entries) {
    if (typeof value === "string") header.push(text(key), uint32(VALUE_TYPES.string), text(value));
    else header.push(text(key), uint32(VALUE_TYPES.float32), bytesOf(Float32Array.of(value)));
  }
  const body: Uint8Array[] = [];
  let offset = 0;
  for (const [name, { data, dims }] of tensors) {
    // GGUF lists the fastest axis first.
    header.push(text(name), uint32(dims.length), ...dims.toReversed().map(uint64));
    header.push(uint32(FLOAT32_TENSOR), uint64(offset));
    body.push(aligned(bytesOf(data)));
    offset += body.at(-1)!.length;
  }
  return [aligned(Buffer.concat(header)), ...body];
}

function aligned(bytes: Uint8Array): Uint8Array {
  return Buffer.concat([bytes], Math.ceil(bytes.length / ALIGNMENT) * ALIGNMENT);
}

function uint32(value: number): Uint8Array {
  return bytesOf(Uint32Array.of(value));
}

function uint64(value: number): Uint8Array {
  return bytesOf(BigUint64Array.of(BigInt(value)));
}

function text(value: string): Uint8Array {
  return Buffer.concat([uint64(Buffer.byteLength(value)), Buffer.from(value)]);
}
