// Which prompts a lesson is taught on, and which are kept to test it.
import { UsageError } from "../../trace/errors.ts";
import { GENERAL_PROMPTS } from "../general-prompts.ts";
import type { TrainableModel } from "../sequences.ts";
import type { Lesson } from "./lesson.ts";
import { type Rated, rate, writeQuestions } from "./questions.ts";
import { distinct, FEWEST_PROMPTS, type Split, split } from "./split.ts";

/** Of the questions that the model writes, the most relevant are always used, and the next if they are near. */
const WRITTEN = { always: 64, most: 80 };
/** In nats below the median relevance of the lesson's prompts. */
const NEAR = 3;
/** A general prompt that is near the topic is not called unrelated, but there is a limit, or no anchors would be left. */
const MOST_SET_ASIDE = 12;

export interface LessonPrompts {
  /** Those that the lesson applies to. */
  lesson: Split;
  /** Those whose replies should not change. None if the lesson always applies. */
  unrelated: Split;
}

export async function choosePrompts(
  model: TrainableModel,
  { topic }: Lesson,
  own: readonly string[] | undefined,
  seed: number,
): Promise<LessonPrompts> {
  if (topic === undefined) return { lesson: split(own ?? GENERAL_PROMPTS, seed), unrelated: split([], seed) };

  const given = own && split(own, seed);
  const rated = given ? await rate(model, topic, given.trained) : await writeQuestions(model, topic, seed);
  const related = rated.slice(0, WRITTEN.most);
  const median = related[Math.floor(related.length / 2)]?.relevance ?? 0;
  const isNear = ({ relevance }: Rated): boolean => relevance > median - NEAR;
  const texts = own ?? related.filter((one, rank) => rank < WRITTEN.always || isNear(one)).map(({ prompt }) => prompt);
  if (distinct(texts).length < FEWEST_PROMPTS) {
    throw new UsageError(`The model could not write prompts about "${topic}". Give some with --prompts.`);
  }

  const general = distinct([...texts, ...GENERAL_PROMPTS]).slice(distinct(texts).length);
  const far = (await rate(model, topic, general))
    .filter((one, rank) => rank >= MOST_SET_ASIDE || !isNear(one))
    .map(({ prompt }) => prompt);
  return { lesson: given ?? split(texts, seed), unrelated: split(far, seed) };
}
