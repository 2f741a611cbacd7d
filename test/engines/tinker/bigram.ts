// A model with exact gradients that costs nothing to run: a table of logits for each previous token.
import { streamKey, uniform } from "../../../src/engines/embedded/random.ts";

export const VOCABULARY = 100;

const BASE = Float64Array.from({ length: VOCABULARY ** 2 }, (_, i) => 6 * uniform(streamKey(7, 0), i));

export interface Adam {
  learning_rate: number;
  beta1: number;
  beta2: number;
  eps: number;
}

export function freshTable() {
  const zeros = () => new Float64Array(BASE.length);
  return { change: zeros(), gradient: zeros(), first: zeros(), second: zeros(), steps: 0 };
}

export type Table = ReturnType<typeof freshTable>;

export function logprobsAfter({ change }: Table, token: number, temperature = 1) {
  const at = token * VOCABULARY;
  const logits = BASE.slice(at, at + VOCABULARY).map((logit, id) => (logit + change[at + id]!) / temperature);
  const total = Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit), 0));
  return logits.map((logit) => logit - total);
}

export function likeliestFirst(logprobs: Float64Array) {
  return [...logprobs.entries()].sort((a, b) => b[1] - a[1]);
}

/** Adds the gradient of slope × logprob. */
export function addGradient(table: Table, token: number, target: number, slope: number) {
  for (const [id, logprob] of logprobsAfter(table, token).entries()) {
    table.gradient[token * VOCABULARY + id]! += slope * (Number(id === target) - Math.exp(logprob));
  }
}

/** Returns the gradient's norm. */
export function takeStep(table: Table, { learning_rate, beta1, beta2, eps }: Adam, divisor: number) {
  const { change, gradient, first, second } = table;
  const steps = ++table.steps;
  const [firstScale, secondScale] = [1 - beta1 ** steps, 1 - beta2 ** steps];
  let squares = 0;
  for (let i = 0; i < change.length; i++) {
    const slope = gradient[i]! / divisor;
    squares += slope ** 2;
    first[i] = beta1 * first[i]! + (1 - beta1) * slope;
    second[i] = beta2 * second[i]! + (1 - beta2) * slope ** 2;
    change[i]! -= (learning_rate * first[i]!) / firstScale / (Math.sqrt(second[i]! / secondScale) + eps);
  }
  gradient.fill(0);
  return Math.sqrt(squares);
}

export interface Sampling {
  max_tokens: number;
  temperature?: number;
  top_k?: number;
  top_p?: number;
  seed?: number;
  stop?: number[];
}

/** Its logprobs are tempered. */
export function generate(table: Table, prompt: number[], sampling: Sampling) {
  const { max_tokens, temperature = 1, top_k = -1, top_p = 1, seed = Math.random() * 2 ** 31, stop = [] } = sampling;
  const [tokens, logprobs] = [[], []] as [number[], number[]];
  while (tokens.length < max_tokens && !stop.includes(tokens.at(-1)!)) {
    const ranked = likeliestFirst(logprobsAfter(table, tokens.at(-1) ?? prompt.at(-1)!, temperature || 1));
    const isGreedy = temperature === 0 || top_k === 1 || top_p < 0.01;
    let left = isGreedy ? 0 : uniform(streamKey(Math.floor(seed), 1), tokens.length);
    const [token, logprob] = ranked.find(([, logprob]) => {
      left -= Math.exp(logprob);
      return left < 1e-9;
    })!;
    tokens.push(token);
    logprobs.push(logprob);
  }
  return { tokens, logprobs, stop_reason: stop.includes(tokens.at(-1)!) ? "stop" : "length" };
}
