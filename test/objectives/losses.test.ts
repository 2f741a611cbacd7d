import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { meanCrossEntropy, meanJsd, meanKlToBase, meanReverseKl, scaled } from "../../src/objectives/reply-losses.ts";
import { clippedRatio, klToBase, sampledReverseKl, topKJsd } from "../../src/objectives/token-losses.ts";
import { expectFiniteDifferences, kl, logSoftmax, numbers, runs, sum } from "./support.ts";

const VOCABULARY = 6;
const K = 4;
const POSITIONS = 3;

const distribution = numbers(VOCABULARY, -3, 3).map(logSoftmax);
const topRows = fc
  .array(distribution, { minLength: POSITIONS, maxLength: POSITIONS })
  .map((rows) => Float64Array.from(rows.flatMap((row) => row.slice(0, K))));
const logprobs = numbers(POSITIONS, -8, 0).map((values) => Float64Array.from(values));
const weights = numbers(POSITIONS, 0, 2);

describe("the gradient matches finite differences", () => {
  test.each([0, 0.1, 0.5, 0.9, 1])("for top-k JSD at α = %s", (alpha) => {
    const property = fc.property(topRows, topRows, weights, (student, teacher, weight) => {
      expectFiniteDifferences((s) => meanJsd(s, teacher, { k: K, alpha }, weight), student);
    });
    fc.assert(property, runs);
  });

  test.each([
    ["reverse KL", meanReverseKl],
    ["the KL to the base", meanKlToBase],
    ["scaled cross-entropy", (student: Float64Array) => scaled(meanCrossEntropy(student), 0.3)],
  ])("for %s", (_, objective) => {
    const property = fc.property(logprobs, logprobs, weights, (student, other, weight) => {
      expectFiniteDifferences((s) => objective(s, other, weight), student);
    });
    fc.assert(property, runs);
  });
});

test("top-k JSD is the textbook divergence once the other tokens share a bucket, and a KL at α = 0 and 1", () => {
  const bucketed = (row: number[]) => [...row.slice(0, K).map(Math.exp), sum(row.slice(K).map(Math.exp))];
  const property = fc.property(distribution, distribution, (student, teacher) => {
    const [s, q] = [bucketed(student), bucketed(teacher)];
    const m = s.map((value, i) => 0.3 * q[i]! + 0.7 * value);
    const lossAt = (alpha: number) => topKJsd(student.slice(0, K), teacher.slice(0, K), alpha).loss;
    expect(lossAt(0.3)).toBeCloseTo(0.3 * kl(q, m) + 0.7 * kl(s, m), 9);
    expect(lossAt(0)).toBeCloseTo(kl(q, s), 9);
    expect(lossAt(1)).toBeCloseTo(kl(s, q), 9);
  });
  fc.assert(property, runs);
});

test.each([0, 0.5, 1])(
  "at α = %s, JSD stays finite with no tail and with a token that the student rules out",
  (alpha) => {
    const { loss, slopes } = topKJsd([1e-7, -900], [-900, 0], alpha);
    expect([loss, ...slopes].every(Number.isFinite)).toBe(true);
    expect(loss).toBeGreaterThan(0.5);
  },
);

test("averaged over the student's samples, the reverse-KL gradient is that of KL(student‖teacher)", () => {
  const property = fc.property(numbers(VOCABULARY, -3, 3), distribution, (logits, teacher) => {
    const student = logSoftmax(logits);
    const exact = (by: number) => kl(logSoftmax(logits.with(0, logits[0]! + by)).map(Math.exp), teacher.map(Math.exp));
    const estimates = student.map((logprob, token) => {
      const byFirstLogit = Number(token === 0) - Math.exp(student[0]!);
      return Math.exp(logprob) * sampledReverseKl(logprob, teacher[token]! - logprob).slope * byFirstLogit;
    });
    expect(sum(estimates)).toBeCloseTo((exact(1e-6) - exact(-1e-6)) / 2e-6, 6);
  });
  fc.assert(property, runs);
});

test("averaged over the student's samples, k3 is KL(student‖base)", () => {
  const property = fc.property(distribution, distribution, (student, base) => {
    const estimate = sum(student.map((logprob, token) => Math.exp(logprob) * klToBase(logprob, base[token]!).loss));
    expect(estimate).toBeCloseTo(kl(student.map(Math.exp), base.map(Math.exp)), 9);
  });
  fc.assert(property, runs);
});

test("the importance ratio is the ratio of probabilities, up to the clip", () => {
  expect(clippedRatio(Math.log(0.3), Math.log(0.6), 2)).toBeCloseTo(0.5);
  expect(clippedRatio(0, -1000, 2)).toBe(2);
});
