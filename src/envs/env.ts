import type { z } from "zod";
import type { ModelChoice } from "../gateway/model-choice.ts";
import type { Limits as TraceLimits } from "../gateway/rules.ts";
import type { Settings } from "../trace/exchange.ts";
import type { JsonObject } from "../trace/json.ts";
import type { Message } from "../trace/message.ts";
import type { Episode, GroupScorer, Outcome, Prompt, Scorer } from "./episode.ts";
import type { Prices } from "./spend.ts";
import type { EnvTool } from "./tool.ts";

type MaybePromise<T> = T | Promise<T>;
type Stream<T> = Iterable<T> | AsyncIterable<T>;
type Weighted<S> = S | { weight: number; score: S };

export const SPLITS = ["train", "validation", "test"] as const;
export type Split = (typeof SPLITS)[number];

export interface TaskRequest {
  /** The split that is wanted, or undefined for all. Tasks of other splits are dropped, so they need not be made. */
  split: Split | undefined;
  /** Counts a task that is left out. */
  skip(reason: string): void;
}

/** An assistant's turn as an ideal agent would take it: plain text, or a call to a tool. */
export type GoldTurn = string | { tool: string; args: JsonObject; text?: string };

/** By default the run's model and adapter. A `model` alone runs on the run's engine, and an `engine` inherits nothing. */
export interface Speaker extends ModelChoice {
  /** `NAME` or `NAME@VERSION`. */
  adapter?: string;
  settings?: Settings;
  /** By default the run's, where the model is too. */
  prices?: Prices;
}

export interface AgentOptions extends Speaker {
  /** False for an agent that is part of the scenery, such as a simulated user. Its trace gets no reward. */
  trained?: boolean;
}

/** An episode that reaches one is scored as it stands. Turns (20 by default) and tokens are counted for each agent. */
export interface Limits extends TraceLimits {
  maxToolCalls?: number;
}

export interface Env<Task = unknown, State = unknown, Data = JsonObject> {
  name: string;

  /** Each task is JSON. A function is called once for each pass, and what it yields is never all held in memory. */
  tasks: Stream<Task> | ((request: TaskRequest) => MaybePromise<Stream<Task>>);
  /** By default the task's `id`, or a hash of its content where it has none. */
  taskId?(task: Task): string;
  /** Tasks that stand or fall together, such as those on one database. Intervals and splits respect it. */
  cluster?(task: Task): string;
  /** A task's split, or shares to draw by a hash of its cluster or id. By default 10% validation and 20% test. */
  split?: ((task: Task) => Split) | { validation: number; test: number };
  /** The split that an eval takes when none is named. All tasks by default. */
  evalSplit?: Split;

  /** Makes `episode.state`. */
  setup?(task: Task): MaybePromise<State>;
  /** Makes the first value of `episode.data`, and so gives it a type. */
  data?(task: Task): Data;
  /** Runs however the agent ended, and before scoring, so it can copy what matters from `state` to `data`. */
  teardown?(episode: Episode<Task, State, Data>): MaybePromise<void>;

  system?: string;
  prompt?(task: Task, state: State): MaybePromise<Prompt>;
  // The compiler checks this before it has inferred `Data`, so the default must fit any tool.
  tools?: readonly EnvTool<NoInfer<Episode<Task, State, JsonObject extends Data ? unknown : Data>>>[];
  /** Answers each reply of the built-in loop that calls no tool. Undefined or "" ends the conversation. */
  user?(messages: Message[], episode: Episode<Task, State, Data>): MaybePromise<string | undefined>;
  /** Takes the place of the built-in tool loop. A string that it returns is the answer. */
  agent?(episode: Episode<Task, State, Data>): Promise<unknown>;
  /** Further agents, for `episode.agent(name)`. */
  agents?: Record<string, AgentOptions>;
  /**
   * The turns that `--policy gold` plays in place of a model, one for each call that the named agent makes. They are
   * read one at a time, so a generator sees what the tools did. With a `prompt` the built-in loop plays them;
   * without one, `agent` does.
   */
  gold?(episode: Episode<Task, State, Data>, agent: string): MaybePromise<Stream<GoldTurn> | GoldTurn>;
  /** These replace what a trained agent asks for. */
  settings?: Settings;
  limits?: Limits;

  /** An episode's reward is the weighted sum of these and `groupRewards`. A weight is 1 by default. */
  rewards?: Record<string, Weighted<Scorer<Task, Data>>>;
  groupRewards?: Record<string, Weighted<GroupScorer<Task, Data>>>;
  /** Reported, and no part of the reward. */
  metrics?: Record<string, Scorer<Task, Data>>;
  /** Whether the task was solved, from 0 to 1. By default, whether each of `rewards` with a positive weight reached 1. */
  accuracy?: Scorer<Task, Data>;
  /** The model behind `outcome.judge`. The run's base model by default. */
  judge?: Speaker;

  /** The JSON line that `--export FILE` writes for one task's scored episodes. */
  export?(outcomes: Outcome<Task, Data>[]): MaybePromise<unknown>;
  /** Runs once, when the run ends. */
  close?(): MaybePromise<void>;
}

/** An environment that is built from `--data` and `--set`, once for each run. */
export interface ConfigurableEnv<Options extends z.ZodObject = z.ZodObject, Built = Env> {
  options: Options;
  build(options: z.output<Options>): MaybePromise<Built>;
}

/**
 * Describes tasks, an agent and a score. The types of the task, the state and the data are inferred.
 *
 * @example
 * export default defineEnv({
 *   name: "capitals",
 *   tasks: [{ country: "France", capital: "Paris" }],
 *   prompt: (task) => `What is the capital of ${task.country}?`,
 *   rewards: { correct: ({ task, answer }) => answer.includes(task.capital) },
 * });
 */
export function defineEnv<Task, State = unknown, Data = JsonObject>(
  env: Env<Task, State, Data>,
): Env<Task, State, Data> {
  return env;
}

/**
 * Gives an environment options. `--set key=value` fills one in, and `--data DIR` fills in `data`. What `build`
 * opens lasts for the run, until the environment's `close`.
 *
 * @example
 * export default withOptions(z.object({ data: z.string(), turns: z.int().default(5) }), ({ data, turns }) =>
 *   defineEnv({
 *     name: "quiz",
 *     tasks: taskFile(`${data}/quiz.csv`, z.object({ question: z.string(), answer: z.string() })),
 *     prompt: (task) => task.question,
 *     limits: { maxTurns: turns },
 *     rewards: { correct: ({ task, answer }) => answer === task.answer },
 *   }),
 * );
 */
export function withOptions<Options extends z.ZodObject, Task, State, Data>(
  options: Options,
  build: (options: z.output<Options>) => MaybePromise<Env<Task, State, Data>>,
): ConfigurableEnv<Options, Env<Task, State, Data>> {
  return { options, build };
}
