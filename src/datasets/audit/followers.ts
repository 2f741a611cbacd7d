// Rows of an agent that is called after others, such as a validator. Its prompt quotes their replies, and a row has
// nothing else of them, so they are guessed: from the stretches of the prompt that it lacks when they say nothing.

/** How an agent is first prompted on a task, when every agent before it gives an empty reply. */
export interface BarePrompt {
  task: { id: string; data: string };
  agent: string;
  /** The agents that were called before it, in order. */
  earlier: string[];
  text: string;
}

/** A stretch of the row's prompt, and the reply that would have put it there. */
interface Quote {
  text: string;
  reply: string;
}

/** By agent. One that is absent says nothing. */
export type Guess = Record<string, Quote>;

const MOST_QUOTES = 6;

function linesIn(text: string): string[] {
  return text.split("\n").flatMap((line) => line.trim() || []);
}

/**
 * Gives a function from a row's prompt, and the id of its task if it names one, to the bare prompt that it is from.
 * `frames` has the lines that each agent's prompts have had in common so far, and is narrowed by these.
 */
export function promptFinder(
  prompts: readonly BarePrompt[],
  frames: Map<string, string[]>,
): (text: string, task?: string) => BarePrompt | undefined {
  for (const { agent, text } of prompts) {
    const lines = linesIn(text);
    frames.set(agent, frames.get(agent)?.filter((line) => lines.includes(line)) ?? lines);
  }
  // What an agent is told on every task says which agent a row is of, and the rest says which task.
  const known = prompts.map((prompt) => {
    const frame = frames.get(prompt.agent)!;
    return { prompt, frame, ofTask: linesIn(prompt.text).filter((line) => !frame.includes(line)) };
  });
  return (text, task) => {
    const lines = new Set(linesIn(text));
    const likeness = (frame: string[]): number => frame.reduce((sum, line) => sum + (lines.has(line) ? 2 : -1), 0);
    const fitting = known.filter(({ prompt, ofTask }) =>
      task === undefined ? ofTask.every((line) => lines.has(line)) : prompt.task.id === task,
    );
    return fitting.sort((a, b) => likeness(b.frame) - likeness(a.frame))[0]?.prompt;
  };
}

/** What the earlier agents may have said, for `bare` to become `text`. */
export function guessesAt(bare: BarePrompt, text: string): Iterable<Guess> {
  return assignments(bare.earlier, quotesIn(text, bare.text).slice(0, MOST_QUOTES));
}

/** Each stretch comes bare, and with the lines around it, since a prompt may repeat the fence that it was taken from. */
function quotesIn(text: string, bare: string): Quote[][] {
  const quotes: Quote[][] = [];
  let [from, before] = [0, ""];
  for (const line of [...linesIn(bare), ""]) {
    const at = line === "" ? text.length : text.indexOf(line, from);
    if (at < 0) continue;
    const between = text.slice(from, at);
    const quoted = between.trim();
    if (quoted) quotes.push([quoted, `${before}${between}${line}`].map((reply) => ({ text: quoted, reply })));
    [from, before] = [at + line.length, line];
  }
  return quotes;
}

/** Agents are quoted in the order that they spoke. */
function* assignments([agent, ...later]: string[], quotes: Quote[][]): Generator<Guess> {
  if (agent === undefined) return yield {};
  for (const [at, readings] of quotes.entries()) {
    for (const quote of readings) {
      for (const rest of assignments(later, quotes.slice(at + 1))) yield { [agent]: quote, ...rest };
    }
  }
  yield* assignments(later, quotes);
}

/**
 * Whether a row's prompt differs from the one that a guess led to by more than a wrong guess would explain: the rollout
 * quotes what every earlier agent said, and has a line of its own wording that the row lacks.
 */
export function isReworded(text: string, bare: BarePrompt, guess: Guess, played: string): boolean {
  const quoted = bare.earlier.every((agent) => guess[agent] && played.includes(guess[agent].text));
  return quoted && linesIn(bare.text).some((line) => played.includes(line) && !text.includes(line));
}

/** How many lines of either text the other lacks. */
export function linesApart(one: string, other: string): number {
  const [first, second] = [linesIn(one), linesIn(other)];
  return first.length + second.length - 2 * first.filter((line) => second.includes(line)).length;
}
