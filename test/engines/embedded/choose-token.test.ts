import fc from "fast-check";
import { expect, test } from "vitest";
import { streamKey } from "../../../src/engines/embedded/random.ts";
import { chooseToken } from "../../../src/engines/embedded/sampling/choose-token.ts";
import type { SampleRequest } from "../../../src/engines/sampler.ts";
import { expectClose, sampleRequest } from "../sampler-contract.ts";

const total = (values: number[]) => values.reduce((sum, value) => sum + value, 0);
const normalised = (weights: number[]) => weights.map((weight) => weight / total(weights));

function distribution(logits: number[]) {
  return { logits: Float32Array.from(logits), probabilities: Float32Array.from(normalised(logits.map(Math.exp))) };
}

function frequencies(logits: number[], settings: Partial<SampleRequest>, draws: number) {
  const [model, request] = [distribution(logits), sampleRequest([0], { temperature: 1, ...settings })];
  const counts = logits.map(() => 0);
  for (let draw = 0; draw < draws; draw++) counts[chooseToken(model, request, [], streamKey(1, draw)).token]!++;
  return normalised(counts);
}

test("tokens are drawn as often as they are likely", () => {
  const likelihoods = [0.1, 0.5, 0.02, 0.3, 0.08];
  expectClose(frequencies(likelihoods.map(Math.log), {}, 20_000), likelihoods, 0.01);
  expectClose(
    frequencies(likelihoods.map(Math.log), { logitBias: { 1: -100 } }, 10_000),
    [0.2, 0, 0.04, 0.6, 0.16],
    0.015,
  );
});

test("top-k, top-p and min-p keep the tokens that a full sort keeps", () => {
  const logits = fc.uniqueArray(fc.nat(100), { minLength: 2, maxLength: 8 }).map((all) => all.map((n) => n / 100));
  const settings = fc.record({
    topK: fc.nat(9),
    topP: fc.constantFrom(1, 0.83, 0.37),
    minP: fc.constantFrom(0, 0.6),
  });
  const property = fc.property(logits, settings, (logits, { topK, topP, minP }) => {
    const ranked = [...logits.keys()].sort((a, b) => logits[b]! - logits[a]!).slice(0, topK || undefined);
    const shares = normalised(ranked.map((token) => Math.exp(logits[token]!)));
    const kept = ranked.filter((_, rank) => total(shares.slice(0, rank)) < topP && shares[rank]! >= minP * shares[0]!);
    const drawn = frequencies(logits, { topK, topP, minP }, 150);
    expect([...drawn.keys()].filter((token) => drawn[token]! > 0)).toEqual(kept.sort((a, b) => a - b));
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});

test.each([
  [{}, 0],
  [{ repetitionPenalty: 2 }, 3],
  [{ presencePenalty: 0.3, logitBias: { 0: -1 } }, 1],
  [{ frequencyPenalty: 0.3, logitBias: { 0: -1 } }, 2],
])("after the prompt [0] and the reply [1, 1, 2], %j favours token %i", (settings, token) => {
  expect(chooseToken(distribution([4, 3.9, 3.8, 3.4]), sampleRequest([0], settings), [1, 1, 2], 1).token).toBe(token);
});
