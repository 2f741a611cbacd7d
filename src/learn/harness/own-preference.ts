import type { TrainableModel } from "../sequences.ts";
import { readLesson } from "../teach/lesson.ts";
import { choosePrompts } from "../teach/prompts.ts";
import { split } from "../teach/split.ts";
import type { TeachOptions } from "../teach/teach.ts";
import type { Preference } from "./preferences.ts";

const MOST_HELD_OUT = 100;

export type OwnLesson = Pick<TeachOptions, "sentence" | "prompts" | "always" | "about" | "maxTokens"> & {
  expect: RegExp;
};

/** Without prompts of the user's, it has those that `teach` would choose. */
export async function ownPreference(model: TrainableModel, own: OwnLesson, seed: number): Promise<Preference> {
  const { sentence, expect, maxTokens } = own;
  const prompts = own.prompts
    ? split(own.prompts, seed, MOST_HELD_OUT)
    : (await choosePrompts(model, await readLesson(model, sentence, own), undefined, seed)).lesson;
  return { name: "own", sentence, prompts, maxTokens, score: (text) => Number(expect.test(text)) };
}
