import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { ClusteredMean, estimate, estimateDifference, passAt, studentCritical } from "../../src/envs/statistics.ts";
import { draw } from "../../src/envs/tasks.ts";
import { askOracle } from "../support/python.ts";

const value = fc.integer({ min: -500, max: 500 }).map((hundredths) => hundredths / 100);
const ask = {
  degrees: [1, 2, 3, 4, 5, 19, 30, 589, 100_000],
  values: fc.sample(value, { seed: 1, numRuns: 37 }),
  clusters: fc.sample(fc.array(value, { minLength: 1, maxLength: 9 }), { seed: 2, numRuns: 25 }),
  tosses: [
    [0, 2000],
    [3, 2000],
    [700, 2000],
    [2000, 2000],
  ],
  passes: [
    [1, 8, 3],
    [4, 8, 3],
    [8, 8, 0],
    [6, 8, 3],
    [16, 200, 7],
  ],
};
let oracle: ReturnType<typeof askOracle>;
beforeAll(() => {
  oracle = askOracle("intervals.py", ask);
});

function meanOf(clusters: number[][]) {
  const values = new ClusteredMean();
  for (const [key, cluster] of clusters.entries()) for (const one of cluster) values.add(String(key), one);
  return values;
}
const near = (numbers: number[], digits: number) => numbers.map((number) => expect.closeTo(number, digits));

test("Student's critical values are SciPy's", () => {
  expect(ask.degrees.map(studentCritical)).toEqual(near(oracle.critical, 7));
});

test("independent tasks get SciPy's t interval", () => {
  expect(estimate(meanOf(ask.values.map((one) => [one]))).interval).toEqual(near(oracle.student, 9));
});

test("passes and failures get Wilson's interval, but for t in place of z", () => {
  for (const [at, [passed, total]] of ask.tosses.entries()) {
    const values = meanOf(Array.from({ length: total }, (_, task) => [Number(task < passed)]));
    expect(estimate(values).interval).toEqual(near(oracle.wilson[at], 4));
  }
});

test("the streamed jackknife is the brute-force one", () => {
  expect(meanOf(ask.clusters).variance()).toBeCloseTo(oracle.jackknife, 12);
});

test("pass@k is the hypergeometric chance", () => {
  expect(ask.passes.map(([k, n, passed]) => passAt(k, n, passed))).toEqual(near(oracle.passAt, 12));
});

test("with ten uneven clusters that differ, both intervals hold the truth at least 93% of the time", () => {
  let [draws, meanHeld, differenceHeld] = [0, 0, 0];
  const random = () => draw(String(draws++));
  const cluster = (size: number, chance: number) => Array.from({ length: size }, () => Number(random() < chance));
  for (let trial = 0; trial < 1000; trial++) {
    const sizes = Array.from({ length: 10 }, () => 2 + Math.floor(40 * random() ** 2));
    const [before, after] = [0, 1].map(() => sizes.map((size) => cluster(size, 0.6 * random())));
    const [low, high] = estimate(meanOf(before)).interval!;
    meanHeld += Number(low <= 0.3 && 0.3 <= high);
    const differences = after.map((scores, at) => scores.map((score, task) => score - before[at][task]));
    const [least, most] = estimateDifference(meanOf(differences), 1).interval!;
    differenceHeld += Number(least <= 0 && 0 <= most);
  }
  for (const held of [meanHeld, differenceHeld]) expect(held).toSatisfy((count) => count >= 930 && count <= 985);
});
