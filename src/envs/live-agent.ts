// One agent of a running episode: its calls, and the built-in tool loop.
import type { Rollout } from "../gateway/rollout.ts";
import { CallError } from "../trace/errors.ts";
import type { Reply, Settings } from "../trace/exchange.ts";
import { newId } from "../trace/ids.ts";
import { type Message, type Tool, type ToolCall, textOf } from "../trace/message.ts";
import { isIterable } from "./checks.ts";
import type { GoldTurn } from "./env.ts";
import type { Agent } from "./episode.ts";
import type { LiveEpisode } from "./live-episode.ts";
import { MAIN_AGENT, type Role, type Session } from "./session.ts";
import { draw } from "./tasks.ts";
import type { EnvTool } from "./tool.ts";
import { goldMessage, messagesOf } from "./turns.ts";

const DEFAULT_MAX_TURNS = 20;

/** A limit was reached. The episode is scored as it stands. */
export function isCleanStop(error: unknown): boolean {
  return error instanceof CallError && (error.kind === "stopped" || error.kind === "context_length");
}

export class LiveAgent implements Agent {
  readonly rollout: Rollout;
  readonly #episode: LiveEpisode;
  readonly #session: Session;
  readonly #name: string;
  readonly #role: Role;
  #turns = 0;
  #gold: AsyncGenerator<GoldTurn> | undefined;

  constructor(session: Session, episode: LiveEpisode, name: string, role: Role) {
    this.#session = session;
    this.#episode = episode;
    this.#name = name;
    this.#role = role;
    // One seed for every call would make every rollout the same.
    const { seed: _, ...overrides } = role.settings;
    this.rollout = session.gateway.openRollout({
      ...role.weights,
      overrides,
      limits: { ...session.env.limits, maxTurns: this.#maxTurns },
      info: { ...episode.labels, agent: name, group: `${episode.labels.run}/${episode.labels.task}/${name}` },
    });
  }

  get #maxTurns(): number {
    return this.#session.env.limits?.maxTurns ?? DEFAULT_MAX_TURNS;
  }
  get origin(): string {
    return this.#session.urls.gateway;
  }
  get baseURL(): string {
    return `${this.origin}/v1`;
  }
  get apiKey(): string {
    return this.rollout.key;
  }
  get model(): string {
    return this.#role.weights?.model.name ?? "default";
  }
  get mcpURL(): string {
    return this.#session.urls.mcp;
  }

  // Arrow functions, so that an agent can take them out of the object.
  readonly chat: Agent["chat"] = async (prompt, { tools = [], settings } = {}) =>
    this.#call(messagesOf(prompt), tools, settings);

  readonly loop: Agent["loop"] = async (prompt, tools = this.#episode.tools) => {
    const messages = messagesOf(prompt);
    let text = "";
    try {
      for (;;) {
        const { message } = await this.#call([...messages], tools);
        messages.push(message);
        text = textOf(message);
        if (message.toolCalls?.length) {
          for (const call of message.toolCalls) messages.push(await this.#answer(call, tools));
          continue;
        }
        const content = this.#name === MAIN_AGENT && (await this.#episode.askUser(messages));
        if (!content) return text;
        messages.push(...messagesOf(content));
      }
    } catch (error) {
      if (isCleanStop(error)) return text;
      throw error;
    }
  };

  #call(messages: Message[], tools: readonly EnvTool[], settings?: Settings): Promise<Reply> {
    this.#episode.throwIfOver();
    const definitions = tools.map(({ definition }) => definition);
    const turn = this.#turns++;
    if (!this.#role.weights) return this.#playGold(messages, definitions, turn);
    return this.rollout.chat({ messages, tools: definitions, settings: this.#seeded(settings, turn) });
  }

  async #answer({ id, name, arguments: args }: ToolCall, tools: readonly EnvTool[]): Promise<Message> {
    const { text, refused } = await this.#episode.runTool(name, parseArguments(args), tools);
    if (refused && !this.#role.weights) throw new Error(`The gold policy's call to ${name} was refused. ${text}`);
    return { role: "tool", content: text, toolCallId: id, name };
  }

  #seeded(settings: Settings | undefined, turn: number): Settings | undefined {
    const { seed } = this.#role.settings;
    if (seed === undefined) return settings;
    const place = [seed, this.#episode.labels.task, this.#episode.rollout, this.#name, turn];
    return { seed: Math.floor(draw(JSON.stringify(place)) * 2 ** 31), ...settings };
  }

  async #playGold(prompt: Message[], tools: Tool[], turn: number): Promise<Reply> {
    if (turn >= this.#maxTurns) this.#episode.stop("max_turns");
    this.#episode.throwIfOver();
    this.#gold ??= this.#goldTurns();
    const next = await this.#gold.next();
    if (next.done) throw new CallError("stopped", `The gold policy has no more turns for "${this.#name}".`);
    const message = goldMessage(next.value, turn);
    await this.rollout.record([...prompt, message], tools);
    return { id: newId(), model: "gold", message, finishReason: message.toolCalls ? "tool_calls" : "stop" };
  }

  async *#goldTurns(): AsyncGenerator<GoldTurn> {
    const turns = await this.#session.env.gold!(this.#episode, this.#name);
    yield* isIterable(turns) ? turns : [turns];
  }
}

/** What does not parse stays text, which no schema of an object accepts. */
function parseArguments(text: string): unknown {
  try {
    return JSON.parse(text || "{}");
  } catch {
    return text;
  }
}
