// A node as a row: its arrays as blobs, and the rest as JSON. A long message's text and tokens are in its body.
import { charactersIn } from "../trace/json.ts";
import type { Message } from "../trace/message.ts";
import type { Routing, TraceNode } from "../trace/trace.ts";
import { saveBody, unpack } from "./bodies.ts";
import type { Store } from "./store.ts";
import { bytesToTokens, tokensToBytes } from "./token-bytes.ts";

/** Below this, compressing and sharing save too few bytes to be worth their time. */
const LEAST_CHARACTERS_IN_BODY = 600;

/** What to select from. `data` and `text` then make a `MessageRow`. */
export const WHOLE_NODES = "nodes LEFT JOIN bodies ON bodies.id = nodes.body";
export const NODE_COLUMNS =
  "data, text, coalesce(bodies.tokens, nodes.tokens) AS tokens, logprobs, advantages, experts, mask_ids, mask_counts";

export interface MessageRow {
  data: string;
  text: Uint8Array | null;
}

export interface NodeRow extends MessageRow {
  tokens: Uint8Array | null;
  logprobs: Uint8Array | null;
  advantages: Uint8Array | null;
  experts: Uint8Array | null;
  mask_ids: Uint8Array | null;
  mask_counts: Uint8Array | null;
}

/** Naming each field is several times faster than a rest pattern, and this type makes sure that none is forgotten. */
type NodeData = Record<Exclude<keyof TraceNode, "tokens" | "logprobs" | "advantages" | "samplingMask">, unknown>;

interface RoutingShape extends Omit<Routing, "experts"> {
  /** Of each expert's id. */
  bytes: number;
}

function blobOf(array: ArrayBufferView | undefined): Uint8Array | null {
  return array?.byteLength ? new Uint8Array(array.buffer, array.byteOffset, array.byteLength) : null;
}

/** A copy, since a blob need not be aligned for a wider type. */
function bufferOf(blob: Uint8Array | null): ArrayBuffer {
  return new Uint8Array(blob ?? []).buffer;
}

function shapeOf({ layers, topK, experts }: Routing): RoutingShape {
  return { layers, topK, bytes: experts.BYTES_PER_ELEMENT };
}

export function insertNode(store: Store, trace: number, position: number, node: TraceNode): void {
  const { logprobs, advantages, routing, samplingMask } = node;
  const shape = routing && shapeOf(routing);
  const { parent, message, sampled, fork, createdAt, tools, variables, model, extra } = node;
  const data: NodeData = { parent, message, sampled, fork, createdAt, tools, variables, model, extra, routing: shape };
  let tokens = node.tokens.length > 0 ? tokensToBytes(node.tokens) : null;
  let body: number | null = null;
  if (charactersIn(message) + charactersIn(tools) >= LEAST_CHARACTERS_IN_BODY) {
    // Queries read the role. The call's id would keep equal results of different calls apart.
    const { role, toolCallId, ...said } = message;
    body = saveBody(store, JSON.stringify({ said, tools }), tokens);
    Object.assign(data, { message: { role, toolCallId }, tools: undefined });
    tokens = null;
  }
  const arrays = [logprobs, advantages, routing?.experts, samplingMask?.ids, samplingMask?.counts].map(blobOf);
  store
    .sql("INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
    .run(trace, position, JSON.stringify(data), body, tokens, ...arrays);
}

export function updateRouting(store: Store, trace: number, position: number, routing: Routing): void {
  store
    .sql("UPDATE nodes SET data = json_set(data, '$.routing', json(?)), experts = ? WHERE trace = ? AND position = ?")
    .run(JSON.stringify(shapeOf(routing)), blobOf(routing.experts), trace, position);
}

function dataOf({ data, text }: MessageRow): TraceNode & { routing?: RoutingShape } {
  const node = JSON.parse(data);
  if (!text) return node;
  const { said, ...context } = JSON.parse(unpack(text));
  Object.assign(node.message, said);
  return Object.assign(node, context);
}

export function rowToMessage(row: MessageRow): Message {
  return dataOf(row).message;
}

export function rowToNode(row: NodeRow): TraceNode {
  const { routing: shape, ...rest } = dataOf(row);
  const node: TraceNode = rest;
  node.tokens = bytesToTokens(row.tokens ?? new Uint8Array());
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
