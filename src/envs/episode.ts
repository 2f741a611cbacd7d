// What an environment's own code is handed: an episode while it runs, and its outcome afterwards.
import type { Reply, Settings } from "../trace/exchange.ts";
import type { JsonObject } from "../trace/json.ts";
import type { Message } from "../trace/message.ts";
import type { Trace } from "../trace/trace.ts";
import type { EnvTool } from "./tool.ts";

/** One user message, or a whole conversation. */
export type Prompt = string | Message[];

/** One speaker in an episode, with a model and a trace of its own. */
export interface Agent {
  /** For an OpenAI SDK. It ends in `/v1`; an Anthropic SDK takes `origin` instead. */
  readonly baseURL: string;
  readonly origin: string;
  /** Ties calls to this agent's trace. It opens the MCP server too, and is void once the episode ends. */
  readonly apiKey: string;
  readonly model: string;
  /** The environment's tools, over MCP's streamable HTTP. Send `apiKey` as a bearer token. */
  readonly mcpURL: string;
  /** One call, in process. The same prompt again gives a sibling reply in the same trace. */
  chat(prompt: Prompt, options?: { tools?: readonly EnvTool[]; settings?: Settings }): Promise<Reply>;
  /** The built-in tool loop. Gives the last reply's text. */
  loop(prompt: Prompt, tools?: readonly EnvTool[]): Promise<string>;
}

/** One attempt at a task. It is also its own main agent, so `({ baseURL, apiKey }) => …` works. */
export interface Episode<Task = unknown, State = unknown, Data = JsonObject> extends Agent {
  readonly id: string;
  readonly task: Task;
  /** Which of the task's rollouts this is, from 0. */
  readonly rollout: number;
  /** What `setup` returned. It is never stored. */
  readonly state: State;
  /** JSON that is stored with the episode, for scorers and exports to read. */
  readonly data: Data;
  /** The environment's `system` and `prompt` for this task. */
  readonly messages: Message[];
  readonly tools: readonly EnvTool[];
  /** Fires at the deadline, and when the run is interrupted. */
  readonly signal: AbortSignal;
  /** One of the environment's `agents`. A name gives the same agent for the whole episode. */
  agent(name: string): Agent;
  /** Runs one of `tools`, with its arguments checked, and gives the text for the model. */
  callTool(name: string, args: unknown): Promise<string>;
  /** Ends the episode once the running tool returns, with `answer` in place of the agent's own. */
  end(answer?: string): void;
}

/** A finished episode. All of it comes back from the store, so that a run can be scored again. */
export interface Outcome<Task = unknown, Data = JsonObject> {
  readonly id: string;
  readonly task: Task;
  readonly rollout: number;
  /** What `end` was given or the agent returned, or else the text of the last reply. */
  readonly answer: string;
  readonly data: Data;
  /** The main agent's latest branch. */
  readonly messages: Message[];
  /** By agent. The main one is `main`. */
  readonly traces: Record<string, Trace>;
  /** The limit that cut it short, such as `max_turns`. */
  readonly stopReason: string | undefined;
  /** Asks the judge's model. Its usage is counted apart, and its replies are in no agent's trace. */
  judge(prompt: Prompt, settings?: Settings): Promise<string>;
  /** One object for all that an eval scores, and another for a resumed or rescored one. A key for a WeakMap. */
  readonly scope: object;
}

export type Score =
  | number
  | boolean
  | {
      score: number | boolean;
      /** What went wrong or right, in words that a model could learn from. */
      feedback?: string;
      /** Scores of single replies, by `Reply.id`, where an episode branches. */
      replies?: Record<string, number>;
    };

/** One that throws fails the episode, which is then left out of every mean. */
export type Scorer<Task = unknown, Data = JsonObject> = (outcome: Outcome<Task, Data>) => Score | Promise<Score>;

/** Scores a task's rollouts against each other, in the order given. */
export type GroupScorer<Task = unknown, Data = JsonObject> = (
  outcomes: Outcome<Task, Data>[],
) => Score[] | Promise<Score[]>;
