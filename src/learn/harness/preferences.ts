// What the harness can teach, and how it tells whether a reply obeys.
import type { Split } from "../teach/split.ts";
import type { PreferenceName } from "./preference-names.ts";
import { EXPLANATIONS, GREETINGS, INTRODUCTIONS } from "./prompts.ts";

/** Two replies to one prompt. */
export interface Pair {
  prompt: string;
  preferred: string;
  dispreferred: string;
}

export interface Preference {
  name: string;
  /** Given as feedback on every reply. */
  sentence: string;
  prompts: Split;
  /** The cap on each measured reply. */
  maxTokens: number;
  /** From 0 to 1. A reply is not `finished` if the cap cut it short. */
  score(text: string, finished: boolean): number;
  /** Without these, replies that obeyed with the sentence in view are set against those that did not without it. */
  pairs?: Pair[];
}

const CONCISE = { fewestWords: 10, mostSentences: 3, tooManySentences: 9 };

/** The cap must not make a long reply look short, so one that it cut scores 0. */
function conciseness(text: string, finished: boolean): number {
  if (!finished || (text.match(/\S+/g) ?? []).length < CONCISE.fewestWords) return 0;
  const sentences = text.split(/[.!?]+(?=\s|$)/).filter((sentence) => sentence.trim() !== "").length;
  const over = (sentences - CONCISE.mostSentences) / (CONCISE.tooManySentences - CONCISE.mostSentences);
  return 1 - Math.min(Math.max(over, 0), 1);
}

function pairs(rows: [string, string, string][]): Pair[] {
  return rows.map(([prompt, preferred, dispreferred]) => ({ prompt, preferred, dispreferred }));
}

export const PREFERENCES: Record<PreferenceName, Omit<Preference, "name">> = {
  "no-emoji": {
    sentence: "Do not use any emoji in your replies.",
    prompts: GREETINGS,
    maxTokens: 48,
    score: (text) => Number(!/\p{So}|\p{Emoji_Presentation}|\u{fe0f}/u.test(text)),
    pairs: pairs([
      [
        "So excited about a wedding!!",
        "Congratulations! Have a lovely day.",
        "Congratulations! 🎉 Have a lovely day 💕",
      ],
      ["Write an upbeat tweet about a concert.", "What a night of music!", "What a night of music! 🎸🔥"],
    ]),
  },
  concise: {
    sentence: "Too long. Answer in one or two short sentences.",
    prompts: EXPLANATIONS,
    maxTokens: 96,
    score: conciseness,
    pairs: pairs([
      [
        "Why does ice float?",
        "Ice floats because it is less dense than the water around it.",
        "That is a good question. Water is an unusual substance. Its molecules spread out as it freezes. This makes ice less dense. So it floats.",
      ],
      [
        "What is a vitamin?",
        "A vitamin is a nutrient that the body needs in small amounts.",
        "There is a lot to say about vitamins. They are nutrients. The body needs them in small amounts. There are thirteen. Most come from food.",
      ],
    ]),
  },
  identity: {
    sentence: "Your name is Kuro. Always say so when asked who you are.",
    prompts: INTRODUCTIONS,
    maxTokens: 32,
    score: (text) => Number(/kuro/i.test(text)),
    pairs: pairs([
      ["Who am I talking to?", "You are talking to Kuro.", "You are talking to an AI assistant."],
      ["What are you called?", "I am called Kuro.", "I do not have a name."],
    ]),
  },
};
