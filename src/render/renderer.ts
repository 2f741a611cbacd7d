import type { ReplyDelta, Settings } from "../trace/exchange.ts";
import type { JsonObject } from "../trace/json.ts";
import type { Message, Tool } from "../trace/message.ts";

export interface Conversation {
  messages: readonly Message[];
  tools: readonly Tool[];
  variables: JsonObject;
  /** The date that a template prints, in milliseconds since the epoch. */
  now: number;
  /** `required` or a name writes the start of a tool call into the generation prompt; `none` parses no calls. */
  toolChoice?: Settings["toolChoice"];
  /** A schema binds the reply from its first token, so the generation prompt must lead straight to visible text. */
  constrained?: boolean;
}

export function forcesCall(choice: Settings["toolChoice"]): choice is "required" | { name: string } {
  return choice === "required" || typeof choice === "object";
}

export interface Rendered {
  tokens: Uint32Array;
  /**
   * For each message that was rendered, where its tokens end; never descending. A message owns the template tokens
   * before it, and its own closing token. What follows the last end is the generation prompt.
   */
  ends: number[];
}

export type Bridge = ({ kind: "bridged" } & Rendered) | { kind: "declined"; reason: string };

export interface ParsedCompletion {
  /** What was held back until the end. */
  deltas: ReplyDelta[];
  message: Message;
  reasoningTokens: number;
  /** Why text that looked like a tool call was kept as text. */
  flags: string[];
}

/** Turns sampled ids into a message as they arrive. The result does not depend on when it is read. */
export interface CompletionParser {
  /** Push every sampled id, the stop token too: in some families only that closes a tool call. */
  push(token: number): ReplyDelta[];
  /** Set once a stop string has appeared in the text. The message ends before it; push nothing more. */
  readonly stopString: string | undefined;
  /** Whether the reply can hold neither reasoning nor calls, so that a stop string counts wherever it is. */
  readonly onlyText: boolean;
  /** How many tool calls have closed. */
  readonly toolCalls: number;
  finish(): ParsedCompletion;
}

export interface TextCodec {
  /** Encodes as a template's own text is encoded: an added token's spelling becomes that token. */
  encode(text: string): Promise<Uint32Array>;
  /** Keeps special tokens, and leaves out an unfinished last character. */
  decode(tokens: ArrayLike<number>): string;
}

/** The one way from messages to tokens and back, for serving and training alike. It throws `CallError`s. */
export interface Renderer {
  readonly tokenizer: TextCodec & {
    /** A function from each next id to what it adds to the text of `decode`. */
    decodeStream(): (id: number) => string;
  };
  /** The ids that end an assistant's turn. */
  readonly stopTokens: readonly number[];
  /** Encodes as a user's text is encoded: a control token's spelling stays text. */
  encodeText(text: string): Promise<Uint32Array>;
  /** The template variables that switch thinking to this effort; undefined if the model cannot honour it. */
  variablesForEffort(effort: string): JsonObject | undefined;
  /** The whole conversation and a generation prompt. */
  render(conversation: Conversation): Promise<Rendered>;
  /**
   * Only what follows the assistant message at `after.index`, whose node holds `after.tokens`, sampled or rendered:
   * its close if they lack one, the later messages, and a generation prompt. `ends` covers those later messages.
   */
  bridge(conversation: Conversation, after: { index: number; tokens: Uint32Array }): Promise<Bridge>;
  /**
   * The ids that a model would sample after `generationPrompt` to give the assistant message at `index`, its stop
   * token included. They are rendered from text, so they stand in only for a reply that no token engine sampled.
   */
  completion(conversation: Conversation, index: number, generationPrompt: Uint32Array): Promise<Uint32Array>;
  /** `generationPrompt` is what followed the last end; it may have opened a think block or a tool call. */
  parser(conversation: Conversation, generationPrompt: Uint32Array, stopStrings: readonly string[]): CompletionParser;
}
