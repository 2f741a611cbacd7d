// The HTTP client for engines and providers. It never retries, and every failure is a CallError that holds no secret.
import { unescape as unescapeUrl } from "node:querystring";
import { StringDecoder } from "node:string_decoder";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import { LRUCache } from "lru-cache";
import { type Dispatcher, Pool } from "undici";
import { CallError, messageOf, UsageError } from "../trace/errors.ts";
import type { JsonText } from "../trace/json.ts";
import { providerError } from "../trace/provider-error.ts";

export interface UpstreamOptions {
  /** Base URLs. A user and password in one go as Basic authentication; its query goes with every request. */
  urls: readonly string[];
  /** Sent with every request, under lower-case names. */
  headers?: Record<string, string>;
  /** Keys to blank out where a server's error repeats them. */
  secrets?: readonly string[];
  /** Milliseconds to wait for the response's headers, and then between its chunks. */
  headersTimeout?: number;
  idleTimeout?: number;
}

export interface UpstreamRequest {
  /** Below the base URL, with its leading slash. */
  path: string;
  /** POST where there is a body, and GET where there is none. */
  method?: "GET" | "POST" | "DELETE";
  body?: JsonText | Uint8Array | undefined;
  headers?: Record<string, string> | undefined;
  signal?: AbortSignal | undefined;
}

export type ServerEvent = EventSourceMessage;

type ResponseHeaders = Dispatcher.ResponseData["headers"];

export interface UpstreamReply {
  status: number;
  headers: ResponseHeaders;
  body: Buffer;
}

/** As long as the official SDKs wait: a reply that is not streamed sends nothing until it is finished. */
const DEFAULT_TIMEOUT = 600_000;
const REMEMBERED_AFFINITIES = 100_000;
const RETRY_HEADERS = ["retry-after", "retry-after-ms", "x-should-retry"];
const TIMEOUT_CODES = ["UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT", "UND_ERR_CONNECT_TIMEOUT"];
/** How long a server that could not be reached gets no new work, while another can take it. */
const REST_AFTER_FAULT = 5000;

/** Several servers that do the same job. */
export class Upstream {
  readonly servers: readonly UpstreamServer[];
  readonly #byAffinity = new LRUCache<string, UpstreamServer>({
    maxSize: REMEMBERED_AFFINITIES,
    sizeCalculation: () => 1,
  });
  #turn = 0;

  constructor(options: UpstreamOptions) {
    if (options.urls.length === 0) throw new UsageError("This engine needs the address of a server: give --url.");
    this.servers = options.urls.map((url) => new UpstreamServer(url, options));
  }

  /** Servers take new keys in turn, and a key stays with its server for as long as that can be reached. */
  pick(affinity?: string): UpstreamServer {
    if (this.servers.length === 1) return this.servers[0]!;
    const known = affinity === undefined ? undefined : this.#byAffinity.get(affinity);
    if (known?.reachable) return known;
    const reachable = this.servers.filter((server) => server.reachable);
    const candidates = reachable.length > 0 ? reachable : this.servers;
    const server = candidates[this.#turn++ % candidates.length]!;
    if (affinity !== undefined) this.#byAffinity.set(affinity, server);
    return server;
  }

  async close(): Promise<void> {
    await Promise.all(this.servers.map((server) => server.close()));
  }
}

export class UpstreamServer {
  /** Without credentials or query, so it is safe to show. */
  readonly url: string;
  readonly #pool: Pool;
  readonly #basePath: string;
  readonly #query: string;
  readonly #headers: Record<string, string>;
  readonly #secrets: string[];
  #restsUntil = 0;

