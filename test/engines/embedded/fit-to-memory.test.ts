import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { architectureOf } from "../../../src/engines/embedded/architecture.ts";
import { fitToMemory, trainingBytes } from "../../../src/engines/embedded/fit-to-memory.ts";
import { readJsonFile } from "../../../src/engines/embedded/json-file.ts";
import type { Learner } from "../../../src/engines/learner.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { allLogprobs, likelier, queryFrom, SHAPE } from "../learner-contract.ts";
import { expectClose } from "../sampler-contract.ts";
import { randomIds, relativeError, sharedTinyEngine, takeGradient } from "./helpers.ts";

const engine = sharedTinyEngine({}, {});
const queries = [1, 2, 3, 4, 5].map((key) => queryFrom([...randomIds(0, 20), ...randomIds(key, 10)], 20));

function withRoomFor(tokens: number, learner = engine.learner) {
  const architecture = architectureOf(readJsonFile(join(engine.folder, "config.json")));
  return fitToMemory(learner, architecture, trainingBytes(architecture, tokens));
}

/** The engine's learner, and how many queries each of its training passes had. */
function watched() {
  const passes: number[] = [];
  const learner: Learner = {
    ...engine.learner,
    async open(from) {
      const draft = await engine.learner.open(from);
      onTestFinished(() => draft.close());
      const accumulate: typeof draft.accumulate = (part, loss) => {
        passes.push(part.length);
        return draft.accumulate(part, loss);
      };
      return { ...draft, accumulate };
    },
  };
  return { learner, passes };
}

test("a batch that does not fit runs in parts, with the scores and gradient of the whole", async () => {
  /** Each query's gradient depends on the next one's logprobs, as a preference loss's does. */
  const tied = (logprobs: Float32Array[]) => logprobs.map((_, i) => logprobs[(i + 1) % logprobs.length].slice());
  async function gradientWithRoomFor(tokens: number) {
    const { learner, passes } = watched();
    const draft = await withRoomFor(tokens, learner).open(SHAPE);
    // The step is asked for at once, and must still come after every part.
    const [, moments] = await Promise.all([
      draft.accumulate(queries, tied),
      takeGradient(draft, join(scratchFolder(), "version")),
    ]);
    return { passes, gradient: [...moments.values()].flatMap(({ data }) => [...data]) };
  }
  const [whole, parts] = [await gradientWithRoomFor(65), await gradientWithRoomFor(40)];
  expect([whole.passes, parts.passes]).toEqual([[5], [2, 1, 2]]);
  expect(relativeError(parts.gradient, whole.gradient)).toBeLessThan(1e-4);
  expectClose(
    allLogprobs(await withRoomFor(40).score(queries)),
    allLogprobs(await engine.learner.score(queries)),
    1e-4,
  );
});

test("a sequence that does not fit by itself is refused before any of its batch has run", async () => {
  const { learner, passes } = watched();
  const draft = await withRoomFor(40, learner).open(SHAPE);
  await expect(draft.accumulate([...queries, queryFrom(randomIds(9, 100), 1)], likelier)).rejects.toMatchObject({
    name: "UsageError",
    message: expect.stringMatching(/sequence of 99 tokens needs \d+ MB of memory, and \d+ MB is left/),
  });
  expect(passes).toEqual([]);
});
