// The protobuf encoding, with the fields that we use. Arrays travel as little-endian bytes.
import protobuf from "protobufjs";
import { bytesOf } from "../embedded/tensor.ts";
import type { Pass, PassResult, Place, SampleResult, Tensor } from "./messages.ts";

export const PROTOBUF_TYPE = "application/x-protobuf";

const SCHEMA = `
  syntax = "proto3";
  message PassRequest {
    string modelId = 1; int32 seqId = 2; repeated Datum data = 3; string loss = 4;
    map<string, double> lossConfig = 5; bool forwardOnly = 6; map<string, Setting> taggedLossConfig = 7;
  }
  message Setting { oneof value { double number = 1; } }
  message Datum { repeated Chunk chunks = 1; map<string, Tensor> tensors = 2; }
  message Chunk { Text text = 1; }
  message Text { bytes tokens = 1; }
  message Tensor { oneof encoding { bytes dense = 1; } int32 dtype = 3; repeated int64 shape = 4; }
  message PassResult { repeated Record records = 2; map<string, double> metrics = 3; }
  message Record { map<string, Batch> fields = 2; }
  message Batch { bytes data = 1; bytes offsets = 2; int32 dtype = 3; }
  message SampleResult {
    repeated Sequence sequences = 1; bytes promptLogprobs = 2; Top top = 3; int32 cachedTokens = 4; Tensor targets = 5;
  }
  message Sequence { int32 stopReason = 1; bytes tokens = 2; bytes logprobs = 3; }
  message Top { bytes ids = 1; bytes logprobs = 2; uint32 k = 3; }
`;
const { root } = protobuf.parse(SCHEMA);
const [passRequest, passResult, sampleResult] = ["PassRequest", "PassResult", "SampleResult"].map((name) =>
  root.lookupType(name),
) as [protobuf.Type, protobuf.Type, protobuf.Type];

const DTYPE = { float32: 1, int64: 2, bfloat16: 4 };
const STOP_REASON_STOP = 0;

interface DecodedPass {
  records: { fields: Record<string, { data: Uint8Array; offsets: Uint8Array; dtype: number }> }[];
  metrics: Record<string, number>;
}

interface DecodedSample {
  sequences: { stopReason: number; tokens: Uint8Array; logprobs: Uint8Array }[];
  promptLogprobs: Uint8Array;
  top: { ids: Uint8Array; logprobs: Uint8Array; k: number } | null;
  cachedTokens: number;
  targets: { dense?: Uint8Array; dtype: number } | null;
}

/** A copy, since a field may start at any byte and a typed array may not. */
function aligned(bytes: Uint8Array): ArrayBuffer {
  return new Uint8Array(bytes).buffer;
}

function floatsOf(bytes: Uint8Array, dtype = DTYPE.float32): Float32Array {
  if (dtype === DTYPE.float32) return new Float32Array(aligned(bytes));
  if (dtype !== DTYPE.bfloat16) throw new Error(`its logprobs have the type ${dtype}`);
  return new Float32Array(Uint32Array.from(new Uint16Array(aligned(bytes)), (high) => high << 16).buffer);
}

function tensorMessage({ data, shape }: Tensor): object {
  if (data instanceof Float32Array) return { dense: bytesOf(data), dtype: DTYPE.float32, shape };
  const halves = new Uint32Array(2 * data.length);
  for (let i = 0; i < data.length; i++) halves[2 * i] = data[i]!;
  return { dense: bytesOf(halves), dtype: DTYPE.int64, shape };
}

function mapValues<Value>(record: Record<string, Value>, change: (value: Value) => object): object {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value)]));
}

export function passToProtobuf({ data, loss, lossConfig = {}, forwardOnly }: Pass, place: Place): Uint8Array {
  const datums = data.map(({ input, tensors }) => ({
    chunks: [{ text: { tokens: bytesOf(input) } }],
    tensors: mapValues(tensors, tensorMessage),
  }));
  // Newer servers read the tagged settings, and older ones the plain.
  const taggedLossConfig = mapValues(lossConfig, (number) => ({ number }));
  return passRequest.encode({ ...place, data: datums, loss, lossConfig, taggedLossConfig, forwardOnly }).finish();
}

export function passResultFromProtobuf(bytes: Uint8Array): PassResult {
  const { records, metrics } = passResult.decode(bytes) as unknown as DecodedPass;
  const logprobs = records.flatMap(({ fields }) => {
    const { data, offsets, dtype } = fields.logprobs!;
    const ends = Array.from(new BigInt64Array(aligned(offsets)), Number);
    return ends.slice(1).map((end, index) => floatsOf(data.subarray(ends[index], end), dtype));
  });
  return { logprobs, metrics };
}

export function sampleResultFromProtobuf(bytes: Uint8Array): SampleResult {
  const decoded = sampleResult.decode(bytes) as unknown as DecodedSample;
  const { sequences, promptLogprobs, top, cachedTokens, targets } = decoded;
  const { stopReason, tokens, logprobs } = sequences[0]!;
  return {
    tokens: new Uint32Array(aligned(tokens)),
    logprobs: floatsOf(logprobs),
    stopped: stopReason === STOP_REASON_STOP,
    cachedTokens,
    promptLogprobs: floatsOf(promptLogprobs),
    top: top ? { k: top.k, ids: new Uint32Array(aligned(top.ids)), logprobs: floatsOf(top.logprobs) } : undefined,
    targetLogprobs: targets?.dense ? floatsOf(targets.dense, targets.dtype) : undefined,
  };
}
