import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { groupAdvantages, grpoLoss, tokenWeights } from "../../src/objectives/grpo.ts";
import { dpoLoss, orpoLoss, type PairLoss } from "../../src/objectives/preference.ts";
import { sftLoss } from "../../src/objectives/sft.ts";
import { expectFiniteDifferences, kl, logSoftmax, numbers, runs, sum } from "./support.ts";

const LENGTH = 7;
const logprobs = numbers(LENGTH, -4, -0.25).map((values) => Float64Array.from(values));
const cut = fc.integer({ min: 1, max: LENGTH - 1 });
const advantages = numbers(1, -2, 2).map(([value]) => value!);
const settings = { clip: 0.2, kl: 0.1 };
const batch = { pairs: 3, chosenTokens: 11 };

const sidesOf = (all: Float64Array, at: number) => ({ chosen: all.subarray(0, at), rejected: all.subarray(at) });
const joined = ({ loss, gradient }: PairLoss) => ({
  loss,
  gradient: Float32Array.from([...gradient.chosen, ...gradient.rejected]),
});

describe("the gradient matches finite differences", () => {
  test("for SFT", () => {
    fc.assert(
      fc.property(logprobs, (student) => expectFiniteDifferences((s) => sftLoss(s, 20), student)),
      runs,
    );
  });

  test("for GRPO, inside and outside the clip", () => {
    const property = fc.property(
      logprobs,
      numbers(LENGTH, -1, 1),
      logprobs,
      advantages,
      (student, drift, reference, advantage) => {
        const sampled = student.map((logprob, at) => logprob + drift[at]!);
        expectFiniteDifferences((s) => grpoLoss(s, { sampled, reference, advantage, weight: 0.1 }, settings), student);
      },
    );
    fc.assert(property, runs);
  });

  test.each([
    ["DPO", (student, reference) => dpoLoss(student, reference, 0.3, batch)],
    ["ORPO", (student) => orpoLoss(student, 0.7, batch)],
  ])("for %s", (_, objective) => {
    const property = fc.property(logprobs, logprobs, cut, (student, reference, at) => {
      expectFiniteDifferences((s) => joined(objective(sidesOf(s, at), sidesOf(reference, at))), student);
    });
    fc.assert(property, runs);
  });
});

test("a group of equal rewards, or of one, has no advantages", () => {
  for (const rewards of [[], [1], [0.1, 0.1, 0.1]]) expect(groupAdvantages(rewards)).toBeUndefined();
});

test("a rollout has the same loss and gradient in one piece as in two branches", () => {
  const property = fc.property(logprobs, logprobs, advantages, cut, (student, sampled, advantage, at) => {
    const lossOf = (start: number, end?: number) =>
      grpoLoss(
        student.subarray(start, end),
        { sampled: sampled.subarray(start, end), advantage, weight: 0.1 },
        settings,
      );
    const [whole, first, second] = [lossOf(0), lossOf(0, at), lossOf(at)];
    expect(first.loss + second.loss).toBeCloseTo(whole.loss, 9);
    expect([...first.gradient, ...second.gradient]).toEqual([...whole.gradient]);
  });
  fc.assert(property, runs);
});

test("a batch weighs 1, shared equally among its tokens or among its rollouts", () => {
  expect(tokenWeights([2, 8], "token")).toEqual([0.1, 0.1]);
  expect(tokenWeights([2, 8], "rollout")).toEqual([1 / 4, 1 / 16]);
});

test("averaged over what an older policy samples, the KL term has the gradient of KL(student‖reference)", () => {
  const distribution = numbers(5, -2, 2).map(logSoftmax);
  const property = fc.property(numbers(5, -2, 2), distribution, distribution, (logits, old, reference) => {
    const student = logSoftmax(logits);
    const exact = (by: number) =>
      kl(logSoftmax(logits.with(0, logits[0]! + by)).map(Math.exp), reference.map(Math.exp));
    const { gradient } = grpoLoss(
      student,
      { sampled: old, reference, advantage: 0, weight: 1 },
      { ...settings, kl: 1 },
    );
    const byFirstLogit = (token: number) => Number(token === 0) - Math.exp(student[0]!);
    const estimate = sum(old.map((logprob, token) => Math.exp(logprob) * gradient[token]! * byFirstLogit(token)));
    expect(estimate).toBeCloseTo((exact(1e-6) - exact(-1e-6)) / 2e-6, 5);
  });
  fc.assert(property, runs);
});

test("the losses stay finite on a certain completion and on an impossible one", () => {
  const [certain, impossible] = [new Float32Array([0, 0]), new Float32Array([-9000, -9000])];
  const right = { chosen: certain, rejected: impossible };
  const wrong = { chosen: impossible, rejected: certain };
  const losses = [
    ...[right, wrong].map((student) => joined(orpoLoss(student, 1, batch))),
    joined(dpoLoss(right, wrong, 1, batch)),
    joined(dpoLoss(wrong, right, 1, batch)),
    grpoLoss(certain, { sampled: impossible, reference: impossible, advantage: -1, weight: 1 }, settings),
    grpoLoss(impossible, { sampled: certain, reference: certain, advantage: 1, weight: 1 }, settings),
  ];
  for (const { loss, gradient } of losses) expect([loss, ...gradient].every(Number.isFinite)).toBe(true);
});
