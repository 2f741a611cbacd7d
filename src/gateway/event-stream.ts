import type { ServerResponse } from "node:http";
import type { StreamWriter } from "../dialects/dialect.ts";
import { COMMENT_FRAME } from "../dialects/frames.ts";
import type { CallError } from "../trace/errors.ts";
import type { Reply, ReplyDelta } from "../trace/exchange.ts";
import type { RelayedReply, ReplySink } from "./source.ts";

/** A reply on its way to a caller as server-sent events, kept alive while the engine is silent. */
export class EventStream implements ReplySink {
  readonly #response: ServerResponse;
  readonly #writerFor: (head?: Reply) => StreamWriter;
  readonly #idle: NodeJS.Timeout;
  #writer: StreamWriter | undefined;
  #verbatim = false;

  /**
   * `ownsReply` is false where the reply's id will come from a provider or from an earlier attempt, which rules out
   * opening it just to keep the stream alive.
   */
  constructor(
    response: ServerResponse,
    writerFor: (head?: Reply) => StreamWriter,
    idleMs: number,
    ownsReply: () => boolean,
  ) {
    this.#response = response;
    this.#writerFor = writerFor;
    this.#idle = setTimeout(() => {
      if (ownsReply()) this.open(false);
      this.#send(this.#writer?.keepAlive() ?? COMMENT_FRAME);
    }, idleMs);
  }

  /** Until then, a failure can still be an HTTP status. */
  get begun(): boolean {
    return this.#response.headersSent;
  }

  open(verbatim: boolean, head?: Reply): void {
    this.#verbatim = verbatim;
    if (verbatim || this.#writer) return;
    this.#writer = this.#writerFor(head);
    this.#send(this.#writer.start());
  }

  delta(delta: ReplyDelta): void {
    if (!this.#verbatim) this.#send(this.#writer!.delta(delta));
  }

  frames(text: string): void {
    if (text !== "") this.#writer ??= this.#writerFor();
    this.#send(text);
  }

  /** A reply that sent no deltas, such as a retry's or one that waited for a hook, is written whole. */
  end({ reply, verbatim = "" }: RelayedReply): void {
    if (!this.#verbatim) this.open(false, reply);
    this.#finish(this.#verbatim ? verbatim : this.#writer!.end(reply));
  }

  fail(error: CallError): void {
    if (this.begun) this.#finish((this.#writer ?? this.#writerFor()).error(error));
    clearTimeout(this.#idle);
  }

  #send(text: string): void {
    if (text === "" || this.#response.destroyed) return;
    if (!this.begun)
      this.#response.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-cache" });
    this.#response.write(text);
    this.#idle.refresh();
  }

  #finish(text: string): void {
    this.#send(text);
    clearTimeout(this.#idle);
    this.#response.end();
  }
}
