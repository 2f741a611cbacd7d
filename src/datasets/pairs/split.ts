// Which questions go to the test split. Each has a seeded draw, and those with the lowest do, in every set alike.
import { draw } from "../../envs/tasks.ts";
import { type PairSet, type PairSource, Tally } from "./pair-sets.ts";

const TEST_PERCENT = 5;
/** Past this many, chance alone comes close to the share, and reading ahead would cost time and memory. */
const MOST_QUESTIONS_RANKED = 1000;

/** For each question's draw, the sets that it has pairs in. */
type Questions = Map<number, Set<PairSet>>;

export async function testQuestions(source: PairSource, seed: number): Promise<(question: string) => boolean> {
  const drawOf = (question: string): number => draw(`${seed}:${question}`);
  const questions = source.canReread ? await fewQuestions(source, drawOf) : undefined;
  if (!questions) return (question) => drawOf(question) < TEST_PERCENT / 100;
  const held = exactShare(questions);
  return (question) => held.has(drawOf(question));
}

/** Undefined where there are many. */
async function fewQuestions(source: PairSource, drawOf: (question: string) => number): Promise<Questions | undefined> {
  const questions: Questions = new Map();
  for await (const { question, rows } of source.read(new Tally())) {
    if (rows.length === 0) continue;
    const drawn = drawOf(question);
    questions.set(drawn, new Set([...(questions.get(drawn) ?? []), ...rows.map(({ set }) => set)]));
    if (questions.size > MOST_QUESTIONS_RANKED) return undefined;
  }
  return questions;
}

/** By chance alone, a few dozen questions would often leave a split empty. A set's last one stays in training. */
function exactShare(questions: Questions): Set<number> {
  const wanted = Math.ceil((questions.size * TEST_PERCENT) / 100);
  const held = new Set<number>();
  for (const [drawn, sets] of [...questions].sort(([a], [b]) => a - b)) {
    if (held.size === wanted) break;
    const others = [...questions].filter(([other]) => other !== drawn && !held.has(other));
    if ([...sets].every((set) => others.some(([, theirs]) => theirs.has(set)))) held.add(drawn);
  }
  return held;
}
