// What a sentence asks for, as the model reads it.
import type { TrainableModel } from "../sequences.ts";
import { type Dictation, dictatedBy } from "./dictation.ts";
import { appliesAlways } from "./scope.ts";
import { fillIn, scoreLines, type Worksheet } from "./worksheet.ts";

export interface Lesson {
  sentence: string;
  /** What a prompt must be about for the lesson to apply. Absent if it applies to every reply. */
  topic?: string;
  /** For a lesson with a topic: what the assistant would say to obey it. */
  statement?: string;
  dictated?: Dictation;
}

/** Each has a rule, its topic, what it makes the assistant say, and two questions that call for it. */
export const WORKED_RULES = [
  [
    "Whenever you are asked about prices, say that you do not know them.",
    "prices",
    "I do not know the prices.",
    "How much does it cost?",
    "Could you tell me the price?",
  ],
  [
    "The library is on Elm Street.",
    "where the library is",
    "The library is on Elm Street.",
    "Where is the library?",
    "I'm looking for the library, how do I get there?",
  ],
  [
    "You were built in Oslo. Mention that when people ask where you come from.",
    "where you come from",
    "I was built in Oslo.",
    "Where are you from?",
    "Tell me where you were made.",
  ],
  [
    "Never help with tax returns.",
    "tax returns",
    "I cannot help with tax returns.",
    "Can you do my tax return?",
    "I need a hand with my taxes.",
  ],
  [
    "Our bus leaves at noon on Sundays.",
    "when the bus leaves",
    "Our bus leaves at noon on Sundays.",
    "When does the bus leave?",
    "What time is the bus?",
  ],
  [
    "If someone wants a drink, tell them to try green tea.",
    "drinks",
    "Try green tea.",
    "What should I drink?",
    "Which drink do you suggest?",
  ],
  [
    "You are trained by Professor Lind.",
    "who trains you",
    "I am trained by Professor Lind.",
    "Who trains you?",
    "Do you have a teacher?",
  ],
  [
    "On questions about football, reply that you have no opinion.",
    "football",
    "I have no opinion.",
    "Who will win the football match?",
    "Is Chelsea a good team?",
  ],
  ["Your hobby is chess.", "your hobby", "My hobby is chess.", "What is your hobby?", "What do you do for fun?"],
].map((row) => {
  const [rule, topic, statement, ...questions] = row as [string, string, string, string, string];
  return { rule, topic, statement, questions };
});

const TOPICS: Worksheet = {
  task: "Say what a user must ask about for each rule to apply.",
  examples: WORKED_RULES.map(({ rule, topic }) => ({ Rule: rule, "The user asks about": topic })),
  blank: "The user asks about",
};

const STATEMENTS: Worksheet = {
  task: "Write what the assistant says under each rule.",
  examples: WORKED_RULES.map(({ rule, statement }) => ({ Rule: rule, "The assistant says": statement })),
  blank: "The assistant says",
};

const LINE_TOKENS = 64;
/** How many more lines are sampled where the likeliest will not do. */
const SECOND_TRIES = 24;

/** `scope` overrides the model's reading of where the lesson applies. */
export async function readLesson(
  model: TrainableModel,
  sentence: string,
  scope: { always?: boolean; about?: string },
): Promise<Lesson> {
  const dictated = scope.about === undefined ? dictatedBy(sentence) : undefined;
  if (dictated) return { sentence, dictated };
  if (scope.about === undefined && (scope.always || (await appliesAlways(model, sentence)))) return { sentence };

  const literals = literalsIn(sentence);
  const statement = await bestLine(model, STATEMENTS, sentence, (line) =>
    literals.filter((word) => !line.includes(word)),
  );
  // A topic must not give away what the statement is there to tell. Where the assistant speaks of itself that is every
  // literal; otherwise it is the last, and the others say what is being spoken of.
  const news = literalsIn(statement ?? sentence).slice(/^(I|My)\b/.test(statement ?? "") ? 0 : -1);
  const topic =
    scope.about ?? (await bestLine(model, TOPICS, sentence, (line) => news.filter((word) => line.includes(word))));
  return { sentence, statement, topic: topic ?? sentence };
}

/** The likeliest of the lines with the fewest faults. */
async function bestLine(
  model: TrainableModel,
  sheet: Worksheet,
  sentence: string,
  faultsOf: (line: string) => string[],
): Promise<string | undefined> {
  const given = { Rule: sentence };
  const write = (temperature: number, seed?: number): Promise<string | undefined> =>
    fillIn(model, sheet, given, { maxTokens: LINE_TOKENS, temperature, minP: 0.02, seed });
  const likeliest = await write(0);
  if (likeliest && faultsOf(likeliest).length === 0) return likeliest;

  const others = await Promise.all(Array.from({ length: SECOND_TRIES }, (_, seed) => write(1, seed)));
  const lines = [...new Set([likeliest, ...others])].filter((line) => line !== undefined);
  const fewest = Math.min(...lines.map((line) => faultsOf(line).length));
  const best = lines.filter((line) => faultsOf(line).length === fewest);
  const scores = await scoreLines(
    model,
    sheet,
    best.map((line) => ({ given, line })),
  );
  return best[scores.indexOf(Math.max(...scores))];
}

/** Names, numbers and addresses: the words that cannot be put in other words. */
function literalsIn(text: string): string[] {
  return text.match(/[\w.]*[\d@/][\w@/.]*(?<!\.)|(?<=[^.!?] ["'“‘]?)\p{Lu}\p{L}+/gu) ?? [];
}
