// The episode that an environment's code is handed, and the reasons that it may be over.
import type { Blame } from "../store/runs.ts";
import { CallError } from "../trace/errors.ts";
import { newId } from "../trace/ids.ts";
import type { JsonObject } from "../trace/json.ts";
import type { Message } from "../trace/message.ts";
import type { Trace } from "../trace/trace.ts";
import { describeError } from "./describe-error.ts";
import type { Agent, Episode } from "./episode.ts";
import { LiveAgent } from "./live-agent.ts";
import { MAIN_AGENT, type Session } from "./session.ts";
import { type EnvTool, invokeTool, type ToolResult } from "./tool.ts";

/** Made once, since each new error costs a stack trace. */
const OVER = new CallError("stopped", "The episode is over.");

export type Ending =
  | { kind: "ended"; answer?: string; stopReason?: string }
  | { kind: "failed"; blame: Blame; message: string }
  /** `inTool` names the tool that was running at the deadline. */
  | { kind: "timed_out"; inTool: string | undefined }
  | { kind: "interrupted" };

export class LiveEpisode implements Episode {
  readonly id = newId();
  readonly task: unknown;
  readonly rollout: number;
  readonly tools: readonly EnvTool[];
  /** What each of its traces is marked with. */
  readonly labels: { run: string; task: string; episode: string };
  state: unknown;
  data: JsonObject = {};
  messages: Message[] = [];
  /** The first reason wins. */
  ending: Ending | undefined;
  /** Resolves once there is an ending. */
  readonly over: Promise<void>;

  readonly #session: Session;
  readonly #agents = new Map<string, LiveAgent>();
  readonly #runningTools: string[] = [];
  #controller: AbortController | undefined;
  #announceOver!: () => void;
  #toolCalls = 0;

  constructor(session: Session, place: { run: string; taskId: string; task: unknown; rollout: number }) {
    this.#session = session;
    this.task = place.task;
    this.rollout = place.rollout;
    this.tools = session.env.tools ?? [];
    this.labels = { run: place.run, task: place.taskId, episode: this.id };
    this.over = new Promise((resolve) => {
      this.#announceOver = resolve;
    });
  }

  // The main agent is opened on first use, so an episode of named agents has no empty trace.
  get origin(): string {
    return this.agent(MAIN_AGENT).origin;
  }
  get baseURL(): string {
    return this.agent(MAIN_AGENT).baseURL;
  }
  get apiKey(): string {
    return this.agent(MAIN_AGENT).apiKey;
  }
  get model(): string {
    return this.agent(MAIN_AGENT).model;
  }
  get mcpURL(): string {
    return this.agent(MAIN_AGENT).mcpURL;
  }
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.ending) this.#controller.abort(OVER);
    return this.#controller.signal;
  }

  // Arrow functions, so that an agent or a tool can take them out of the object.
  readonly chat: Agent["chat"] = async (prompt, options) => this.agent(MAIN_AGENT).chat(prompt, options);
  readonly loop: Agent["loop"] = async (prompt, tools) => this.agent(MAIN_AGENT).loop(prompt, tools);
  readonly callTool: Episode["callTool"] = async (name, args) => (await this.runTool(name, args)).text;
  readonly end: Episode["end"] = (answer) => this.finish({ kind: "ended", answer });
  readonly agent = (name: string): LiveAgent => {
    const known = this.#agents.get(name);
    if (known) return known;
    this.throwIfOver();
    const role = this.#session.roles.get(name);
    if (!role) throw new Error(`There is no agent "${name}". Add it to the environment's agents.`);
    const agent = new LiveAgent(this.#session, this, name, role);
    this.#agents.set(name, agent);
    this.#session.toolHosts.set(agent.apiKey, this);
    return agent;
  };

  /** A tool's failure is recorded here, since an SDK would hide it from us and show it to the model. */
  async runTool(name: string, args: unknown, tools = this.tools): Promise<ToolResult> {
    if (this.#toolCalls++ >= (this.#session.env.limits?.maxToolCalls ?? Infinity)) this.stop("max_tool_calls");
    this.throwIfOver();
    this.#runningTools.push(name);
    try {
      return await invokeTool(tools, name, args, this);
    } catch (error) {
      const failure: Ending = { kind: "failed", blame: "tool", message: `${name}: ${describeError(error)}` };
      // A tool that ends the episode and then throws has still failed. One that the signal cut short has not.
      const cutShort = error === OVER || (error instanceof Error && error.cause === OVER);
      if (this.ending?.kind === "ended" && !cutShort) this.ending = failure;
      this.finish(failure);
      throw error;
    } finally {
      this.#runningTools.splice(this.#runningTools.indexOf(name), 1);
    }
  }

  /** The user is part of the environment, so its failure is not the agent's. A failed call is still the provider's. */
  async askUser(messages: readonly Message[]): Promise<string | undefined> {
    try {
      return await this.#session.env.user?.([...messages], this);
    } catch (error) {
      if (error instanceof CallError) throw error;
      this.finish({ kind: "failed", blame: "tool", message: `user: ${describeError(error)}` });
      throw error;
    }
  }

  throwIfOver(): void {
    if (this.ending) throw OVER;
  }

  stop(stopReason: string): void {
    this.finish({ kind: "ended", stopReason });
  }

  timeOut(): void {
    this.finish({ kind: "timed_out", inTool: this.#runningTools[0] });
  }

  finish(ending: Ending): void {
    this.ending ??= ending;
    this.#controller?.abort(OVER);
    this.#announceOver();
  }

  /** Cancels the calls still running, and retires the agents' keys. Gives the traces by agent. */
  async closeAgents(): Promise<Record<string, Trace>> {
    const stopReason = this.ending?.kind === "ended" ? this.ending.stopReason : undefined;
    const closing = [...this.#agents].map(async ([name, { apiKey, rollout }]) => {
      this.#session.toolHosts.delete(apiKey);
      return [name, await rollout.close(stopReason ? { stopReason } : undefined)] as const;
    });
    return Object.fromEntries(await Promise.all(closing));
  }
}
