// Picking a token takes a few plain passes over the vocabulary, and never a sort of it.
import type { SampleRequest } from "../../sampler.ts";
import { uniform } from "../random.ts";

export type Choosing = Omit<SampleRequest, "signal" | "version" | "maxTokens" | "stopTokens" | "seed">;

/** The model's next-token distribution, after the temperature. */
export interface Distribution {
  logits: Float32Array;
  probabilities: Float32Array;
}

export interface Choice {
  token: number;
  /** After the temperature, and before penalties and truncation, so that it is what a learner scores. */
  logprob: number;
  alternatives?: { token: number; logprob: number }[];
}

const LOWEST_TEMPERATURE = 1e-6;

/** What logits are multiplied by. Greedy decoding reports the logprobs of temperature 1. */
export function coldnessOf(temperature: number): number {
  return temperature === 0 ? 1 : 1 / Math.max(temperature, LOWEST_TEMPERATURE);
}

/** `randomKey` decides the draw. */
export function chooseToken(
  model: Distribution,
  settings: Choosing,
  reply: readonly number[],
  randomKey: number,
): Choice {
  const best = argmax(model.logits);
  const logTotal = model.logits[best]! - Math.log(model.probabilities[best]!);
  if (!Number.isFinite(logTotal))
    throw new Error("The model's output is not finite. Its weights or its adapter's are damaged.");
  const scored = (token: number): Choice => ({ token, logprob: model.logits[token]! - logTotal });

  const penalised = penalise(model.logits, settings, reply);
  const favourite = penalised ? argmax(penalised) : best;
  let token = favourite;
  if (settings.temperature > 0) {
    const weights = penalised?.map((logit) => Math.exp(logit - penalised[favourite]!)) ?? model.probabilities;
    token = draw(weights, favourite, 0, randomKey);
    // A winner that truncation keeps would also win among those kept, and the favourite is always kept.
    const least = token === favourite ? 0 : leastWeightKept(weights, weights[favourite]!, settings);
    if (weights[token]! < least) token = draw(weights, favourite, least, randomKey);
  }
  if (!settings.topLogprobs) return scored(token);
  return { ...scored(token), alternatives: largest(model.logits, settings.topLogprobs).map(scored) };
}

function argmax(values: Float32Array): number {
  let best = 0;
  let highest = values[0]!;
  for (let i = 1; i < values.length; i++) {
    if (values[i]! > highest) {
      best = i;
      highest = values[i]!;
    }
  }
  return best;
}

/** The indices of the `count` largest values, largest first. */
function largest(values: Float32Array, count: number): number[] {
  const found: number[] = [];
  for (let i = 0; i < values.length; i++) {
    let at = found.length;
    while (at > 0 && values[found[at - 1]!]! < values[i]!) at--;
    if (at === count) continue;
    found.splice(at, 0, i);
    found.length = Math.min(found.length, count);
  }
  return found;
}

/** A changed copy of the logits, if the settings change them. Only the repetition penalty counts the prompt. */
function penalise(logits: Float32Array, settings: Choosing, reply: readonly number[]): Float32Array | undefined {
  const { frequencyPenalty = 0, presencePenalty = 0, repetitionPenalty = 1, logitBias = {} } = settings;
  const biases = Object.entries(logitBias);
  if (frequencyPenalty === 0 && presencePenalty === 0 && repetitionPenalty === 1 && biases.length === 0)
    return undefined;
  const coldness = coldnessOf(settings.temperature);
  const changed = logits.slice();
  for (const [token, bias] of biases) changed[Number(token)]! += bias * coldness;
  for (const token of new Set([...settings.prompt, ...reply])) {
    changed[token]! *= changed[token]! > 0 ? 1 / repetitionPenalty : repetitionPenalty;
  }
  for (const token of reply) changed[token]! -= frequencyPenalty * coldness;
  for (const token of new Set(reply)) changed[token]! -= presencePenalty * coldness;
  return changed;
}

/** Top-k, then top-p of what is left, then min-p. Tokens tied with the last one kept are kept too. */
function leastWeightKept(weights: Float32Array, highest: number, { topK, topP, minP }: Choosing): number {
  let least = 0;
  if (topK > 0 && topK < weights.length) least = cutoff(weights, least, "count", () => topK);
  if (topP < 1) least = cutoff(weights, least, "mass", (total) => topP * total);
  return Math.max(least, minP * highest);
}

/** Positive floats sort as their bits do, so their leading bits make ordered buckets. */
const BUCKET_SHIFT = 19;
const buckets = new Float64Array(2 ** (31 - BUCKET_SHIFT));

/** Going down from the largest weight to `least`, the one at which their count or their mass reaches the goal. */
function cutoff(
  weights: Float32Array,
  least: number,
  measure: "count" | "mass",
  goalOf: (total: number) => number,
): number {
  const bits = new Int32Array(weights.buffer, weights.byteOffset, weights.length);
  const byMass = measure === "mass";
  buckets.fill(0);
  for (let i = 0; i < weights.length; i++) {
    if (weights[i]! >= least) buckets[bits[i]! >> BUCKET_SHIFT]! += byMass ? weights[i]! : 1;
  }
  let missing = goalOf(buckets.reduce((total, amount) => total + amount));
  let bucket = buckets.findLastIndex((amount) => amount > 0);
  while (bucket > 0 && buckets[bucket]! < missing) missing -= buckets[bucket--]!;

  const candidates: number[] = [];
  for (let i = 0; i < weights.length; i++) {
    if (bits[i]! >> BUCKET_SHIFT === bucket && weights[i]! > least) candidates.push(weights[i]!);
  }
  for (const weight of candidates.sort((a, b) => b - a)) {
    missing -= byMass ? weight : 1;
    if (missing <= 0) return weight;
  }
  return least;
}

/**
 * A race: each token arrives after an exponential wait divided by its weight, and the first wins. Rounding changes the
 * winner only in a dead heat, whereas in a running total it would shift every later token.
 */
function draw(weights: Float32Array, favourite: number, least: number, key: number): number {
  let winner = favourite;
  let earliest = -Math.log1p(-uniform(key, favourite)) / weights[favourite]!;
  for (let token = 0; token < weights.length; token++) {
    const weight = weights[token]!;
    // The wait is never below the uniform number behind it, which rules out nearly every token without a logarithm.
    const chance = uniform(key, token);
    if (chance >= earliest * weight || weight < least) continue;
    const arrival = -Math.log1p(-chance) / weight;
    if (arrival < earliest) {
      winner = token;
      earliest = arrival;
    }
  }
  return winner;
}
