// Pairs as tokens, from a data file or from recorded traces.
import { type PairSide, pairsOfTraces, type TracePair } from "../../datasets/pairs/trace-pairs.ts";
import type { PreferenceExample } from "../../datasets/training-data/example.ts";
import { redactTrace } from "../../datasets/training-data/redaction.ts";
import { preferenceRows } from "../../datasets/training-data/rows.ts";
import type { Query } from "../../engines/learner.ts";
import type { Sides } from "../../objectives/preference.ts";
import { UsageError } from "../../trace/errors.ts";
import { pathTo } from "../../trace/graph.ts";
import { firstDifference } from "../../trace/match.ts";
import type { Trace, TraceNode, Version } from "../../trace/trace.ts";
import { queryOf } from "../sequences.ts";
import { examplesInFile, passesChecks } from "./checked-rows.ts";
import type { PlanContext } from "./method.ts";
import { maskedQuery } from "./micro-batches.ts";
import { type Kinship, kinshipOf } from "./preference-split.ts";

/** Both sides begin with the same prompt, and ask only for the logprobs of what follows it. */
export interface Pair extends Sides<Query> {
  kinship: Kinship;
  /** Kept, since later epochs and validations need the same numbers. */
  atStart?: Promise<PairLogprobs>;
}

export type PairLogprobs = Sides<Float32Array>;

/** A pair always runs by itself, so that its scores do not depend on what it was batched with. */
export function scorePair(
  { model, start }: PlanContext,
  version: Version | undefined,
  pair: Pair,
): Promise<PairLogprobs> {
  async function score(): Promise<PairLogprobs> {
    const [chosen, rejected] = await model.learner.score([pair.chosen, pair.rejected], { version });
    return { chosen: chosen!.logprobs, rejected: rejected!.logprobs };
  }
  if (version !== start) return score();
  pair.atStart ??= score();
  return pair.atStart;
}

export async function pairsInFile(context: PlanContext, path: string): Promise<Pair[]> {
  const pairs: Pair[] = [];
  for await (const example of examplesInFile(context, path)) {
    if (example.kind !== "preference") {
      throw new UsageError(`${example.place} has no chosen and rejected replies. For conversations, use --method sft.`);
    }
    const sides = await rendered(context, example);
    if (sides && isUsable(context, sides))
      pairs.push({ ...sides, kinship: kinshipOf(example.prompt, example.question) });
    if (pairs.length === context.settings.limit) break;
  }
  return pairs;
}

/** `traces` are one task's. Pairs with the same `cluster` stay on one side of a split. */
export async function pairsAmong(context: PlanContext, traces: Trace[], cluster: string | undefined): Promise<Pair[]> {
  const { settings, skip, redact } = context;
  const found = pairsOfTraces(traces, { by: settings.pairBy, agent: settings.agent, skip });
  // Redaction comes second, or it could make two prompts look the same.
  const shown = new Map<string, Trace>();
  for (const trace of found.length > 0 ? traces : []) {
    shown.set(trace.info.id, redact ? await redactTrace(trace, redact) : trace);
  }
  const pairs: Pair[] = [];
  for (const recorded of found) {
    const sides = await tokensOfPair(context, recorded, shown);
    if (sides && isUsable(context, sides)) pairs.push({ ...sides, kinship: kinshipOf(recorded.prompt, cluster) });
  }
  return pairs;
}

/** The ids that were sampled, unless another model or a relay wrote the replies, or redaction has changed them. */
async function tokensOfPair(
  context: PlanContext,
  pair: TracePair,
  traces: Map<string, Trace>,
): Promise<Sides<Query> | undefined> {
  const pathOf = ({ trace, call }: PairSide): TraceNode[] => pathTo(traces.get(trace)!, call.node);
  const path = pathOf(pair.chosen);
  const [winner, loser] = [path.at(-1)!, pathOf(pair.rejected).at(-1)!];
  const isOwn = pair.model === context.model.name;
  if (isOwn && winner.logprobs.length > 0 && loser.logprobs.length > 0) {
    const asSampled = ({ completion }: PairSide): Query => queryOf(pair.promptTokens, completion);
    return { chosen: asSampled(pair.chosen), rejected: asSampled(pair.rejected) };
  }
  const { tools = [], variables = {} } = path[0]!;
  const sides = await rendered(context, {
    kind: "preference",
    place: `trace ${pair.chosen.trace}`,
    prompt: path.slice(0, -1).map(({ message }) => message),
    chosen: [winner.message],
    rejected: [loser.message],
    tools,
    variables: isOwn ? variables : { ...variables, ...context.model.variables },
    now: traces.get(pair.chosen.trace)!.info.startedAt,
  });
  return sides && { chosen: asEnded(sides.chosen, pair.chosen), rejected: asEnded(sides.rejected, pair.rejected) };
}

/** A reply that ran into a token cap never chose the stop token that rendering gave it. */
function asEnded(query: Query, { call }: PairSide): Query {
  if (call.finishReason !== "length") return query;
  return { tokens: query.tokens.subarray(0, -1), positions: query.positions.subarray(0, -1) };
}

/** A fault in a file stops the training. A recorded pair with one is left out and counted. */
async function rendered(context: PlanContext, example: PreferenceExample): Promise<Sides<Query> | undefined> {
  const rows = await preferenceRows(context.model, example).catch((error: unknown) => {
    if (context.input.kind === "file" || !(error instanceof UsageError)) throw error;
    context.skip("check_unrenderable");
  });
  if (!rows || !(await passesChecks(context, example, [rows.chosen, rows.rejected]))) return undefined;
  return { chosen: maskedQuery(rows.chosen), rejected: maskedQuery(rows.rejected) };
}

/** Nothing is truncated, since the sides might differ only past the cut. */
function isUsable({ model, settings, skip }: PlanContext, { chosen, rejected }: Sides<Query>): boolean {
  const [one, other] = [chosen.tokens, rejected.tokens];
  if (Math.max(one.length, other.length) > (settings.maxLength ?? model.sampler.contextLength)) skip("too_long");
  else if (chosen.positions.length === 0 || rejected.positions.length === 0) skip("empty_side");
  else if (one.length === other.length && firstDifference(one, other, 0) < 0) skip("equal_sides");
  else return true;
  return false;
}
