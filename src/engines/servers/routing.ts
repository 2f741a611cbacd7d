// Expert routing, from each server's encoding to rows of the narrowest type that holds them.
import { messageOf } from "../../trace/errors.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { SampleEnd, SampleRequest } from "../sampler.ts";
import type { UpstreamServer } from "../upstream.ts";

/** A base64 .npy file, prime-rl's object, or lists of `[row][layer][k]`. */
export type VllmRouting = string | { data: string; shape: number[]; start?: number; dtype?: string } | number[][][];

type ExpertIds = Uint8Array | Uint16Array | Int32Array;

interface Rows {
  experts: ExpertIds;
  layers: number;
  topK: number;
  /** The position of the first row, where the encoding says. */
  start?: number | undefined;
}

const ARRAY_TYPES: Record<string, (new (bytes: ArrayBuffer) => ExpertIds) | undefined> = {
  uint8: Uint8Array,
  "|u1": Uint8Array,
  uint16: Uint16Array,
  "<u2": Uint16Array,
  int32: Int32Array,
  "<i4": Int32Array,
};

function idsOf(bytes: Buffer, dtype: string): ExpertIds {
  const ArrayType = ARRAY_TYPES[dtype];
  if (!ArrayType) throw new Error(`its type is ${dtype}`);
  // The copy is aligned, and does not keep Node's shared buffer pool alive.
  return new ArrayType(new Uint8Array(bytes).buffer);
}

function shaped(experts: ExpertIds, shape: number[], start?: number): Rows {
  const [rows = 0, layers = 0, topK = 0] = shape;
  if (shape.length !== 3 || experts.length !== rows * layers * topK) {
    throw new Error(`${experts.length} ids do not have the shape [${shape}]`);
  }
  return { experts, layers, topK, start };
}

function fromNpy(file: Buffer): Rows {
  if (file.toString("latin1", 0, 6) !== "\x93NUMPY") throw new Error("it is not a .npy file");
  const lengthBytes = file[6] === 1 ? 2 : 4;
  const dataStart = 8 + lengthBytes + file.readUIntLE(8, lengthBytes);
  const header = file.toString("latin1", 8 + lengthBytes, dataStart);
  const match = /'descr': '(.+?)', 'fortran_order': False, 'shape': \((.+?)\)/.exec(header);
  if (!match) throw new Error(`its .npy header is ${header.trim()}`);
  return shaped(idsOf(file.subarray(dataStart), match[1]!), match[2]!.split(",").map(Number));
}

/** Builds that send lists keep the prompt's rows apart from the completion's. */
export function vllmRows(routing: VllmRouting, promptRows?: number[][][] | null): Rows {
  if (typeof routing === "string") return fromNpy(Buffer.from(routing, "base64"));
  if (!Array.isArray(routing)) {
    return shaped(idsOf(Buffer.from(routing.data, "base64"), routing.dtype ?? "uint8"), routing.shape, routing.start);
  }
  const rows = (promptRows ?? []).concat(routing);
  const shape = [rows.length, rows[0]?.length ?? 0, rows[0]?.[0]?.length ?? 0];
  return shaped(Int32Array.from(rows.flat(2)), shape, promptRows ? 0 : undefined);
}

/** SGLang sends bare int32s, so the shape comes from the same two config keys that it reads. */
export function sglangRows(base64: string, config: JsonObject): Rows {
  const { num_hidden_layers: layers, num_experts_per_tok: topK } = (config.text_config ?? config) as JsonObject;
  if (typeof layers !== "number" || typeof topK !== "number") {
    throw new Error("the model's config.json lacks num_hidden_layers or num_experts_per_tok");
  }
  return { experts: idsOf(Buffer.from(base64, "base64"), "int32"), layers, topK };
}

function narrowed(experts: ExpertIds): Uint8Array | Uint16Array {
  if (experts instanceof Uint8Array) return experts;
  let bits = 0;
  for (let index = 0; index < experts.length; index++) bits |= experts[index]!;
  if (bits >>> 16 !== 0) throw new Error("an expert id is outside 0 to 65535");
  return bits < 256 ? new Uint8Array(experts) : new Uint16Array(experts);
}

/** The rows from `routingFrom` up to the last sampled token, whether or not the server skipped the earlier ones. */
export function checkedRouting(
  server: UpstreamServer,
  request: SampleRequest,
  sampled: number,
  decode: () => Rows,
): SampleEnd["routing"] {
  const from = request.routingFrom ?? 0;
  const end = request.prompt.length + sampled - 1;
  try {
    const { experts, layers, topK, start: stated } = decode();
    const width = layers * topK;
    const rows = experts.length / width;
    const start = stated ?? (rows === end - from ? from : 0);
    // Rows are placed by counting, so any other count would put them beside the wrong tokens.
    const surplus = start + rows - end;
    if (start > from || !(surplus === 0 || (surplus === 1 && stated !== undefined))) {
      throw new Error(`${rows} rows do not cover positions ${from} to ${end - 1}`);
    }
    const wanted = experts.slice((from - start) * width, (end - start) * width);
    return { experts: narrowed(wanted), layers, topK, start: from };
  } catch (error) {
    throw server.badReply(`has expert routing that cannot be used: ${messageOf(error)}`);
  }
}
