// A node's per-token arrays, both ways, and the rules that a file's graph must keep.

import type { Fields } from "../../dialects/settings.ts";
import { sum } from "../../trace/arithmetic.ts";
import type { Trace, TraceNode } from "../../trace/trace.ts";
import { shortFloats } from "../arrays.ts";
import type { WireNode } from "./schema.ts";

export function writeTokens({ tokens, logprobs, advantages }: TraceNode): Fields {
  return {
    token_ids: Array.from(tokens),
    mask: new Array(tokens.length).fill(false).fill(true, tokens.length - logprobs.length),
    logprobs: writeFloats(logprobs),
    advantages: advantages && writeFloats(advantages),
  };
}

function writeFloats(values: Float32Array): (number | string)[] {
  return shortFloats(values).map((value) => (Number.isFinite(value) ? value : String(value)));
}

export function readTokens(node: WireNode, place: string): Pick<TraceNode, "tokens" | "logprobs" | "advantages"> {
  const tokens = Uint32Array.from(node.token_ids ?? []);
  const mask = node.mask ?? [];
  const count = mask.filter(Boolean).length;
  if (mask.length !== tokens.length)
    throw new Error(`${place} has ${tokens.length} token_ids and a mask of ${mask.length}.`);
  if (count > 0 && !node.sampled) throw new Error(`${place} is not sampled, but its mask marks tokens as sampled.`);
  if (mask.includes(false, mask.length - count)) throw new Error(`${place}.mask must be true only at its end.`);

  function floats(name: "logprobs" | "advantages"): Float32Array | undefined {
    const values = node[name];
    if (!values?.length) return undefined;
    if (values.length !== count) throw new Error(`${place} has ${values.length} ${name} for ${count} sampled tokens.`);
    return new Float32Array(values.map((value) => Number(value ?? Number.NaN)));
  }
  const logprobs = floats("logprobs") ?? new Float32Array(count).fill(Number.NaN);
  return { tokens, logprobs, advantages: floats("advantages") };
}

export function checkGraph({ nodes, calls }: Trace, place: string): void {
  for (const [index, node] of nodes.entries()) {
    const fault = faultIn(node, index);
    if (fault) throw new Error(`${place}nodes.${index} ${fault}.`);
  }
  const made = new Set<number>();
  for (const [index, { node }] of calls.entries()) {
    if (node === undefined) continue;
    if (!nodes[node]?.sampled)
      throw new Error(`${place}calls.${index} names node ${node}, which is not a sampled one.`);
    if (made.has(node)) throw new Error(`${place}calls.${index} names node ${node}, as an earlier call does.`);
    made.add(node);
  }
}

function faultIn(node: TraceNode, index: number): string | undefined {
  const { parent, routing, samplingMask: mask } = node;
  if (parent !== undefined && parent >= index) return `has the parent ${parent}, which does not come before it`;
  if (node.sampled && node.message.role !== "assistant") return "is sampled, but is not an assistant's message";
  if (routing && routing.experts.length !== node.tokens.length * routing.layers * routing.topK) {
    return "needs one row of routed experts for each token";
  }
  const survivors = mask && sum(mask.counts);
  if (mask && (mask.counts.length !== node.logprobs.length || survivors !== mask.ids.length)) {
    return "has a sampling mask that does not fit its sampled tokens";
  }
  return undefined;
}
