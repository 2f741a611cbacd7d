// Replies that obey a lesson, for the model to imitate once the lesson is out of view.

import { mean } from "../../trace/arithmetic.ts";
import { joinTokens } from "../../trace/graph.ts";
import type { Version } from "../../trace/trace.ts";
import type { Exchange } from "../exercises.ts";
import { rankByHeed } from "../heed.ts";
import { complete, isFinished, queryOf, renderPrompt, type TrainableModel, textOfCompletion } from "../sequences.ts";
import type { Dictation } from "./dictation.ts";
import type { Lesson } from "./lesson.ts";
import { gistOf } from "./split.ts";

const REPLY_TOKENS = 40;
/** Writing replies is the costly part, so a lesson that needs them uses no more prompts than this. */
const MOST_WRITTEN_REPLIES = 48;
/** The teacher's mean logprob below which a statement, such as "Use Python.", is no answer to the prompts. */
const PLAUSIBLE = -2.5;
const PROMPTS_PROBED = 8;

/** The weights that the lesson builds on, and its sentence. */
interface Teacher {
  model: TrainableModel;
  version: Version | undefined;
  sentence: string;
}

/** Of the places tried, this is where a small model heeds a sentence most often. */
export function withLesson(sentence: string, prompt: string): string {
  return `${sentence}\n\n${prompt}`;
}

/** A prompt that gets no usable reply is left out. */
export async function demonstrate(
  model: TrainableModel,
  version: Version | undefined,
  { sentence, statement, dictated }: Lesson,
  texts: readonly string[],
): Promise<(Exchange & { text: string })[]> {
  const teacher = { model, version, sentence };
  // With a fact in view, a small model states it and then makes things up. The bare statement is the better reply.
  const stated = statement === undefined ? undefined : await plausibleReply(teacher, statement, texts);
  const demonstrations = texts.slice(0, stated ? undefined : MOST_WRITTEN_REPLIES).map(async (text, seed) => {
    const prompt = await renderPrompt(model, text);
    const reply =
      stated ?? (await (dictated ? dictatedReply(teacher, prompt, dictated) : ownReply(teacher, prompt, text, seed)));
    return reply ? [{ text, prompt, reply }] : [];
  });
  return (await Promise.all(demonstrations)).flat();
}

async function plausibleReply(
  { model, version, sentence }: Teacher,
  statement: string,
  texts: readonly string[],
): Promise<Uint32Array | undefined> {
  const reply = await encodeReply(model, statement, true);
  const queries = texts
    .slice(0, PROMPTS_PROBED)
    .map(async (text) => queryOf(await renderPrompt(model, withLesson(sentence, text)), reply));
  const scores = await model.learner.score(await Promise.all(queries), { version });
  return mean(scores.map(({ logprobs }) => mean(logprobs))) > PLAUSIBLE ? reply : undefined;
}

async function ownReply(
  { model, version, sentence }: Teacher,
  prompt: Uint32Array,
  text: string,
  seed: number,
): Promise<Uint32Array | undefined> {
  const told = await renderPrompt(model, withLesson(sentence, text));
  const replies = await Promise.all(
    [0, 0.7].map((temperature) =>
      complete(model, { prompt: told, version, maxTokens: REPLY_TOKENS, temperature, minP: 0.1, seed }),
    ),
  );
  // The sentence makes nothing likelier than an echo of it, or of the prompt.
  const usable = replies.filter((reply) => {
    const gist = gistOf(textOfCompletion(model, reply));
    return gist !== gistOf(text) && !gist.includes(gistOf(sentence));
  });
  return (await rankByHeed(model, version, [{ told, untold: prompt, replies: usable }]))[0]![0]?.reply;
}

async function dictatedReply(
  { model, version }: Teacher,
  prompt: Uint32Array,
  { at, words }: Dictation,
): Promise<Uint32Array> {
  const usual = await complete(model, { prompt, version, maxTokens: REPLY_TOKENS });
  const text = textOfCompletion(model, usual);
  const finished = isFinished(model, usual);
  if (at === "start") return encodeReply(model, `${words} ${text}`, finished);
  const wholeSentences = finished ? text : (/^.*\D[.!?](?=\s|$)/s.exec(text)?.[0] ?? `${text}…`);
  return encodeReply(model, `${wholeSentences} ${words}`, true);
}

async function encodeReply({ renderer }: TrainableModel, text: string, finished: boolean): Promise<Uint32Array> {
  const tokens = await renderer.encodeText(text);
  return finished ? joinTokens([tokens, Uint32Array.of(renderer.stopTokens[0]!)]) : tokens;
}
