// The training of a lesson: imitate the demonstrations, and stay as before on unrelated prompts.
import type { Draft } from "../../engines/learner.ts";
import { type Exercise, weighted } from "../exercises.ts";
import { shuffled } from "../shuffled.ts";
import { ADAM } from "../update.ts";

const IMITATIONS_A_STEP = 4;
const ANCHORS_A_STEP = 9;
const ANCHOR_WEIGHT = 3;
const LEARNING_RATE = 1e-3;
const WARM_UP_STEPS = 3;

export async function practise(
  draft: Draft,
  exercises: { imitations: Exercise[]; anchors: Exercise[] },
  { steps, seed, onStep }: { steps: number; seed: number; onStep(done: number): void },
): Promise<void> {
  const imitations = batchesOf(exercises.imitations, IMITATIONS_A_STEP, seed);
  const anchors = batchesOf(exercises.anchors, ANCHORS_A_STEP, seed);
  for (let step = 0; step < steps; step++) {
    const batch = [...weighted(imitations.next().value, 1), ...weighted(anchors.next().value, ANCHOR_WEIGHT)];
    await draft.accumulate(
      batch.map(({ query }) => query),
      (students) => batch.map(({ loss }, index) => loss(students[index]!).gradient),
    );
    const learningRate = LEARNING_RATE * Math.min((step + 1) / WARM_UP_STEPS, 1 - step / steps);
    await draft.step({ ...ADAM, learningRate });
    onStep(step + 1);
  }
}

/** Goes through the items again and again, each time in another order. */
function* batchesOf<T>(items: T[], size: number, seed: number): Generator<T[], never> {
  const waiting: T[] = [];
  for (let pass = 1; ; ) {
    if (waiting.length < size) waiting.push(...shuffled(items, seed + pass++));
    yield waiting.splice(0, size);
  }
}
