// What the owner of a gateway or a rollout imposes on an agent's calls.
import type { ChatRequest, Reply, Settings } from "../trace/exchange.ts";
import type { Message } from "../trace/message.ts";
import { totalUsage } from "../trace/timing.ts";
import type { Trace } from "../trace/trace.ts";

/** For each trace, tested before each call. Tokens are summed over calls, as a provider would bill them. */
export interface Limits {
  maxTurns?: number;
  maxInputTokens?: number;
  maxOutputTokens?: number;
  maxTotalTokens?: number;
}

/** Refuses this call and the trace's later ones, with this as the trace's stop reason. */
export interface Stop {
  stop: string;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a hook that only looks has no return statement.
type Verdict<Rewrite> = Rewrite | Stop | void;

/** A hook returns nothing to let a thing pass, or a `Stop`. It rewrites by editing its argument or returning a copy. */
export interface Hooks {
  request?(request: ChatRequest, trace: Trace): Verdict<ChatRequest> | Promise<Verdict<ChatRequest>>;
  /**
   * A stream waits for this hook. The trace keeps the reply as it was sampled, with its tokens; only the agent gets
   * the rewrite.
   */
  reply?(reply: Reply, trace: Trace): Verdict<Message> | Promise<Verdict<Message>>;
}

export interface Rules {
  /** These replace the agent's settings. */
  overrides?: Settings;
  limits?: Limits;
  hooks?: Hooks;
}

/** The first limit that the trace has reached. `running` counts calls that have not ended, so they cannot overshoot. */
export function limitReached(trace: Trace, limits: Limits, running: number): string | undefined {
  // Adding up a long trace's calls is not free.
  if (Object.values(limits).every((limit) => limit === undefined)) return undefined;
  const {
    maxTurns = Infinity,
    maxInputTokens = Infinity,
    maxOutputTokens = Infinity,
    maxTotalTokens = Infinity,
  } = limits;
  const { promptTokens, completionTokens } = totalUsage(trace.calls);
  if (trace.calls.filter((call) => call.node !== undefined).length + running >= maxTurns) return "max_turns";
  if (promptTokens >= maxInputTokens) return "max_input_tokens";
  if (completionTokens >= maxOutputTokens) return "max_output_tokens";
  if (promptTokens + completionTokens >= maxTotalTokens) return "max_total_tokens";
  return undefined;
}

export function withOverrides(request: ChatRequest, overrides: Settings = {}): ChatRequest {
  const given = Object.entries(overrides).filter(([, value]) => value !== undefined);
  return given.length === 0 ? request : { ...request, settings: { ...request.settings, ...Object.fromEntries(given) } };
}
