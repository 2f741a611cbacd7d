import type { CallError } from "../trace/errors.ts";
import type { ChatRequest, DialectName, Reply, ReplyDelta, Settings } from "../trace/exchange.ts";
import type { JsonObject } from "../trace/json.ts";
import type { Message } from "../trace/message.ts";
import type { JsonSource } from "./json-text.ts";

/** A request as it came over the wire. */
export interface WireRequest {
  request: ChatRequest;
  stream: boolean;
  /**
   * Fields that would change the reply and have no place in `request`, by wire name.
   * Only a relay in the same dialect can honour them; any other engine refuses them.
   */
  untranslated: string[];
  /** Set where the body refers to a stored reply that no provider holds, so a relay must spell the history out. */
  refersToOwnReply?: boolean;
  text: string;
  body: JsonObject;
  /** Finds values in `text`, and remembers what reading the request has scanned. */
  source: JsonSource;
}

/**
 * The stored conversation that ends with this reply, and the settings of the call that made it, for
 * `previous_response_id` and item references. The id is a reply's, or that of an item in its `providerState`.
 */
export type FindHistory = (id: string) => { messages: Message[]; settings: Settings } | undefined;

/** Turns one reply into server-sent events. Each method returns whole frames, or nothing. */
export interface StreamWriter {
  start(): string;
  delta(delta: ReplyDelta): string;
  /** Changes nothing in the reply. Without `start` it is valid among a provider's own frames. */
  keepAlive(): string;
  /** Ends with the dialect's terminal event. After no deltas it writes the whole reply, provider state included. */
  end(reply: Reply): string;
  error(error: CallError): string;
}

/** Reads a provider's server-sent events. It throws a `CallError` on an error event. */
export interface StreamReader {
  read(event: { event?: string | undefined; data: string }): ReplyDelta[];
  /** Whether the model has produced anything yet, such as part of a call, which makes no delta. */
  readonly begun: boolean;
  /** Set by the terminal event. A stream that ends without it has failed. */
  readonly reply: Reply | undefined;
}

/** A wire format, in both directions: as a server for agents, and as a client of providers. */
export interface Dialect {
  readonly name: DialectName;
  /** Below `/v1`, such as `/chat/completions`. */
  readonly path: string;
  /** What the ids of our replies start with. */
  readonly idPrefix: string;

  /** Throws a `CallError` that names the field at fault. */
  readRequest(text: string, findHistory: FindHistory): WireRequest;
  /** Throws a `CallError` if a reply that came in another dialect cannot be written in this one. */
  checkReply?(reply: Reply): void;
  writeReply(wire: WireRequest, reply: Reply): string;
  streamWriter(wire: WireRequest, head: Pick<Reply, "id" | "model">): StreamWriter;
  writeError(error: CallError): string;

  /** Throws a `CallError` that names any setting or content that the dialect cannot carry. */
  writeRequest(request: ChatRequest, stream: boolean): string;
  /**
   * The caller's own body, with whatever we do not know left in, changed only where `request` differs from
   * `wire.request` by an override or a hook. A stream always asks for usage.
   */
  patchRequest(wire: WireRequest, request: ChatRequest): string;
  /** True for an event that only `patchRequest` asked for, which the caller must not see. */
  isUnasked?(wire: WireRequest, data: string): boolean;
  readReply(text: string): Reply;
  streamReader(): StreamReader;
}
