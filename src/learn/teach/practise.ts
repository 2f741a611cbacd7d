// The training of a lesson: imitate the demonstrations, and stay as before on unrelated prompts.
import type { Draft } from "../../engines/learner.ts";
import { type Exercise, weighted } from "../exercises.ts";
import { shuffled } from "../shuffled.ts";
import { ADAM } from "../update.ts";

const IMITATIONS_A_STEP = 4;
/** Most anchors hold by themselves. Those that had slipped furthest when last seen come back out of turn. */
const ANCHORS_A_STEP = { inTurn: 8, slipping: 4 };
const ANCHOR_WEIGHT = 3;
const LEARNING_RATE = 1e-3;
const WARM_UP_STEPS = 3;

export async function practise(
  draft: Draft,
  exercises: { imitations: Exercise[]; anchors: Exercise[] },
  { steps, seed, onStep }: { steps: number; seed: number; onStep(done: number): void },
): Promise<void> {
  const imitations = batchesOf(exercises.imitations, IMITATIONS_A_STEP, seed);
  const anchorsInTurn = batchesOf(exercises.anchors, ANCHORS_A_STEP.inTurn, seed);
  const slips = new Map<Exercise, number>();
  for (let step = 0; step < steps; step++) {
    const slipping = [...slips.keys()].sort((a, b) => slips.get(b)! - slips.get(a)!).slice(0, ANCHORS_A_STEP.slipping);
    const anchors = [...new Set([...slipping, ...anchorsInTurn.next().value])];
    const batch = [...weighted(anchors, ANCHOR_WEIGHT), ...weighted(imitations.next().value, 1)];
    await draft.accumulate(
      batch.map(({ query }) => query),
      (students) => {
        const losses = batch.map(({ loss }, index) => loss(students[index]!));
        for (const [index, anchor] of anchors.entries()) slips.set(anchor, losses[index]!.loss);
        return losses.map(({ gradient }) => gradient);
      },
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
