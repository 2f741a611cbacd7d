// The server's side of the protobuf encoding, to and from the shapes that JSON has.
import protobuf from "protobufjs";

const { root } = protobuf.parse(
  `syntax = "proto3";
  message Request {
    string model_id = 1; int32 seq_id = 2; repeated Datum data = 3; string loss_fn = 4; bool forward_only = 6;
  }
  message Datum { repeated Chunk model_input = 1; map<string, Tensor> loss_fn_inputs = 2; }
  message Chunk { Bytes encoded_text = 1; }
  message Bytes { bytes tokens = 1; }
  message Tensor { bytes dense = 1; int32 dtype = 3; repeated int64 shape = 4; }
  message Output { string type = 1; repeated Record records = 2; map<string, double> metrics = 3; }
  message Record { map<string, Batched> fields = 2; int64 count = 3; }
  message Batched { bytes data = 1; bytes offsets = 2; int32 dtype = 3; }
  message Sample { repeated Sequence sequences = 1; bytes prompt = 2; Top top = 3; Tensor targets = 5; }
  message Sequence { int32 reason = 1; bytes tokens = 2; bytes logprobs = 3; }
  message Top { bytes ids = 1; bytes logprobs = 2; uint32 k = 3; uint32 length = 4; }`,
  { keepCase: true },
);

const own = (bytes: Uint8Array) => new Uint8Array(bytes).buffer;
const floats = (values) => Buffer.from(Float32Array.from(values, (value: number | null) => value ?? Number.NaN).buffer);
const ints = (values) => Buffer.from(Int32Array.from(values).buffer);
const encode = (type: string, message: object) => root.lookupType(type).encode(message).finish();

export function decodePass(body: Uint8Array) {
  const type = root.lookupType("Request");
  const { model_id, seq_id, data, loss_fn, forward_only } = type.toObject(type.decode(body));
  const numbers = ({ dense, dtype }) =>
    dtype === 1 ? [...new Float32Array(own(dense))] : Array.from(new BigInt64Array(own(dense)), Number);
  const datums = data.map(({ model_input, loss_fn_inputs }) => ({
    model_input: { chunks: [{ tokens: [...new Int32Array(own(model_input[0].encoded_text.tokens))] }] },
    loss_fn_inputs: Object.fromEntries(
      Object.keys(loss_fn_inputs).map((name) => [name, { data: numbers(loss_fn_inputs[name]) }]),
    ),
  }));
  return { model_id, seq_id, [forward_only ? "forward_input" : "forward_backward_input"]: { data: datums, loss_fn } };
}

/** Each datum has a record of its own, as they do where their widths differ. */
export function encodePassResult({ loss_fn_outputs, metrics }) {
  const records = loss_fn_outputs.map(({ logprobs: { data } }) => {
    const offsets = Buffer.from(BigInt64Array.of(0n, BigInt(4 * data.length)).buffer);
    return { count: 1, fields: { logprobs: { data: floats(data), offsets, dtype: 1 } } };
  });
  return encode("Output", { type: "ArrayRecord", records, metrics });
}

export function encodeSample({
  sequences: [sequence],
  prompt_logprobs,
  topk_prompt_logprobs: rows,
  target_prompt_logprobs: targets,
}) {
  const k = rows?.at(-1).length;
  const cells = rows?.flatMap((row) => row ?? new Array(k).fill([0, -99999]));
  const { stop_reason, tokens, logprobs } = sequence;
  return encode("Sample", {
    sequences: [{ reason: Number(stop_reason === "length"), tokens: ints(tokens), logprobs: floats(logprobs) }],
    prompt: floats(prompt_logprobs ?? []),
    top: rows && {
      k,
      length: rows.length,
      ids: ints(cells.map(([id]) => id)),
      logprobs: floats(cells.map(([, logprob]) => logprob)),
    },
    targets: targets && { dense: floats(targets.data), dtype: 1, shape: targets.shape },
  });
}
