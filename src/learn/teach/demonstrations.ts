// Replies that obey a lesson, for the model to imitate once the lesson is out of view.
import { joinTokens } from "../../trace/graph.ts";
import type { Version } from "../../trace/trace.ts";
import { type Exchange, mostHeedful } from "../exercises.ts";
import {
  complete,
  isFinished,
  mean,
  queryOf,
  renderPrompt,
  type TrainableModel,
  textOfCompletion,
} from "../sequences.ts";
import { hindsightBlock } from "../teacher-prompt.ts";
import type { Lesson } from "./lesson.ts";

const REPLY_TOKENS = 40;
/** Writing replies is the costly part, so a lesson that needs them uses no more prompts than this. */
const MOST_WRITTEN_REPLIES = 48;
/** The teacher's mean logprob below which a statement, such as "Use Python.", is no answer to the prompts. */
const PLAUSIBLE = -2.5;
const PROMPTS_PROBED = 8;

export interface Demonstration extends Exchange {
  text: string;
}

/** Of the places tried, this is where a small model heeds a sentence most often. */
export function withLesson(sentence: string, prompt: string): string {
  return `${sentence}\n\n${prompt}`;
}

export async function demonstrate(
  model: TrainableModel,
  version: Version | undefined,
  { sentence, statement, dictated }: Lesson,
  texts: readonly string[],
): Promise<Demonstration[]> {
  const answer = (prompt: Uint32Array): Promise<Uint32Array> =>
    complete(model, { prompt, version, maxTokens: REPLY_TOKENS });
  const teacherFor = (text: string): Promise<Uint32Array> => renderPrompt(model, withLesson(sentence, text));
  const finished = async (text: string): Promise<Uint32Array> =>
    joinTokens([await model.renderer.encodeText(text), Uint32Array.of(model.renderer.stopTokens[0]!)]);

  async function isPlausible(reply: Uint32Array): Promise<boolean> {
    const teachers = await Promise.all(texts.slice(0, PROMPTS_PROBED).map(teacherFor));
    const scores = await model.learner.score(
      teachers.map((teacher) => queryOf(teacher, reply)),
      { version },
    );
    return mean(scores.map(({ logprobs }) => mean(logprobs))) > PLAUSIBLE;
  }

  async function writeReply(text: string, prompt: Uint32Array): Promise<Uint32Array> {
    if (dictated) {
      const own = await answer(prompt);
      const said = textOfCompletion(model, own);
      if (dictated.at === "end")
        return finished(`${isFinished(model, own) ? said : wholeSentences(said)} ${dictated.words}`);
      return (isFinished(model, own) ? finished : model.renderer.encodeText.bind(model.renderer))(
        `${dictated.words} ${said}`,
      );
    }
    const told = await teacherFor(text);
    const inHindsight = await renderPrompt(model, `${text}\n\n${hindsightBlock(sentence)}`);
    const replies = await Promise.all([told, inHindsight].map(answer));
    return (await mostHeedful(model, version, { told, untold: prompt }, replies))!;
  }

  // With a fact in view, a small model states it and then makes things up. The bare statement is the better reply.
  const stated = statement === undefined ? undefined : await finished(statement);
  const fixed = stated && (await isPlausible(stated)) ? stated : undefined;
  return Promise.all(
    texts.slice(0, fixed ? undefined : MOST_WRITTEN_REPLIES).map(async (text) => {
      const prompt = await renderPrompt(model, text);
      return { text, prompt, reply: fixed ?? (await writeReply(text, prompt)) };
    }),
  );
}

function wholeSentences(text: string): string {
  return /^.*\D[.!?](?=\s|$)/s.exec(text)?.[0] ?? `${text}…`;
}
