import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { buildPrefixTree } from "../../../src/engines/embedded/training/prefix-tree.ts";
import { microBatches } from "../../../src/learn/train/micro-batches.ts";
import { batchesOf, learningRateAt, plannedSteps, spread } from "../../../src/learn/train/schedule.ts";
import { settingsFrom } from "../../../src/learn/train/settings.ts";

const seeded = { seed: 1, numRuns: 50 };

describe("the order of items", () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1, maxLength: 8 });
  const itemsOf = (counts: number[]) =>
    counts.flatMap((count, cluster) => Array.from({ length: count }, (_, at) => ({ cluster: `c${cluster}`, at })));

  test("has every item once, every cluster first, and then each cluster in proportion", () => {
    fc.assert(
      fc.property(sizes, fc.string(), (counts, seed) => {
        const items = itemsOf(counts);
        const order = spread(items, ({ cluster }) => cluster, seed);
        expect(new Set(order).size).toBe(items.length);
        expect(new Set(order.slice(0, counts.length).map(({ cluster }) => cluster)).size).toBe(counts.length);
        const half = order.slice(0, Math.max(counts.length, Math.floor(items.length / 2)));
        const taken = counts.map((_, cluster) => half.filter((item) => item.cluster === `c${cluster}`).length);
        // Some one share of every cluster has been taken, to within an item.
        const least = Math.max(...counts.map((count, at) => (taken[at]! - 1) / count));
        expect(least).toBeLessThanOrEqual(Math.min(...counts.map((count, at) => (taken[at]! + 1) / count)));
      }),
      seeded,
    );
  });

  test("differs by seed and by epoch, and an epoch's batches cover it", () => {
    const items = [...Array(10).keys()];
    const epochOf = (seed: number, first: number) => {
      const batchAt = batchesOf({ items }, settingsFrom({ seed, batchSize: 4 }));
      return [0, 1, 2].flatMap((step) => batchAt(first + step).items);
    };
    expect(epochOf(0, 4).toSorted()).toEqual(items);
    expect(epochOf(0, 1)).toEqual(epochOf(0, 1));
    expect(epochOf(0, 1)).not.toEqual(epochOf(0, 4));
    expect(epochOf(0, 1)).not.toEqual(epochOf(1, 1));
  });
});

test.each([
  [{}, 3],
  [{ epochs: 1.5 }, 5],
  [{ steps: 7 }, 7],
  [{ steps: 7, epochs: 2 }, 6],
  [{ minutes: 1 }, undefined],
  [{ minutes: 1, epochs: 2 }, 6],
])("10 items in batches of 4 with %o take %s steps", (given, steps) => {
  expect(plannedSteps(10, settingsFrom({ batchSize: 4, ...given }))).toBe(steps);
});

test.each([
  ["constant", [0.5, 1, 1, 1, 1, 1]],
  ["linear", [0.5, 1, 1, 0.75, 0.5, 0.25]],
  ["cosine", [0.5, 1, 1, 0.8536, 0.5, 0.1464]],
] as const)("the %s schedule warms up, and wastes no step on a rate of 0", (schedule, rates) => {
  const settings = settingsFrom({ schedule, learningRate: 1, warmup: 1 / 3 });
  for (const [at, rate] of rates.entries()) expect(learningRateAt(settings, at / 6, (at + 1) / 6)).toBeCloseTo(rate, 4);
});

test("micro-batches keep their order and their bound, and count the tokens that the engine runs", () => {
  const query = fc
    .array(fc.integer({ min: 0, max: 1 }), { minLength: 2, maxLength: 12 })
    .map((ids) => ({ tokens: Uint32Array.from(ids), positions: Uint32Array.of(ids.length - 1) }));
  const part = fc.record({ queries: fc.array(query, { minLength: 1, maxLength: 2 }) });
  fc.assert(
    fc.property(fc.array(part), fc.integer({ min: 1, max: 40 }), (parts, most) => {
      const batches = microBatches(parts, most);
      expect(batches.flatMap((batch) => batch.parts)).toEqual(parts);
      for (const batch of batches) {
        expect(batch.tokens).toBe(buildPrefixTree(batch.parts.flatMap(({ queries }) => queries)).tokens.length);
        expect(batch.tokens).toBeLessThanOrEqual(
          Math.max(most, buildPrefixTree(batch.parts[0]!.queries).tokens.length),
        );
      }
    }),
    seeded,
  );
});
