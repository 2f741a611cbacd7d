// The suite that every Learner passes. It assumes nothing of the model, so one with random weights will do.
import { renameSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { AdamSettings, Draft, Learner, LoraShape, Query, Scores } from "../../src/engines/learner.ts";
import type { Version } from "../../src/trace/trace.ts";
import { scratchFolder } from "../support/scratch.ts";
import { expectClose } from "./sampler-contract.ts";

export interface LearnerUnderTest {
  /** Called once. The model must have at least 100 ids. */
  open(): Promise<Learner>;
  /** How far one logprob may differ between two runs. */
  tolerance?: number;
  /** For an engine that refuses some of `ADAM`. */
  adam?: AdamSettings;
  /** For an engine on which each new rank is dear. */
  shape?: LoraShape;
}

export const ADAM: AdamSettings = {
  learningRate: 1e-3,
  beta1: 0.9,
  beta2: 0.99,
  epsilon: 1e-8,
  weightDecay: 0.01,
  maxGradNorm: 1,
};
export const SHAPE: LoraShape = { rank: 4, alpha: 8, seed: 1 };

/** Scores each token from `first` on. */
export function queryFrom(tokens: ArrayLike<number>, first: number, more: Partial<Query> = {}): Query {
  const positions = Uint32Array.from({ length: tokens.length - first }, (_, i) => first + i);
  return { tokens: Uint32Array.from(tokens), positions, ...more };
}

export const versionAt = (folder: string): Version => ({ adapter: "test", number: 1, folder });
export const allLogprobs = (scores: Scores[]) => scores.flatMap(({ logprobs }) => [...logprobs]);
/** The gradient of the negative log-likelihood. */
export const likelier = (logprobs: Float32Array[]) => logprobs.map((row) => row.map(() => -1));

export async function trainFor(steps: number, draft: Draft, queries: readonly Query[], adam = ADAM) {
  for (let step = 0; step < steps; step++) {
    await draft.accumulate(queries, likelier);
    await draft.step(adam);
  }
}

export async function saved(draft: Draft) {
  const folder = join(scratchFolder(), "version");
  await draft.save(folder);
  return versionAt(folder);
}

export function describeLearner(
  name: string,
  { open, tolerance = 1e-4, adam = ADAM, shape = SHAPE }: LearnerUnderTest,
) {
  describe(`the learner contract: ${name}`, () => {
    const queries = [
      queryFrom([5, 6, 7, 8, 20, 21, 22], 4),
      queryFrom([9, 6, 7], 1),
      queryFrom([5, 6, 7, 8, 20, 31, 32, 33], 4),
      queryFrom([5, 6, 7, 8], 2),
    ];
    let learner: Learner;
    const scoresUnder = async (version?: Version) => allLogprobs(await learner.score(queries, { version }));
    const total = (values: number[]) => values.reduce((sum, value) => sum + value);
    async function openDraft(from: Version | LoraShape = shape, options?: { freshOptimiser: boolean }) {
      const draft = await learner.open(from, options);
      onTestFinished(() => draft.close());
      return draft;
    }

    beforeAll(async () => {
      learner = await open();
    });

    test("a sequence scores the same alone as among others that share its start", async () => {
      const alone = await Promise.all(queries.map((query) => learner.score([query])));
      expect(alone.map(([scores]) => scores!.logprobs.length)).toEqual([3, 2, 4, 2]);
      expectClose(await scoresUnder(), allLogprobs(alone.flat()), tolerance);
    });

    test("a batch with nothing to score gives empty scores and no gradient", async () => {
      const empty = [queryFrom([5, 6], 2)];
      expect(await learner.score([])).toEqual([]);
      expect(await learner.score(empty)).toEqual([{ logprobs: new Float32Array() }]);
      const draft = await openDraft();
      await draft.accumulate(empty, likelier);
      expect(await draft.step(adam)).toEqual({ gradNorm: 0 });
    });

    test("the top ids come likeliest first, and score the same when they are targets", async ({ skip }) => {
      skip(learner.maxTopK < 3);
      const { ids, logprobs } = (await learner.score([queries[0]!], { topK: 3 }))[0]!.top!;
      expect(ids).toHaveLength(9);
      expect(logprobs.every((logprob, i) => i % 3 === 0 || logprob <= logprobs[i - 1]!)).toBe(true);
      const [wide, narrow] = await learner.score([{ ...queries[0]!, targets: ids }, queries[1]!]);
      expectClose([...wide!.logprobs], [...logprobs], tolerance);
      expectClose([...narrow!.logprobs], (await scoresUnder()).slice(3, 5), tolerance);
    });

    test("a temperature of 2 halves the gap between two targets", async ({ skip }) => {
      skip(learner.maxTopK < 2 || learner.fixedTemperature === true);
      const pair = (temperature: number) => queryFrom([5, 6, 7], 2, { targets: Uint32Array.of(10, 11), temperature });
      const [plain, warm] = (await learner.score([pair(1), pair(2)])).map(
        ({ logprobs }) => logprobs[0]! - logprobs[1]!,
      );
      expect(Math.abs(plain!)).toBeGreaterThan(10 * tolerance);
      expectClose([warm!], [plain! / 2], tolerance);
    });

    test("fresh weights change nothing, and the loss sees their logprobs", async () => {
      const draft = await openDraft();
      let seen: number[] = [];
      await draft.accumulate(queries, (logprobs) => {
        seen = logprobs.flatMap((row) => [...row]);
        return likelier(logprobs);
      });
      expectClose(seen, await scoresUnder(), tolerance);
      expectClose(await scoresUnder(await saved(draft)), seen, tolerance);
    });

    test("training lowers the loss, and leaves the base and earlier versions alone", async () => {
      const base = await scoresUnder();
      const draft = await openDraft();
      await trainFor(1, draft, queries, adam);
      const first = await saved(draft);
      const afterOne = await scoresUnder(first);
      await trainFor(2, draft, queries, adam);
      const afterThree = await scoresUnder(await saved(draft));
      expect(total(afterOne)).toBeGreaterThan(total(base));
      expect(total(afterThree)).toBeGreaterThan(total(afterOne));
      expectClose(await scoresUnder(first), afterOne, tolerance);
      expectClose(await scoresUnder(), base, tolerance);
      if (draft.score) expectClose(allLogprobs(await draft.score(queries)), afterThree, tolerance);
    });

    test("gradients add up over calls, and a step clears them", async () => {
      const [together, apart] = [await openDraft(), await openDraft()];
      await together.accumulate(queries, likelier);
      await Promise.all(queries.map((query) => apart.accumulate([query], likelier)));
      const { gradNorm } = await together.step(adam);
      expectClose([(await apart.step(adam)).gradNorm / gradNorm], [1], tolerance);
      expect(await together.step(adam)).toEqual({ gradNorm: 0 });
    });

    test("three steps, a save, a resume and a fourth step equal four steps", async () => {
      const draft = await openDraft();
      await trainFor(3, draft, queries, adam);
      const resumed = await openDraft(await saved(draft));
      await trainFor(1, draft, queries, adam);
      await trainFor(1, resumed, queries, adam);
      expectClose(await scoresUnder(await saved(resumed)), await scoresUnder(await saved(draft)), tolerance);
    });

    test("a fresh optimiser keeps a version's weights and forgets its momentum", async () => {
      const draft = await openDraft();
      await trainFor(2, draft, queries, adam);
      const version = await saved(draft);
      const start = await scoresUnder(version);
      const gains = [];
      for (const freshOptimiser of [false, true]) {
        const resumed = await openDraft(version, { freshOptimiser });
        await resumed.accumulate(queries, (logprobs) => {
          expectClose(
            logprobs.flatMap((row) => [...row]),
            start,
            tolerance,
          );
          return logprobs.map((row) => row.map(() => 0.01));
        });
        await resumed.step({ ...adam, maxGradNorm: 0 });
        gains.push(total(await scoresUnder(await saved(resumed))) - total(start));
      }
      // Momentum carries the weights on against so slight a gradient.
      expect(gains.map(Math.sign)).toEqual([1, -1]);
    });

    test("signed slopes that total zero have a gradient in proportion to their size", async () => {
      const norms = [];
      for (const size of [1, 3]) {
        const draft = await openDraft();
        await draft.accumulate([queries[1]!], () => [Float32Array.of(size, -size)]);
        norms.push((await draft.step(adam)).gradNorm);
      }
      expectClose([norms[1]! / norms[0]!], [3], 10 * tolerance);
    });

    test("a saved folder can be renamed, and discarding another leaves it whole", async () => {
      const draft = await openDraft();
      await trainFor(1, draft, queries, adam);
      const [kept, discarded] = [await saved(draft), await saved(draft)];
      const before = await scoresUnder(discarded);
      await learner.discard?.(discarded);
      renameSync(kept.folder, `${kept.folder}-moved`);
      expectClose(await scoresUnder(versionAt(`${kept.folder}-moved`)), before, tolerance);
    });

    test("what an engine declares that it lacks is refused by name", async ({ skip }) => {
      skip(!learner.fixedTemperature && learner.maxTopK > 0);
      if (learner.fixedTemperature) {
        await expect(learner.score([{ ...queries[0]!, temperature: 2 }])).rejects.toThrow(/temperature/);
      }
      await expect(learner.score(queries, { topK: learner.maxTopK + 1 })).rejects.toThrow(/top-k/);
    });

    test("a gradient that is not finite is refused, and training goes on from the same weights", async () => {
      const [draft, unharmed] = [await openDraft(), await openDraft()];
      await draft.accumulate(queries, (logprobs) => logprobs.map((row) => row.map(() => Number.NaN)));
      await expect(draft.step(adam)).rejects.toThrow(/not finite/);
      await trainFor(1, draft, queries, adam);
      await trainFor(1, unharmed, queries, adam);
      expectClose(await scoresUnder(await saved(draft)), await scoresUnder(await saved(unharmed)), tolerance);
    });

    test("a loss that throws or returns the wrong shape adds no gradient", async () => {
      const draft = await openDraft();
      const broken = () => {
        throw new Error("broken loss");
      };
      await expect(draft.accumulate(queries, broken)).rejects.toThrow("broken loss");
      await expect(draft.accumulate(queries, (logprobs) => likelier(logprobs.slice(1)))).rejects.toThrow();
      expect(await draft.step(adam)).toEqual({ gradNorm: 0 });
    });

    test.each([[[0]], [[2, 1]], [[3]]])("the positions %j of three tokens are refused", async (positions) => {
      const query = { tokens: Uint32Array.of(5, 6, 7), positions: Uint32Array.from(positions) };
      await expect(learner.score([query])).rejects.toThrow(/positions/);
    });
  });
}
