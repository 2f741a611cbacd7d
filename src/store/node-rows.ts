// A node as a row: its arrays as blobs, and the rest as JSON.
import type { TraceNode } from "../trace/trace.ts";

export interface NodeRow {
  data: string;
  tokens: Uint8Array | null;
  logprobs: Uint8Array | null;
  advantages: Uint8Array | null;
  experts: Uint8Array | null;
  mask_ids: Uint8Array | null;
  mask_counts: Uint8Array | null;
}

/** Naming each field is several times faster than a rest pattern, and this type makes sure that none is forgotten. */
type NodeData = Record<Exclude<keyof TraceNode, "tokens" | "logprobs" | "advantages" | "samplingMask">, unknown>;

function blobOf(array: Uint8Array | Uint16Array | Uint32Array | Float32Array | undefined): Uint8Array | null {
  return array?.length ? new Uint8Array(array.buffer, array.byteOffset, array.byteLength) : null;
}

/** A copy, since a blob need not be aligned for a wider type. */
function bufferOf(blob: Uint8Array | null): ArrayBuffer {
  return new Uint8Array(blob ?? []).buffer;
}

export function nodeToRow(node: TraceNode): NodeRow {
  const { tokens, logprobs, advantages, routing, samplingMask } = node;
  const shape = routing && { layers: routing.layers, topK: routing.topK, bytes: routing.experts.BYTES_PER_ELEMENT };
  const { parent, message, sampled, fork, createdAt, tools, variables, model, extra } = node;
  const data: NodeData = { parent, message, sampled, fork, createdAt, tools, variables, model, extra, routing: shape };
  return {
    data: JSON.stringify(data),
    tokens: blobOf(tokens),
    logprobs: blobOf(logprobs),
    advantages: blobOf(advantages),
    experts: blobOf(routing?.experts),
    mask_ids: blobOf(samplingMask?.ids),
    mask_counts: blobOf(samplingMask?.counts),
  };
}

export function rowToNode(row: NodeRow): TraceNode {
  const { routing: shape, ...node } = JSON.parse(row.data);
  node.tokens = new Uint32Array(bufferOf(row.tokens));
  node.logprobs = new Float32Array(bufferOf(row.logprobs));
  if (row.advantages) node.advantages = new Float32Array(bufferOf(row.advantages));
  if (shape) {
    const experts = shape.bytes === 1 ? new Uint8Array(bufferOf(row.experts)) : new Uint16Array(bufferOf(row.experts));
    node.routing = { experts, layers: shape.layers, topK: shape.topK };
  }
  if (row.mask_counts) {
    const ids = new Uint32Array(bufferOf(row.mask_ids));
    node.samplingMask = { ids, counts: new Uint32Array(bufferOf(row.mask_counts)) };
  }
  return node;
}
