// HTTP to a Tinker server: the key, the token that some servers give for it, and retries.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { CallError } from "../../trace/errors.ts";
import { type UpstreamReply, UpstreamServer } from "../upstream.ts";
import type { Address } from "./address.ts";

/** The release of the official SDK whose messages these are. */
export const SDK_VERSION = "0.43.0";

/** In milliseconds. */
export interface Timing {
  firstRetry: number;
  /** How long one request is retried. */
  patience: number;
  heartbeat: number;
}

const TIMING: Timing = { firstRetry: 500, patience: 300_000, heartbeat: 10_000 };
const QUIET_RETRIES = 4;
const LONGEST_BACKOFF = 30_000;
const SILENCE_LIMIT = 60_000;
const COURTESY_LIMIT = 5000;
const RENEW_TOKEN_BEFORE = 60_000;

export interface ConnectionOptions extends Address {
  url: string;
  /** What a user should know but that stops nothing. */
  onNotice?(message: string): void;
  timing?: Timing;
}

export interface Request {
  /** Below `/api/v1/`. */
  route: string;
  method?: "DELETE";
  /** An object goes as JSON. */
  body?: object | Uint8Array;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** Runs before each retry, and throws to prevent it. */
  beforeRetry?(fault: CallError): Promise<void> | void;
}

/** The server no longer has something, or may have done it in part. Starting afresh can succeed. */
export class Lost extends CallError {
  /** The HTTP status that told of it, which is no status for our own callers. */
  readonly answered: number | undefined;

  constructor(message: string, answered?: number) {
    super("provider", message);
    this.answered = answered;
  }
}

interface ClientConfig {
  pjwt_auth_enabled?: boolean;
  fwdbwd_max_chunk_len?: number;
  fwdbwd_max_chunk_bytes_count?: number;
}

export class Connection {
  readonly upstream: UpstreamServer;
  readonly timing: Timing;
  /** The most that one training request may hold. */
  readonly limits = { datums: 1024, bytes: 5_000_000 };
  /** Known from its first future, which only SkyRL gives a `future_id`. */
  isSkyrl = false;
  readonly #options: ConnectionOptions;
  readonly #closing = new AbortController();
  readonly #noticed = new Set<string>();
  #token: Promise<{ jwt: string; expires: number }> | undefined;
  #needsToken = false;

  constructor(options: ConnectionOptions) {
    const { url, apiKey, timing = TIMING } = options;
    this.upstream = new UpstreamServer(url, {
      urls: [url],
      headers: apiKey ? { "x-api-key": apiKey } : {},
      secrets: apiKey ? [apiKey] : [],
      headersTimeout: SILENCE_LIMIT,
    });
    this.timing = timing;
    this.#options = options;
    setMaxListeners(0, this.#closing.signal);
  }

  /** A wrong address fails at once, since this first request is retried only if a server answers it. */
  async greet(): Promise<void> {
    const config = await this.json<ClientConfig>({
      route: "client/config",
      body: { sdk_version: SDK_VERSION },
      beforeRetry(fault: CallError): void {
        if (!fault.upstream && fault.status !== 504) throw fault;
      },
    }).catch((error: CallError): ClientConfig => {
      // Older servers have no such route.
      if (error.status === 404) return {};
      throw error;
    });
    this.#needsToken = config.pjwt_auth_enabled ?? false;
    this.limits.datums = config.fwdbwd_max_chunk_len ?? this.limits.datums;
    this.limits.bytes = config.fwdbwd_max_chunk_bytes_count ?? this.limits.bytes;
  }

  /** Each retry has the same body and the same idempotency key. */
  async send(request: Request): Promise<UpstreamReply> {
    const headers = { "x-idempotency-key": randomUUID(), ...request.headers };
    const deadline = Date.now() + this.timing.patience;
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.once({ ...request, headers });
      } catch (error) {
        const fault = error as CallError;
        const staleToken = fault.status === 401 && this.#needsToken && attempt === 0;
        if (staleToken) this.#token = undefined;
        else if (!this.#isPassing(fault)) throw fault;
        await request.beforeRetry?.(fault);
        if (Date.now() >= deadline) {
          const tried = `was tried for ${this.timing.patience / 1000} s, and still fails`;
          throw new CallError("provider", `${request.route} at ${this.upstream.url} ${tried}: ${fault.message}`);
        }
        if (fault.status === 402) this.notice(`The Tinker server has paused the job over billing: ${fault.message}`);
        if (attempt === QUIET_RETRIES) this.notice(`Still trying ${this.upstream.url}: ${fault.message}`);
        const asked = 1000 * Number(fault.upstream?.headers["retry-after"]) || 0;
        await this.pause(Math.max(asked, this.timing.firstRetry * 2 ** attempt), request.signal);
      }
    }
  }

  async json<Shape>(request: Request): Promise<Shape> {
    return this.upstream.parse((await this.send(request)).body.toString());
  }

  async once({ route, method, body, headers, signal }: Request): Promise<UpstreamReply> {
    if (this.#closing.signal.aborted) throw cancelled();
    return this.upstream.exchange({
      path: `/api/v1/${route}`,
      method,
      body: body instanceof Uint8Array ? body : body && JSON.stringify(body),
      headers: this.#needsToken ? { ...headers, "x-api-key": await this.#currentToken() } : headers,
      signal,
    });
  }

  /** For tidying that the server would do by itself in time. It is tried once, briefly, and never fails. */
  async courtesy(request: Request): Promise<void> {
    await this.once({ ...request, signal: AbortSignal.timeout(COURTESY_LIMIT) }).catch(() => {});
  }

  async pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
    const either = signal ? AbortSignal.any([signal, this.#closing.signal]) : this.#closing.signal;
    await sleep(Math.min(milliseconds, LONGEST_BACKOFF), undefined, { signal: either }).catch(() => {
      throw cancelled();
    });
  }

  /** Says each thing once. */
  notice(message: string): void {
    if (!this.#noticed.has(message)) this.#options.onNotice?.(this.upstream.redact(message));
    this.#noticed.add(message);
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.upstream.close();
  }

  #isPassing({ kind, status }: CallError): boolean {
    // SkyRL's 409 is for a name or a number that is taken, and that never passes.
    const passing = status >= 500 || [402, 408, 425, 429].includes(status) || (status === 409 && !this.isSkyrl);
    return kind === "provider" && passing;
  }

  async #currentToken(): Promise<string> {
    const known = this.#token;
    const token = await known?.catch(() => undefined);
    if (token && token.expires - Date.now() > RENEW_TOKEN_BEFORE) return token.jwt;
    // Of all the requests that find it stale, the first renews it.
    if (this.#token === known || !this.#token) this.#token = this.#fetchToken();
    return (await this.#token).jwt;
  }

  async #fetchToken(): Promise<{ jwt: string; expires: number }> {
    const { jwt } = await this.upstream.json<{ jwt: string }>({ path: "/api/v1/auth/token", body: "{}" });
    this.upstream.hide(jwt);
    const claims = this.upstream.parse<{ exp: number }>(Buffer.from(jwt.split(".")[1] ?? "", "base64url").toString());
    return { jwt, expires: 1000 * claims.exp };
  }
}

export function cancelled(): CallError {
  return new CallError("cancelled", "The request was cancelled.");
}