  constructor(address: string, options: UpstreamOptions) {
    const url = parseUrl(address);
    this.#basePath = url.pathname.replace(/\/+$/, "");
    this.#query = url.search.slice(1);
    this.url = url.origin + this.#basePath;
    this.#headers = { "content-type": "application/json", ...options.headers };
    const secrets = [...(options.secrets ?? [])];
    for (const [name, value] of url.searchParams) if (/key|token|secret|sig/i.test(name)) secrets.push(value);
    if (url.username || url.password) {
      const basic = Buffer.from(unescapeUrl(`${url.username}:${url.password}`)).toString("base64");
      this.#headers.authorization = `Basic ${basic}`;
      secrets.push(basic, unescapeUrl(url.password || url.username));
    }
    this.#secrets = secrets.filter(Boolean);
    this.#pool = new Pool(url.origin, {
      headersTimeout: options.headersTimeout ?? DEFAULT_TIMEOUT,
      bodyTimeout: options.idleTimeout ?? DEFAULT_TIMEOUT,
    });
  }

  get reachable(): boolean {
    return Date.now() >= this.#restsUntil;
  }

  /** The body of a 2xx response. */
  async text(request: UpstreamRequest): Promise<string> {
    const { status, headers, body } = await this.exchange(request);
    if (status >= 300) throw this.#refusal(status, headers, body.toString());
    return body.toString();
  }

  /** A 2xx response or a redirect. It uses undici's handler interface, which makes no stream. */
  exchange(request: UpstreamRequest): Promise<UpstreamReply> {
    const { signal } = request;
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let status = 0;
      let headers: ResponseHeaders = {};
      let running: Dispatcher.DispatchController | undefined;
      const fail = (error: unknown): void => {
        signal?.removeEventListener("abort", abort);
        reject(this.#failure(error, signal));
      };
      const abort = (): void => {
        running?.abort(signal?.reason);
        fail(signal?.reason);
      };
      if (signal?.aborted) return abort();
      signal?.addEventListener("abort", abort);
      this.#pool.dispatch(this.#options(request), {
        onRequestStart(controller) {
          running = controller;
          if (signal?.aborted) abort();
        },
        onResponseStart(_, responseStatus, responseHeaders) {
          status = responseStatus;
          headers = responseHeaders;
        },
        onResponseData: (_, chunk) => chunks.push(chunk),
        onResponseEnd: () => {
          signal?.removeEventListener("abort", abort);
          const body = Buffer.concat(chunks);
          if (status < 400) resolve({ status, headers, body });
          else reject(this.#refusal(status, headers, body.toString()));
        },
        onResponseError: (_, error) => fail(error),
      });
    });
  }

  /** The parsed body of a 2xx response. Its shape is the caller's to check. */
  async json<Shape>(request: UpstreamRequest): Promise<Shape> {
    return this.parse(await this.text(request));
  }

  /** Parses a body or an event's data from this server, or throws a 502. */
  parse<Shape>(text: string): Shape {
    try {
      return JSON.parse(text);
    } catch {
      throw this.badReply("is not JSON", text);
    }
  }

  /**
   * Resolves once the server has taken the request. Each batch holds the events that arrived together.
   * Leaving the loop early closes the connection, so the result must be iterated. Only the caller knows the terminal
   * event, and must check that it came.
   */
  async events(request: UpstreamRequest): Promise<AsyncIterable<ServerEvent[]>> {
    const { signal } = request;
    try {
      // llama-server drops a connection after a stream without saying so, and the next request could already be on it.
      // Without TLS a new connection costs next to nothing.
      const reset = this.url.startsWith("http:");
      const { statusCode, headers, body } = await this.#pool.request({ ...this.#options(request), signal, reset });
      if (statusCode >= 300) throw this.#refusal(statusCode, headers, await body.text());
      if (!String(headers["content-type"]).includes("text/event-stream")) {
        throw this.badReply("is not an event stream", await body.text());
      }
      return this.#batches(body, signal);
    } catch (error) {
      throw this.#failure(error, signal);
    }
  }

  /** A 502 for a reply that makes no sense, where `fault` completes "The reply from URL …". */
  badReply(fault: string, text?: string): CallError {
    const excerpt = text === undefined ? "." : `: ${this.redact(text).slice(0, 200)}`;
    return new CallError("provider", `The reply from ${this.url} ${fault}${excerpt}`);
  }

  /** Blanks out keys. Pass an error event's data through this before `providerError`. */
  redact(text: string): string {
    return this.#secrets.reduce(
      // Placeholder keys such as "x" occur inside ordinary words.
      (clean, secret) => clean.replaceAll(/^\w{1,7}$/.test(secret) ? RegExp(`\\b${secret}\\b`, "g") : secret, "[key]"),
      text,
    );
  }

  /** Adds a key that was issued later. */
  hide(secret: string): void {
    this.#secrets.push(secret);
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }

  async *#batches(body: AsyncIterable<Buffer>, signal: AbortSignal | undefined): AsyncGenerator<ServerEvent[]> {
    const events: ServerEvent[] = [];
    const parser = createParser({ onEvent: (event) => events.push(event) });
    const decoder = new StringDecoder();
    try {
      for await (const chunk of body) {
        parser.feed(decoder.write(chunk));
        if (events.length > 0) yield events.splice(0);
      }
    } catch (error) {
      throw this.#failure(error, signal);
    }
  }

  #options({ path, method, body, headers }: UpstreamRequest): Dispatcher.DispatchOptions {
    const query = this.#query && (path.includes("?") ? "&" : "?") + this.#query;
    return {
      path: this.#basePath + path + query,
      method: method ?? (body === undefined ? "GET" : "POST"),
      headers: headers ? { ...this.#headers, ...headers } : this.#headers,
      body,
    };
  }

  #refusal(status: number, all: ResponseHeaders, body: string): CallError {
    if (status < 400) return this.badReply(`is a redirect (${status}), which is not followed`);
    const headers = Object.fromEntries(RETRY_HEADERS.flatMap((name) => (all[name] ? [[name, String(all[name])]] : [])));
    return providerError(this.redact(body), { status, headers });
  }

  #failure(error: unknown, signal: AbortSignal | undefined): CallError {
    if (signal?.aborted) return new CallError("cancelled", "The request was cancelled.");
    if (error instanceof CallError) return error;
    const code = (error as NodeJS.ErrnoException).code ?? "";
    const reason = this.redact(messageOf(error) || code);
    if (/ECONNREFUSED|ENOTFOUND|UNREACH|CONNECT_TIMEOUT/.test(code)) this.#restsUntil = Date.now() + REST_AFTER_FAULT;
    if (TIMEOUT_CODES.includes(code))
      return new CallError("provider", `${this.url} timed out: ${reason}`, { status: 504 });
    return new CallError("provider", `The connection to ${this.url} failed: ${reason}`, { status: 503 });
  }
}

function parseUrl(address: string): URL {
  // The address itself stays out of the message, since it may hold a password.
  if (/^https?:\/\//i.test(address) && URL.canParse(address)) return new URL(address);
  throw new UsageError("A server's URL must be a whole http:// or https:// address, such as http://127.0.0.1:8000.");
}
