import fc from "fast-check";
import { expect } from "vitest";
import type { Loss } from "../../src/objectives/reply-losses.ts";

export const runs = { seed: 1, numRuns: 50 };

export const sum = (values: number[]) => values.reduce((a, b) => a + b, 0);
export const logSoftmax = (logits: number[]) => logits.map((logit) => logit - Math.log(sum(logits.map(Math.exp))));
export const kl = (p: number[], q: number[]) => sum(p.map((value, i) => value * Math.log(value / q[i]!)));

export const numbers = (length: number, min: number, max: number) =>
  fc.array(fc.integer({ min: min * 100, max: max * 100 }), { minLength: length, maxLength: length }).map((all) => {
    return all.map((value) => value / 100);
  });

export function expectFiniteDifferences(objective: (student: Float64Array) => Loss, student: Float64Array) {
  const h = 1e-7;
  for (const [i, slope] of objective(student).gradient.entries()) {
    const moved = (by: number) => objective(student.with(i, student[i]! + by)).loss;
    expect(Math.abs((moved(h) - moved(-h)) / (2 * h) - slope)).toBeLessThan(1e-5 * (1 + Math.abs(slope)));
  }
}
