// Scorers that ask a model.
import type { GroupScorer, Outcome, Scorer } from "./episode.ts";
import { draw } from "./tasks.ts";
import { type Asker, control, rank, yesOrNo } from "./verdicts.ts";

const AGREES = "Does the answer agree with the reference, in whatever words?";
const MEETS = "Does the answer meet the criterion?";

interface JudgeOptions<Task, Data> {
  /** What the agent was asked. By default, the first user message of its trace. */
  question?(task: Task): string;
  /** What is judged. By default, the episode's answer. */
  answer?(outcome: Outcome<Task, Data>): string;
}

function questionOf<Task, Data>(outcome: Outcome<Task, Data>, options: JudgeOptions<Task, Data>): unknown {
  return options.question?.(outcome.task) ?? outcome.messages.find(({ role }) => role === "user")?.content;
}

function answerOf<Task, Data>(outcome: Outcome<Task, Data>, options: JudgeOptions<Task, Data>): string {
  return options.answer?.(outcome) ?? outcome.answer;
}

function yesOrNoControl(standard: object, ask: string): (asker: Asker) => Promise<void> {
  return control(async (asker, { question, right, wrong }) => {
    const accepts = async (answer: string): Promise<boolean> =>
      (await yesOrNo(asker, { question, answer, ...standard }, ask)).yes;
    return !(await accepts(wrong)) && accepts(right);
  });
}

/**
 * 1 if the judge finds that the answer agrees with the reference, else 0. Its reason becomes the feedback.
 *
 * @example
 * rewards: { correct: referenceJudge({ reference: (task) => task.answer }) }
 */
export function referenceJudge<Task, Data>(
  options: JudgeOptions<Task, Data> & { reference(task: Task): string },
): Scorer<Task, Data> {
  const check = yesOrNoControl({ reference: "Madrid" }, AGREES);
  return async (outcome) => {
    const reference = options.reference(outcome.task);
    if (typeof reference !== "string") throw new Error(`reference() gave ${JSON.stringify(reference)}, not a string.`);
    const document = { question: questionOf(outcome, options), reference, answer: answerOf(outcome, options) };
    await check(outcome);
    const { yes, reason } = await yesOrNo(outcome, document, AGREES);
    return { score: yes, feedback: reason };
  };
}

type Criterion = string | { text: string; weight: number };

/**
 * The weighted share of the criteria that the answer meets, each judged in a call of its own. Those that it misses
 * become the feedback.
 *
 * @example
 * rewards: { quality: rubricJudge({ criteria: ["It apologises.", { text: "It offers a refund.", weight: 2 }] }) }
 */
export function rubricJudge<Task, Data>(
  options: JudgeOptions<Task, Data> & { criteria: Criterion[] | ((task: Task) => Criterion[]) },
): Scorer<Task, Data> {
  const check = yesOrNoControl({ criterion: "It names Madrid." }, MEETS);
  return async (outcome) => {
    const given = typeof options.criteria === "function" ? options.criteria(outcome.task) : options.criteria;
    const criteria = given.map((item) => (typeof item === "string" ? { text: item, weight: 1 } : item));
    if (criteria.length === 0 || !criteria.every(({ weight }) => weight > 0)) {
      throw new Error("A rubric needs at least one criterion, and weights above 0.");
    }
    const document = { question: questionOf(outcome, options), answer: answerOf(outcome, options) };
    await check(outcome);
    const verdicts = await Promise.all(
      criteria.map(async (item) => ({
        ...item,
        ...(await yesOrNo(outcome, { ...document, criterion: item.text }, MEETS)),
      })),
    );
    const missed = verdicts.filter(({ yes }) => !yes);
    return {
      score: 1 - totalWeight(missed) / totalWeight(verdicts),
      feedback: missed.map(({ text, reason }) => `Not met: ${text} ${reason}`.trim()).join("\n"),
    };
  };
}

function totalWeight(criteria: { weight: number }[]): number {
  return criteria.reduce((sum, { weight }) => sum + weight, 0);
}

/**
 * Has the judge rank a task's answers, in one call. A score is the share of the other rollouts that it beats, with a
 * tie as half. Equal answers tie, and the rest are shown in a shuffled order.
 *
 * @example
 * groupRewards: { clearest: rankingJudge({ criterion: "Prefer the clearest explanation." }) }
 */
export function rankingJudge<Task, Data>(
  options: JudgeOptions<Task, Data> & { criterion: string },
): GroupScorer<Task, Data> {
  const check = control(async (asker, { question, right, wrong }) => {
    const prefersRight = async (answers: string[]): Promise<boolean> =>
      (await rank(asker, question, answers, "Prefer the correct one."))[0] === right;
    return (await prefersRight([wrong, right])) && prefersRight([right, wrong]);
  });
  return async (outcomes) => {
    const first = outcomes[0]!;
    const answers = outcomes.map((outcome) => answerOf(outcome, options));
    const shown = [...new Set(answers)].sort((a, b) => draw(a) - draw(b));
    if (shown.length === 1) return answers.map(() => 0.5);
    await check(first);
    const ranking = await rank(first, questionOf(first, options), shown, options.criterion);
    const places = answers.map((answer) => ranking.indexOf(answer));
    return places.map((place) => {
      const beaten = places.filter((other) => other > place).length;
      const tied = places.filter((other) => other === place).length - 1;
      return (beaten + tied / 2) / (places.length - 1);
    });
  };
}
