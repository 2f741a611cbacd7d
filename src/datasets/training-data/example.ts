// What training takes in, and the rows of tokens that it becomes.
import type { TokenModel } from "../../gateway/model.ts";
import type { Conversation } from "../../render/renderer.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { Message, Tool } from "../../trace/message.ts";
import type { Trace } from "../../trace/trace.ts";

/** All of a model that makes its tokens. It needs no weights. */
export type RenderingModel = Pick<TokenModel, "name" | "renderer" | "variables" | "bridge">;

interface Placed {
  /** For a message, such as `line 3` or `trace 5f2a`. */
  place: string;
}

interface Context extends Placed {
  tools: Tool[];
  /** These override the model's. */
  variables: JsonObject;
  /** The date that a template prints. Today by default. */
  now?: number;
}

export interface ChatExample extends Context {
  kind: "chat";
  messages: Message[];
  /** The indices of assistant messages that are context only. */
  untrained?: number[];
}

/** Nothing in the prompt bears loss. */
export interface PreferenceExample extends Context {
  kind: "preference";
  prompt: Message[];
  chosen: Message[];
  rejected: Message[];
  /** Pairs with the same question belong on the same side of a split. */
  question?: string;
}

export interface TraceExample extends Placed {
  kind: "trace";
  trace: Trace;
}

/** A row of `export --format samples`, as it was written: its arrays may differ in length. */
export interface TokenExample extends Placed {
  kind: "tokens";
  model: string | undefined;
  tokens: Uint32Array;
  mask: Uint8Array;
  logprobs: Float32Array;
  advantages?: Float32Array;
  trace?: string;
  task?: string;
  calls: { id?: string; start: number; end: number; finishReason?: string }[];
  /** The shape that its expert routing claims, and how many ids it holds. */
  routing?: { shape: number[]; length: number };
  samplingMask?: (number[] | null)[];
}

export type Example = ChatExample | PreferenceExample | TraceExample | TokenExample;

/** The id of its task, where it names one. */
export function taskOf(example: Example): string | undefined {
  return example.kind === "trace" ? example.trace.info.task : example.kind === "tokens" ? example.task : undefined;
}

/** Where an assistant's turn lies in a row. */
export interface ReplySpan {
  /** Its place among the conversation's messages. */
  index: number;
  /** The generation prompt runs from `opening` to `start`, and the completion from there to `end`. */
  opening: number;
  start: number;
  end: number;
  trained: boolean;
}

export interface TrainingRow {
  tokens: Uint32Array;
  /** Parallel to `tokens`: 1 on each trained reply, its stop token included. */
  mask: Uint8Array;
  /** True where the replies were rendered from text, and false where an engine sampled these ids. */
  rendered: boolean;
  /** What the tokens spell, where that is known, and the replies in it that were sampled or rendered in turn. */
  conversation?: Conversation;
  replies: ReplySpan[];
}
