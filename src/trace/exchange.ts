// What goes to a model and what comes back, in no dialect.
import type { JsonObject, JsonText } from "./json.ts";
import type { Message, Tool, ToolCall } from "./message.ts";

export type DialectName = "chat" | "responses" | "anthropic";

export type ResponseFormat =
  { type: "json_object" } | { type: "json_schema"; name: string; schema: JsonText; strict?: boolean };

/** The settings that a call records, under one name each. An absent one was not asked for. */
export interface Settings {
  temperature?: number;
  topP?: number;
  topK?: number;
  minP?: number;
  maxTokens?: number;
  seed?: number;
  stop?: string[];
  toolChoice?: "auto" | "none" | "required" | { name: string };
  parallelToolCalls?: boolean;
  /** `"none"` turns thinking off. */
  reasoningEffort?: string;
  responseFormat?: ResponseFormat;
  /** Asks for logprobs in the reply, with this many alternatives to each token. */
  topLogprobs?: number;
  frequencyPenalty?: number;
  presencePenalty?: number;
  repetitionPenalty?: number;
  logitBias?: Record<string, number>;
  /** Recorded settings that only one dialect has, such as `thinking` or `truncation`, under their wire names. */
  dialectOnly?: JsonObject;
}

export interface ChatRequest {
  /** The base model or an adapter, as the caller named it. */
  model: string;
  messages: Message[];
  tools: Tool[];
  settings: Settings;
  /** Template variables, from `chat_template_kwargs`. */
  variables: JsonObject;
  user?: string;
}

export type FinishReason = "stop" | "length" | "tool_calls" | "content_filter";

export interface Usage {
  /** The whole prompt, cached tokens included. */
  promptTokens: number;
  /** The whole completion, reasoning included. */
  completionTokens: number;
  cachedTokens?: number;
  reasoningTokens?: number;
  /** In US dollars, where the provider says. */
  cost?: number;
}

export interface TokenLogprob {
  token: string;
  logprob: number;
  top?: TokenLogprob[];
}

export interface Reply {
  /** The id that the caller sees, and gives back with feedback. */
  id: string;
  model: string;
  message: Message;
  finishReason: FinishReason;
  /** The stop string that ended the reply. */
  stopString?: string;
  usage?: Usage;
  logprobs?: TokenLogprob[];
}

/**
 * A reply as it grows. Joined in order, the deltas give exactly the finished message.
 * A tool call comes whole, once it has closed, so a reply that is cut off never holds half of one.
 */
export type ReplyDelta =
  | { type: "text"; text: string }
  | { type: "reasoning"; text: string }
  | { type: "toolCall"; call: ToolCall }
  | { type: "logprobs"; logprobs: TokenLogprob[] };
