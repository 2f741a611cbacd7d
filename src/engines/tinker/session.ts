// One session on the server, kept alive by heartbeats, and the futures that are made in it.
import { CallError, messageOf } from "../../trace/errors.ts";
import { providerError } from "../../trace/provider-error.ts";
import { type Connection, Lost, type Request, SDK_VERSION } from "./connection.ts";
import { PROTOBUF_TYPE } from "./protobuf.ts";

/** SkyRL's words for a model that a restart or a lapsed session took, and for a load that arrived twice. */
const LOST_WORDING = /not loaded|unknown model_id|LoadWeights is not permitted/i;

export interface Decoder<Result, Shape> {
  json(result: Shape): Result;
  protobuf?(bytes: Uint8Array): Result;
}

interface Started {
  session_id: string;
  warning_message?: string;
  error_message?: string;
}

interface Outcome {
  type?: string;
  error?: string;
  category?: string;
}

export class Session {
  readonly connection: Connection;
  readonly id: string;
  /** The server has forgotten or finished it. */
  gone = false;
  /** The protocol numbers a session's models and samplers from 0. */
  readonly counts = { models: 0, samplers: 0 };
  readonly #timer: NodeJS.Timeout;

  static async start(connection: Connection): Promise<Session> {
    const body = { type: "create_session", tags: [], user_metadata: {}, sdk_version: SDK_VERSION };
    const started = await connection.json<Started>({ route: "create_session", body });
    for (const message of [started.warning_message, started.error_message]) {
      if (message) connection.notice(`The Tinker server says: ${message}`);
    }
    const session = new Session(connection, started.session_id);
    // SkyRL never reclaims the models of a session that has had no heartbeat at all.
    await session.#beat();
    return session;
  }

  private constructor(connection: Connection, id: string) {
    this.connection = connection;
    this.id = id;
    this.#timer = setInterval(() => this.#beat(), connection.timing.heartbeat).unref();
  }

  /** A request that is answered at once. */
  async call<Shape>(request: Request): Promise<Shape> {
    try {
      return await this.connection.json<Shape>(request);
    } catch (error) {
      throw await this.#explained(error as CallError, request.route);
    }
  }

  /** Resolves to the id of a future, once the server has queued the request. */
  async submit(request: Request): Promise<string> {
    const future = await this.call<{ request_id?: string; future_id?: string }>(request);
    if (future.request_id === undefined) throw this.connection.upstream.badReply(`to ${request.route} is no future`);
    if (future.future_id !== undefined) this.connection.isSkyrl = true;
    return future.request_id;
  }

  async result<Result, Shape>(future: string, decoder: Decoder<Result, Shape>, signal?: AbortSignal): Promise<Result> {
    const { upstream, timing } = this.connection;
    for (;;) {
      const asked = Date.now();
      const reply = await this.#poll(future, decoder.protobuf !== undefined, signal);
      if (reply?.isProtobuf) return this.#decoded(() => decoder.protobuf!(reply.body));
      const outcome = reply && (upstream.parse<(Outcome & Shape) | null>(reply.body.toString()) ?? ({} as Shape));
      const { type, error, category } = (outcome ?? { type: "try_again" }) as Outcome;
      if (error) throw this.#failed(upstream.redact(error), category);
      if (type !== "try_again") return this.#decoded(() => decoder.json(outcome as Shape));
      // Most servers hold a poll open. One that does not is spared a busy loop.
      await this.connection.pause(Math.max(0, asked + timing.firstRetry / 2 - Date.now()), signal);
    }
  }

  async finish(): Promise<void> {
    clearInterval(this.#timer);
    if (this.gone || this.connection.isSkyrl) return;
    const body = { reason: { type: "success" }, detail: null };
    await this.connection.courtesy({ route: `sessions/${encodeURIComponent(this.id)}/finish`, body });
  }

  /** Undefined while the result is pending. */
  async #poll(
    future: string,
    wantsProtobuf: boolean,
    signal: AbortSignal | undefined,
  ): Promise<{ body: Buffer; isProtobuf: boolean } | undefined> {
    const pending = new CallError("provider", "The result is pending.");
    try {
      const { status, headers, body } = await this.connection.send({
        route: "retrieve_future",
        body: { request_id: future, allow_metadata_only: false },
        headers: { accept: wantsProtobuf ? `${PROTOBUF_TYPE}, application/json` : "application/json" },
        signal,
        beforeRetry: async (fault) => {
          const pause = /paused_(capacity|rate_limit)/.exec(fault.upstream?.body ?? "")?.[0];
          if (pause) this.connection.notice(`The Tinker server has put our requests on hold (${pause}).`);
          if (fault.status === 408) throw pending;
          // A server that starts afresh reuses its futures' ids, so only this session's own server may be asked again.
          await this.connection.send({ ...this.#heartbeat(), signal });
          if (fault.status === 504) throw pending;
        },
      });
      // A gateway may end a long request with a redirect to itself.
      if (status >= 300) return undefined;
      return { body, isProtobuf: String(headers["content-type"]).includes(PROTOBUF_TYPE) };
    } catch (error) {
      if (error === pending) return undefined;
      throw await this.#explained(error as CallError, "a request");
    }
  }

  #heartbeat(): Request {
    return { route: "session_heartbeat", body: { type: "session_heartbeat", session_id: this.id } };
  }

  async #beat(): Promise<void> {
    try {
      await this.connection.once(this.#heartbeat());
    } catch (error) {
      if (![404, 410].includes((error as CallError).status)) return;
      this.gone = true;
      clearInterval(this.#timer);
    }
  }

  async #explained(fault: CallError, what: string): Promise<CallError> {
    if (!fault.upstream) return fault;
    const message = `The Tinker server at ${this.connection.upstream.url} refused ${what} (${fault.status}): ${fault.message}`;
    if (![404, 409, 410].includes(fault.status) && !LOST_WORDING.test(fault.message)) {
      return new CallError(fault.kind, message, { status: fault.status });
    }
    await this.#beat();
    return new Lost(message, fault.status);
  }

  #failed(error: string, category: string | undefined): CallError {
    const message = `The Tinker server at ${this.connection.upstream.url} failed a request: ${error}`;
    if (category !== "user") return new Lost(message);
    return new CallError(providerError(error).kind, message, { status: 400 });
  }

  #decoded<Result>(decode: () => Result): Result {
    try {
      return decode();
    } catch (error) {
      throw this.connection.upstream.badReply("is not the result that was asked for", messageOf(error));
    }
  }
}
