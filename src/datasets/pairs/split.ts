// Which questions go to the test split. Each has a seeded draw, and those below a cut do, in every set alike.
import { draw } from "../../envs/tasks.ts";
import { type PairSource, Tally } from "./pair-sets.ts";

const TEST_PERCENT = 5;
/** Past this many, chance alone comes close to the share, and reading ahead would cost time and memory. */
const MOST_QUESTIONS_RANKED = 1000;

export async function testQuestions(source: PairSource, seed: number): Promise<(question: string) => boolean> {
  const drawOf = (question: string): number => draw(`${seed}:${question}`);
  const cut = (await exactCut(source, drawOf)) ?? TEST_PERCENT / 100;
  return (question) => drawOf(question) < cut;
}

/** By chance alone, a few dozen questions would often leave the test split empty. */
async function exactCut(source: PairSource, drawOf: (question: string) => number): Promise<number | undefined> {
  if (!source.canReread) return undefined;
  const draws = new Set<number>();
  for await (const { question, rows } of source.read(new Tally())) {
    if (rows.length > 0) draws.add(drawOf(question));
    if (draws.size > MOST_QUESTIONS_RANKED) return undefined;
  }
  const training = Math.max(1, Math.floor((draws.size * (100 - TEST_PERCENT)) / 100));
  return [...draws].sort((a, b) => a - b)[draws.size - training];
}
