// A trace is one agent's tree of messages. Joining the tokens from a root down to a call's node gives exactly
// the prompt that the model saw and the completion that it sampled.
import type { CallErrorKind } from "./errors.ts";
import type { DialectName, FinishReason, Settings, Usage } from "./exchange.ts";
import type { JsonObject } from "./json.ts";
import type { Message, Tool } from "./message.ts";

/** The experts that a mixture-of-experts model chose: one row of `layers × topK` ids for each token. */
export interface Routing {
  experts: Uint8Array | Uint16Array;
  layers: number;
  topK: number;
}

/** The ids that survived top-k, top-p and min-p: `counts[i]` of `ids` belong to sampled token `i`. */
export interface SamplingMask {
  ids: Uint32Array;
  counts: Uint32Array;
}

export type ForkCause =
  /** The same prompt was answered again. */
  | "resampled"
  /** Another message follows the same history: an edit, a compaction or a sub-agent. */
  | "new_message"
  | "tools_changed"
  | "variables_changed"
  | "model_changed"
  /** The same message has other tokens than last time. */
  | "token_drift"
  /** The history held replies that match no stored one, or several, so they were rendered from text. */
  | "unknown_history"
  | "ambiguous_history";

export interface Fork {
  cause: ForkCause;
  /** The first position in the branch at which the tokens differ. */
  atToken?: number;
  detail?: string;
}

/** What shapes a prompt besides its messages. A root holds it for every branch below. */
export interface PromptContext {
  tools?: Tool[];
  variables?: JsonObject;
  /** The base model whose tokenizer and template made the tokens. Absent where there are none. */
  model?: string;
}

export interface TraceNode extends PromptContext {
  /** An index into the trace's nodes, always below this node's own; absent on a root. */
  parent?: number;
  message: Message;
  /** True for a reply that a call made; false for any message that a prompt supplied. */
  sampled: boolean;
  /** What this message adds, template tokens before it included. Empty where no token engine was involved. */
  tokens: Uint32Array;
  /** Parallel to the end of `tokens`: the ids that the engine sampled, never rebuilt from text. NaN where unknown. */
  logprobs: Float32Array;
  /** Parallel to `logprobs`. */
  advantages?: Float32Array;
  routing?: Routing;
  samplingMask?: SamplingMask;
  /** Why this node starts a branch. */
  fork?: Fork;
  /** Milliseconds since the epoch, as are all times here. */
  createdAt: number;
  /** Imported keys that have no place above, kept for export. */
  extra?: JsonObject;
}

/** What a logprob was taken after: nothing, the temperature, or the temperature and then top-k, top-p and min-p. */
export type LogprobKind = "raw" | "tempered" | "truncated";

/** One immutable point on an adapter's line of LoRA weights. */
export interface Version {
  adapter: string;
  number: number;
  /** A PEFT folder that never changes, so its path can key a cache. */
  folder: string;
}

export interface Failure {
  kind: CallErrorKind;
  message: string;
  status: number;
}

/** One exchange with a model. It has a node or an error, never both. */
export interface Call {
  /** The reply's id, as the caller saw it. */
  id: string;
  node?: number;
  /** Absent for a call made in process. */
  dialect?: DialectName;
  model: string;
  /** The adapter that was asked for, which may have had no version yet. */
  adapter?: string;
  /** Absent for the base model's weights. */
  version?: Pick<Version, "adapter" | "number">;
  /** The version that a trainer outside Turnloom last announced. */
  policyVersion?: string;
  /** As sent to the engine, after overrides and defaults. */
  settings: Settings;
  /** Every template variable that the prompt was rendered with. */
  variables?: JsonObject;
  logprobKind?: LogprobKind;
  finishReason?: FinishReason;
  usage?: Usage;
  startedAt: number;
  firstTokenAt?: number;
  endedAt: number;
  error?: Failure;
  /** What was amiss in a call that still made a node: a malformed tool call, missing routing, a hook's rewrite. */
  flags?: string[];
  /** What the caller got instead of the node's message, where a hook rewrote it. */
  rewritten?: Message;
  extra?: JsonObject;
}

export interface Reward {
  /** Null where scoring failed, which is not a score of 0. */
  score: number | null;
  weight: number;
  /** The call that it was given to, if not to the whole trace. */
  call?: string;
}

/** All of a trace but its graph. */
export interface TraceInfo {
  id: string;
  /** Also the date that templates print, so that it cannot change between turns. */
  startedAt: number;
  endedAt?: number;
  /** The `user` of the request that began it. */
  owner?: string;
  /** The name of the key that began it, where the server has keys. */
  keyName?: string;
  agent?: string;
  tags?: string[];
  run?: string;
  episode?: string;
  task?: string;
  /** Traces whose rewards are compared with each other. */
  group?: string;
  rewards?: Record<string, Reward>;
  metrics?: Record<string, number | null>;
  /** Why it ended early: `max_turns`, `max_input_tokens`, `context_length`, a hook's reason, and so on. */
  stopReason?: string;
  /** True where the turns came from a file instead of passing through a gateway. */
  imported?: boolean;
  extra?: JsonObject;
}

export interface Trace {
  info: TraceInfo;
  /** In the order they were committed. */
  nodes: TraceNode[];
  /** In the order they ended, so the successful ones follow the order of the sampled nodes. */
  calls: Call[];
}
