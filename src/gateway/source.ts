import type { Dialect, WireRequest } from "../dialects/dialect.ts";
import type { ChatRequest, Reply, ReplyDelta } from "../trace/exchange.ts";
import type { Turn } from "../trace/place.ts";

/** The HTTP request behind a call. A call made in process has none. */
export interface Caller {
  dialect: Dialect;
  wire: WireRequest;
  header(name: string): string | undefined;
}

/** Where a reply goes as it grows. */
export interface ReplySink {
  /**
   * The engine has taken the request, so an error can no longer be an HTTP status.
   * With `verbatim`, the caller is sent `frames` and not deltas.
   */
  open(verbatim: boolean): void;
  /** Every delta, whether or not `frames` carries it too. */
  delta(delta: ReplyDelta): void;
  /** A provider's own frames, from a relay in the caller's dialect, up to but not including the terminal event. */
  frames(text: string): void;
}

export interface Exchange {
  /** The id for the reply, unless the provider's own bytes are passed on. */
  id: string;
  traceId: string;
  /** After overrides and hooks. */
  request: ChatRequest;
  caller: Caller | undefined;
  /** Absent where nobody waits for deltas. */
  sink: ReplySink | undefined;
  signal: AbortSignal;
  /** Called as a provider streams any part of its reply. */
  onOutput?(): void;
}

export interface RelayedReply {
  reply: Reply;
  /** From a provider in the caller's dialect: its body, or the frames from its terminal event on, still to be sent. */
  verbatim?: string;
}

/** A reply, and the turn that records it. */
export interface Answer extends RelayedReply {
  turn: Turn;
}
