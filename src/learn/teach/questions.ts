// The model writes questions on a lesson's topic. It never sees the lesson, so they do not give the answer away.
import type { TrainableModel } from "../sequences.ts";
import { shuffled } from "../shuffled.ts";
import { WORKED_RULES } from "./lesson.ts";
import { distinct } from "./split.ts";
import { fillIn, scoreLines, type Worksheet } from "./worksheet.ts";

/** Left to itself, a small model writes the same few questions. */
const OPENINGS = `
What | What's | What exactly | Who | How | Which | When | Is | Are | Do you | Will | Can you tell me | Could you say
Would you | Can I ask | May I | Do you know | Tell me | Please | I want to know | I'd like to hear | I wonder
I need | I forgot | Remind me | Let me know | Explain | Describe | Give me | Any idea | Do you mind telling me
I was wondering | I'm curious | I don't know | Help me understand | My friend asked me | Just tell me | Say
Excuse me, | Quick question: | Before we start, | One more thing: | Hey, what | OK, and | First of all, | Can you share
Briefly, | I meant to ask`
  .trim()
  .split(/ \| |\n/);

/** Each later round shows the model a few of the best questions so far, to be put in other words. */
const REWORDING_ROUNDS = 3;
const BEST_QUESTIONS = 24;
const QUESTIONS_SHOWN = 3;

const QUESTIONS: Worksheet = {
  task: "Write questions that ask the assistant about each topic.",
  examples: WORKED_RULES.map(({ topic, questions }) => ({ Topic: topic, Question: questions[1]! })),
  blank: "Question",
};

const TOPIC_OF_QUESTION: Worksheet = {
  task: "Say what each question asks about.",
  examples: WORKED_RULES.map(({ topic, questions }) => ({ Question: questions[1]!, Topic: topic })),
  blank: "Topic",
};

export interface Rated {
  prompt: string;
  /** The logprob that the model names the topic when asked what the prompt is about. */
  relevance: number;
}

/** Distinct questions, the most relevant first. Many of the later ones are off the topic. */
export async function writeQuestions(model: TrainableModel, topic: string, seed: number): Promise<Rated[]> {
  let rated: Rated[] = [];
  for (let round = 0; round <= REWORDING_ROUNDS; round++) {
    const roundSeed = seed * (REWORDING_ROUNDS + 1) + round;
    const shown = shuffled(rated.slice(0, BEST_QUESTIONS), roundSeed).slice(0, QUESTIONS_SHOWN);
    const examples = [...QUESTIONS.examples, ...shown.map(({ prompt }) => ({ Topic: topic, Question: prompt }))];
    const written = await Promise.all(
      OPENINGS.map((start, index) => {
        const sampling = {
          maxTokens: 16,
          temperature: round === 0 ? 0 : 0.8,
          minP: 0.1,
          seed: roundSeed * OPENINGS.length + index,
        };
        return fillIn(model, { ...QUESTIONS, examples }, { Topic: topic }, { ...sampling, start });
      }),
    );
    const known = rated.map(({ prompt }) => prompt);
    const fresh = distinct([...known, ...written.filter((question) => question !== undefined)]).slice(known.length);
    rated = mostRelevantFirst([...rated, ...(await rate(model, topic, fresh))]);
  }
  return rated;
}

export async function rate(model: TrainableModel, topic: string, prompts: readonly string[]): Promise<Rated[]> {
  const entries = prompts.map((Question) => ({ given: { Question }, line: topic }));
  const scores = await scoreLines(model, TOPIC_OF_QUESTION, entries);
  return mostRelevantFirst(prompts.map((prompt, index) => ({ prompt, relevance: scores[index]! })));
}

function mostRelevantFirst(rated: Rated[]): Rated[] {
  return rated.toSorted((a, b) => b.relevance - a.relevance);
}
