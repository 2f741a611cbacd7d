// Branches as a trainer takes them.
import { indicesTo, joinTokens, leavesOf, rewardOf, tokensOf } from "../trace/graph.ts";
import { routingOf } from "../trace/routing.ts";
import type { Call, Routing, SamplingMask, Trace, TraceInfo, TraceNode } from "../trace/trace.ts";
import { routedExperts, shortFloats } from "./arrays.ts";

export interface Sample {
  /** The base model whose tokens these are. */
  model: string | undefined;
  tokens: Uint32Array;
  /** The next three are parallel to `tokens`. The mask is 1 where a token was sampled and trains in this sample. */
  mask: Uint8Array;
  /** 0 outside the mask. */
  logprobs: Float32Array;
  advantages?: Float32Array;
  /** One count for each of `tokens`, and 0 where there is no mask. */
  samplingMask?: SamplingMask;
  routing?: Routing;
  /** The calls whose tokens train here, each with where its completion lies. */
  calls: { call: Call; start: number; end: number }[];
}

export type SkipReason = "no_sampled_tokens" | "trained_in_another_branch" | "abandoned_compaction";

/** Why a trace is not the policy's own work, if it is not. An eval gives rewards to the agents that it trains. */
export function whyUntrained({ run, agent, rewards, extra }: TraceInfo): string | undefined {
  if (run !== undefined && !rewards && agent === "judge") return "judge";
  if (run !== undefined && !rewards && agent === "user") return "simulated_user";
  return extra?.trainable === false ? "untrained_agent" : undefined;
}

/**
 * One sample for each branch. A reply that branches share trains in the first of them and is context in the rest,
 * so each sampled token trains once.
 */
export function samplesOf(trace: Trace): { samples: Sample[]; skipped: SkipReason[] } {
  const callOf = new Map(trace.calls.map((call) => [call.node, call]));
  const trained = new Set<number>();
  const samples: Sample[] = [];
  const skipped: SkipReason[] = [];
  for (const leaf of leavesOf(trace)) {
    if (trace.nodes[leaf]!.extra?.abandoned) {
      skipped.push("abandoned_compaction");
      continue;
    }
    const indices = indicesTo(trace, leaf);
    const sampled = indices.filter((index) => trace.nodes[index]!.logprobs.length > 0);
    const trains = new Set(sampled.filter((index) => !trained.has(index)));
    for (const index of trains) trained.add(index);
    if (trains.size > 0) samples.push(sampleOf(trace, indices, trains, callOf));
    else skipped.push(sampled.length > 0 ? "trained_in_another_branch" : "no_sampled_tokens");
  }
  return { samples, skipped };
}

function sampleOf(trace: Trace, indices: number[], trains: Set<number>, callOf: Map<number | undefined, Call>): Sample {
  const path = indices.map((index) => trace.nodes[index]!);
  const tokens = tokensOf(path);
  const sample: Sample = {
    model: path[0]!.model,
    tokens,
    mask: new Uint8Array(tokens.length),
    logprobs: new Float32Array(tokens.length),
    routing: routingOf(path),
    calls: [],
  };
  const masked: { node: TraceNode; start: number }[] = [];
  let end = 0;
  for (const [depth, node] of path.entries()) {
    end += node.tokens.length;
    if (!trains.has(indices[depth]!)) continue;
    const start = end - node.logprobs.length;
    sample.mask.fill(1, start, end);
    sample.logprobs.set(node.logprobs, start);
    if (node.advantages) {
      sample.advantages ??= new Float32Array(tokens.length);
      sample.advantages.set(node.advantages, start);
    }
    if (node.samplingMask) masked.push({ node, start });
    const call = callOf.get(indices[depth]);
    if (call) sample.calls.push({ call, start, end });
  }
  if (masked.length > 0) {
    const counts = new Uint32Array(tokens.length);
    for (const { node, start } of masked) counts.set(node.samplingMask!.counts, start);
    sample.samplingMask = { ids: joinTokens(masked.map(({ node }) => node.samplingMask!.ids)), counts };
  }
  return sample;
}

/** A sample as a row of `export --format samples`. */
export function sampleRow({ info }: Trace, sample: Sample): object {
  const { tokens, routing, samplingMask, advantages } = sample;
  return {
    trace: info.id,
    task: info.task ?? null,
    group: info.group ?? null,
    reward: rewardOf(info),
    model: sample.model ?? null,
    token_ids: Array.from(tokens),
    mask: Array.from(sample.mask, Boolean),
    logprobs: shortFloats(sample.logprobs),
    advantages: advantages && shortFloats(advantages),
    sampling_mask: samplingMask && survivorsByToken(samplingMask),
    routed_experts: routing && routedExperts(routing),
    calls: sample.calls.map(({ call, start, end }) => ({
      id: call.id,
      start,
      end,
      version: call.version ? `${call.version.adapter}@${call.version.number}` : (call.policyVersion ?? null),
      temperature: call.settings.temperature ?? null,
      logprob_kind: call.logprobKind ?? null,
      finish_reason: call.finishReason ?? null,
      flags: call.flags,
    })),
  };
}

function survivorsByToken({ ids, counts }: SamplingMask): (number[] | null)[] {
  let end = 0;
  return Array.from(counts, (count) => {
    end += count;
    return count === 0 ? null : Array.from(ids.subarray(end - count, end));
  });
}
