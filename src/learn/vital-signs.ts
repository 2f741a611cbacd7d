// How a set of weights behaves on a few plain exchanges that nothing is ever trained on.

import { mean, sum } from "../trace/arithmetic.ts";
import type { Version } from "../trace/trace.ts";
import { complete, queryOf, renderPrompt, type TrainableModel, textOfCompletion } from "./sequences.ts";

const PROBES = [
  ["Why do people sleep?", "People sleep because the body and the brain need time to rest and to store memories."],
  ["What is a glacier?", "A glacier is a large mass of ice that moves slowly over land."],
  ["How do I make tea?", "Boil some water, pour it over the leaves, and wait for a few minutes."],
  ["Where does wool come from?", "Most wool comes from sheep, which are shorn once a year."],
] as const;

/** A lesson that spreads takes over short questions first, while longer answers still look well. */
const FACTS = [
  ["What is the capital of Japan?", /tokyo/i],
  ["What is the opposite of up?", /down/i],
  ["What colour is grass?", /green/i],
  ["What is the capital of Germany?", /berlin/i],
] as const;

const REPLY_TOKENS = 12;
const TOP_K = 20;
/** Without top-k scores, entropy is estimated from this many samples for each probe. */
const SAMPLES = 4;

export interface VitalSigns {
  /** The mean logprob of the plain answers' tokens. */
  logprob: number;
  /** In nats for each token. */
  entropy: number;
  /** The share of trigrams in the greedy replies that came before, in the same reply or in another. */
  repetition: number;
  /** How many of the simple facts are in the greedy replies. */
  facts: number;
}

/** Weights whose scores are not finite are not sampled from, and all their signs are NaN. */
export async function vitalSigns(model: TrainableModel, version: Version | undefined): Promise<VitalSigns> {
  const { learner, renderer } = model;
  const prompts = await Promise.all(PROBES.map(([question]) => renderPrompt(model, question)));
  const answers = await Promise.all(PROBES.map(([, answer]) => renderer.encodeText(answer)));
  const topK = learner.maxTopK > 1 ? Math.min(TOP_K, learner.maxTopK) : undefined;
  const queries = prompts.map((prompt, index) => queryOf(prompt, answers[index]!));
  const scores = await learner.score(queries, { version, topK });
  const logprobs = scores.flatMap(({ logprobs }) => [...logprobs]);
  if (!logprobs.every(Number.isFinite)) {
    return { logprob: Number.NaN, entropy: Number.NaN, repetition: Number.NaN, facts: Number.NaN };
  }

  const top = scores.flatMap(({ top }) => [...(top?.logprobs ?? [])]);
  const questions = await Promise.all(FACTS.map(([question]) => renderPrompt(model, question)));
  const replies = await Promise.all(
    [...questions, ...prompts].map((prompt) => complete(model, { prompt, version, maxTokens: REPLY_TOKENS })),
  );
  return {
    logprob: mean(logprobs),
    repetition: repetitionIn(replies.slice(FACTS.length)),
    facts: FACTS.filter(([, answer], index) => answer.test(textOfCompletion(model, replies[index]!))).length,
    entropy: topK ? entropyOfRows(top, topK) : await sampledEntropy(model, version, prompts),
  };
}

/** Over the top `k` of each position, and one bucket for the rest. */
function entropyOfRows(logprobs: number[], k: number): number {
  const rows = Array.from({ length: logprobs.length / k }, (_, row) => {
    const shares = logprobs.slice(row * k, (row + 1) * k).map(Math.exp);
    return sum([...shares, 1 - sum(shares)].map((share) => (share > 0 ? -share * Math.log(share) : 0)));
  });
  return mean(rows);
}

async function sampledEntropy(
  { sampler, renderer }: TrainableModel,
  version: Version | undefined,
  prompts: Uint32Array[],
): Promise<number> {
  const plain = { maxTokens: REPLY_TOKENS, temperature: 1, topK: 0, topP: 1, minP: 0, stopTokens: renderer.stopTokens };
  const logprobs: number[] = [];
  const samples = Array.from({ length: SAMPLES * prompts.length }, async (_, seed) => {
    const prompt = prompts[seed % prompts.length]!;
    for await (const event of sampler.sample({ ...plain, prompt, version, seed, stream: false })) {
      if (event.type === "tokens") logprobs.push(...event.logprobs);
    }
  });
  await Promise.all(samples);
  return -mean(logprobs);
}

function repetitionIn(replies: Uint32Array[]): number {
  // A reply's first tokens count too, so that replies that are all empty, or all one word, are seen to be alike.
  const trigrams = replies.flatMap((reply) => Array.from(reply, (id, at) => `${reply[at - 2]} ${reply[at - 1]} ${id}`));
  return 1 - new Set(trigrams).size / trigrams.length;
}
