import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { z } from "zod";
import { messageOf, UsageError } from "../../trace/errors.ts";
import { parseAs } from "./json-file.ts";
import { bytesOf, sizeOf, type Tensor } from "./tensor.ts";

const size = z.int().nonnegative();
const Entry = z.object({ dtype: z.string(), shape: z.array(size), data_offsets: z.tuple([size, size]) });
const Header = z.object({ __metadata__: z.unknown().optional() }).catchall(Entry);
type Entry = z.output<typeof Entry>;

const LENGTH_BYTES = 8;
const LONGEST_HEADER = 100_000_000;
const CHUNK_VALUES = 1 << 18;
const CUT_SHORT = "the file is cut short. Download or copy it again.";

/** Reads a file's tensors, or those that are wanted, widened to fp32. */
export function readSafetensors(path: string, wanted: (name: string) => boolean = () => true): Map<string, Tensor> {
  return withFile(path, (file) => {
    const { entries, dataStart } = readHeader(file);
    const tensors = new Map<string, Tensor>();
    for (const [name, entry] of Object.entries(entries)) {
      if (wanted(name)) tensors.set(name, readTensor(file, dataStart, name, entry));
    }
    return tensors;
  });
}

export function readShapes(path: string): Map<string, number[]> {
  const { entries } = withFile(path, readHeader);
  return new Map(Object.entries(entries).map(([name, { shape }]) => [name, shape]));
}

function withFile<Result>(path: string, read: (file: number) => Result): Result {
  let file: number | undefined;
  try {
    file = openSync(path, "r");
    return read(file);
  } catch (error) {
    throw new UsageError(`Cannot read ${path}: ${messageOf(error)}`, { cause: error });
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

function readHeader(file: number): { entries: Record<string, Entry>; dataStart: number } {
  const length = Number(fill(file, Buffer.alloc(LENGTH_BYTES), 0).readBigUInt64LE());
  if (length > Math.min(LONGEST_HEADER, fstatSync(file).size)) {
    throw new Error("it is not a safetensors file. If it is a Git LFS pointer, run `git lfs pull`.");
  }
  const json = fill(file, Buffer.alloc(length), LENGTH_BYTES).toString();
  const { __metadata__, ...entries } = parseAs(Header, JSON.parse(json), "its header");
  return { entries, dataStart: LENGTH_BYTES + length };
}

function readTensor(file: number, dataStart: number, name: string, { dtype, shape, data_offsets }: Entry): Tensor {
  if (!["F32", "BF16", "F16"].includes(dtype)) {
    throw new Error(`${name} is stored as ${dtype}. Use weights in bf16, fp16 or fp32.`);
  }
  const [start, end] = [dataStart + data_offsets[0], dataStart + data_offsets[1]];
  if (end - start !== sizeOf(shape) * (dtype === "F32" ? 4 : 2)) {
    throw new Error(`${name} has ${end - start} bytes, which do not fit ${dtype} of the shape [${shape}].`);
  }
  // Checked before the memory is taken.
  if (end > fstatSync(file).size) throw new Error(CUT_SHORT);
  const data = new Float32Array(sizeOf(shape));
  const narrow = new Uint16Array(Math.min(CHUNK_VALUES, data.length));
  for (let at = 0; at < data.length; at += CHUNK_VALUES) {
    const chunk = data.subarray(at, at + CHUNK_VALUES);
    if (dtype === "F32") {
      fill(file, chunk, start + at * 4);
    } else {
      const widen = dtype === "BF16" ? widenBf16 : widenFp16;
      widen(fill(file, narrow.subarray(0, chunk.length), start + at * 2), chunk);
    }
  }
  return { data, dims: shape };
}

function fill<View extends NodeJS.ArrayBufferView>(file: number, view: View, position: number): View {
  if (readSync(file, view, 0, view.byteLength, position) < view.byteLength) throw new Error(CUT_SHORT);
  return view;
}

function widenBf16(narrow: Uint16Array, wide: Float32Array): void {
  const bits = new Int32Array(wide.buffer, wide.byteOffset, wide.length);
  for (let i = 0; i < narrow.length; i++) bits[i] = narrow[i]! << 16;
}

let fp16Values: Float32Array | undefined;

function widenFp16(narrow: Uint16Array, wide: Float32Array): void {
  fp16Values ??= Float32Array.from({ length: 1 << 16 }, (_, bits) => fp16Value(bits));
  for (let i = 0; i < narrow.length; i++) wide[i] = fp16Values[narrow[i]!]!;
}

function fp16Value(bits: number): number {
  const sign = bits >> 15 ? -1 : 1;
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  if (exponent === 31) return fraction ? Number.NaN : sign * Number.POSITIVE_INFINITY;
  return exponent === 0 ? sign * fraction * 2 ** -14 : sign * (1 + fraction) * 2 ** (exponent - 15);
}

/** The bytes of an fp32 file, in pieces that are views of the tensors. */
export function encodeSafetensors(tensors: ReadonlyMap<string, Tensor>): Uint8Array[] {
  const shapes = new Map([...tensors].map(([name, { dims }]) => [name, dims]));
  return [encodeHeader(shapes, "F32"), ...[...tensors.values()].map(({ data }) => bytesOf(data))];
}

/** The start of a file. The tensors' bytes follow it, in the same order. */
export function encodeHeader(shapes: ReadonlyMap<string, readonly number[]>, dtype: "F32" | "BF16"): Uint8Array {
  const header: Record<string, unknown> = { __metadata__: { format: "pt" } };
  let offset = 0;
  for (const [name, shape] of shapes) {
    const end = offset + sizeOf(shape) * (dtype === "F32" ? 4 : 2);
    header[name] = { dtype, shape, data_offsets: [offset, end] };
    offset = end;
  }
  const json = JSON.stringify(header);
  const length = Math.ceil(Buffer.byteLength(json) / 8) * 8;
  const start = Buffer.alloc(LENGTH_BYTES + length, " ");
  start.writeBigUInt64LE(BigInt(length));
  start.write(json, LENGTH_BYTES);
  return start;
}
