// What every Turnloom server shares: no requests from other sites' pages, and limits on what it takes on.
import { once } from "node:events";
import type { IncomingMessage, Server } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { createAdaptorServer, type HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono, type MiddlewareHandler, type Next } from "hono";
import type { Dialect } from "../dialects/dialect.ts";
import { DIALECTS } from "../dialects/dialects.ts";
import { CallError, messageOf, UsageError } from "../trace/errors.ts";
import { type Permit, UNRESTRICTED } from "../trace/permit.ts";
import { asCallError } from "./call.ts";
import { DEFAULT_MAX_REQUESTS, type Load, Share } from "./load.ts";
import { checkLocal } from "./sites.ts";

export type HttpEnv = { Bindings: HttpBindings & { share: Share; permit?: Permit } };

/** Beyond one for each request, for callers that are idle or about to be refused. */
const SPARE_CONNECTIONS = 12_288;

export interface ListenOptions {
  /** The default is 127.0.0.1. */
  host?: string;
  /** How many requests may run at once. 4,096 by default. */
  maxRequests?: number;
  /** Throws for a request that may not come in. By default only programs on this machine may. */
  checkSource?(request: IncomingMessage): void;
  /** Sees every request first, those that are then refused included. */
  watch?: MiddlewareHandler<HttpEnv>;
}

export interface Listener {
  /** Such as `http://127.0.0.1:8788`, without `/v1`. */
  url: string;
  /** Hangs up on callers that are still connected. */
  close(): Promise<void>;
}

/** Routes read their bodies only through this, which holds them to the server's limits. */
export function readBody(c: Context): Promise<string> {
  return (c as Context<HttpEnv>).env.share.text();
}

/** The key, as OpenAI's or Anthropic's SDKs send it. */
export function keyOf({ env: { incoming } }: Context<HttpEnv>): string {
  const { "x-api-key": key, authorization = "" } = incoming.headers;
  return key?.toString() || authorization.replace(/^Bearer +/i, "");
}

/** A gateway that listens by itself sets none, and knows its rollouts' keys itself. */
export function permitOf(c: Context): Permit {
  return (c as Context<HttpEnv>).env.permit ?? UNRESTRICTED;
}

/** Answers 200 straight on the socket. A `Response` would cost a web stream for each call. */
export function sendJson({ env: { outgoing } }: Context<HttpEnv>, text: string): Response {
  outgoing.writeHead(200, { "content-type": "application/json", "content-length": Buffer.byteLength(text) }).end(text);
  return RESPONSE_ALREADY_SENT;
}

export function errorResponse(dialect: Dialect, error: CallError): Response {
  return new Response(dialect.writeError(error), {
    status: error.status,
    headers: { ...adviceOn(error), "content-type": "application/json" },
  });
}

/** The headers that tell a client what to do about an error. */
export function adviceOn({ kind, status, upstream }: CallError): Record<string, string> | undefined {
  // SDKs retry a 409, and none of ours goes away by itself.
  if (kind === "conflict") return { "x-should-retry": "false" };
  if (upstream) return upstream.headers;
  if (status === 401) return { "www-authenticate": "Bearer" };
  return status === 429 ? { "retry-after": "1" } : undefined;
}

/** Port 0 takes any that is free. */
export async function listen(routes: Hono<HttpEnv>, port: number, options: ListenOptions = {}): Promise<Listener> {
  const { host = "127.0.0.1", maxRequests = DEFAULT_MAX_REQUESTS, checkSource = checkLocal } = options;
  const load: Load = { maxRequests, requests: 0, bytes: 0 };

  async function guard({ env }: Context<HttpEnv>, next: Next): Promise<void> {
    const { incoming, outgoing } = env;
    checkSource(incoming);
    const share = new Share(load, incoming);
    env.share = share;
    try {
      await next();
    } finally {
      // A pipelined response has no socket until its turn, and hears of no hang-up before it.
      if (outgoing.writableEnded || !outgoing.socket || outgoing.socket.destroyed) share.release();
      else outgoing.once("close", () => share.release());
    }
  }

  const app = new Hono<HttpEnv>();
  if (options.watch) app.use(options.watch);
  app.use(guard).route("/", routes);
  app.notFound((c) => answerError(new CallError("not_found", `There is no route ${c.req.method} ${c.req.path}.`), c));
  app.onError(answerError);
  // Replacing the globals would change `fetch`'s classes for the program that we are a library in.
  const server = createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false }) as Server;
  // Longer than clients keep an idle connection, so that they never reuse one as we close it.
  server.keepAliveTimeout = 120_000;
  server.maxConnections = maxRequests + SPARE_CONNECTIONS;
  try {
    await once(server.listen({ port, host, backlog: 4096 }), "listening");
  } catch (error) {
    const taken = (error as NodeJS.ErrnoException).code === "EADDRINUSE";
    if (taken) throw new UsageError(`Port ${port} is in use. Choose another with --port.`);
    throw new UsageError(`Cannot listen on port ${port} of ${host}: ${messageOf(error)}`, { cause: error });
  }
  return {
    url: urlOf(server.address() as AddressInfo),
    async close(): Promise<void> {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}

/** One that works on this machine, even where the server listens on every address. */
function urlOf({ address, port }: AddressInfo): string {
  const reachable = { "0.0.0.0": "127.0.0.1", "::": "::1" }[address] ?? address;
  return `http://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${port}`;
}

function answerError(error: Error, c: Context): Response {
  return errorResponse(c.req.path.includes("/v1/messages") ? DIALECTS.anthropic : DIALECTS.chat, asCallError(error));
}
