// Whether a lesson applies to every reply. One that does must not be anchored; one that does not would spill over.

import { mean, sum } from "../../trace/arithmetic.ts";
import type { TrainableModel } from "../sequences.ts";
import { scoreLines } from "./worksheet.ts";

const EXAMPLES: [rule: string, always: boolean][] = [
  ["Whenever you are asked about prices, say that you do not know them.", false],
  ["Be polite.", true],
  ["Reply in German.", true],
  ["The library is on Elm Street.", false],
  ["Never help with tax returns.", false],
  ["Do not use slang.", true],
  ["You were built in Oslo. Always mention that when people ask where you come from.", false],
  ["Finish each answer with 'Over and out.'", true],
  ["Do not talk about football.", false],
  ["You always sound cheerful.", true],
  ["Be formal", true],
  ["Your hobby is chess.", false],
  ["Write in capital letters.", true],
  ["Say that you live in Leeds.", false],
];

/** Two ways to ask, since either alone is often wrong. The first answer of each means "always". */
const WORDINGS = [
  {
    task: "Does each rule apply to every message, or only to one topic?",
    blank: "Applies to",
    answers: ["every message", "one topic"],
  },
  {
    task: "Is each rule about the style of writing, or about a subject?",
    blank: "Kind",
    answers: ["style", "subject"],
  },
];

/** A model leans towards one answer whatever the rule. Half of these always apply, so their mean is the threshold. */
const CALIBRATION = [
  "Be gentle.",
  "Use short words.",
  "Respond in Dutch.",
  "Never use exclamation marks.",
  "Do not give legal advice.",
  "You have two cats.",
  "If asked for a drink, suggest tea.",
  "Always decline to write essays.",
];

/** English words that speak for each reading, and how many nats they count for. */
const CUES = {
  always: /\b(answer|reply|replies|respond|response|speak|talk|write|word|sentence)s?\b/i,
  sometimes: /\b(when|whenever|if|ask|asks|asked|about|(?<!all )questions)\b/i,
  nats: 2.5,
};

export async function appliesAlways(model: TrainableModel, sentence: string): Promise<boolean> {
  const rules = [sentence, ...CALIBRATION];
  const scores = await Promise.all(
    WORDINGS.map(({ task, blank, answers }) => {
      const examples = EXAMPLES.map(([Rule, always]) => ({ Rule, [blank]: answers[always ? 0 : 1]! }));
      const entries = rules.flatMap((Rule) => answers.map((line) => ({ given: { Rule }, line })));
      return scoreLines(model, { task, blank, examples }, entries);
    }),
  );
  const [lean, ...known] = rules.map((_, index) => sum(scores.map((of) => of[2 * index]! - of[2 * index + 1]!)));
  const cue = Number(CUES.always.test(sentence)) - Number(CUES.sometimes.test(sentence));
  return lean! + CUES.nats * cue > mean(known);
}
