// What every Turnloom server shares: loopback only, no requests from other sites' pages, and a limit on bodies.
import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { createAdaptorServer, type HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono, type Next } from "hono";
import type { Dialect } from "../dialects/dialect.ts";
import { DIALECTS } from "../dialects/dialects.ts";
import { CallError, UsageError } from "../trace/errors.ts";
import { asCallError } from "./call.ts";

export type HttpEnv = { Bindings: HttpBindings };

const MAX_BODY_BYTES = 64 * 2 ** 20;
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

export interface Listener {
  /** Such as `http://127.0.0.1:8788`, without `/v1`. */
  url: string;
  /** Hangs up on callers that are still connected. */
  close(): Promise<void>;
}

/** Answers 200 straight on the socket. A `Response` would cost a web stream for each call. */
export function sendJson({ env: { outgoing } }: Context<HttpEnv>, text: string): Response {
  outgoing.writeHead(200, { "content-type": "application/json", "content-length": Buffer.byteLength(text) }).end(text);
  return RESPONSE_ALREADY_SENT;
}

export function errorResponse(dialect: Dialect, error: CallError): Response {
  // SDKs retry a 409, and none of ours goes away by itself.
  const headers = error.kind === "conflict" ? { "x-should-retry": "false" } : error.upstream?.headers;
  return new Response(dialect.writeError(error), {
    status: error.status,
    headers: { ...headers, "content-type": "application/json" },
  });
}

/** Serves `routes` on loopback. Port 0 takes any that is free. */
export async function listen(routes: Hono<HttpEnv>, port: number): Promise<Listener> {
  const app = new Hono<HttpEnv>().use(guard).route("/", routes);
  app.notFound((c) => answerError(new CallError("not_found", `There is no route ${c.req.method} ${c.req.path}.`), c));
  app.onError(answerError);
  // Replacing the globals would change `fetch`'s classes for the program that we are a library in.
  const server = createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false }) as Server;
  // Longer than clients keep an idle connection, so that they never reuse one as we close it.
  server.keepAliveTimeout = 120_000;
  try {
    await once(server.listen({ port, host: "127.0.0.1", backlog: 4096 }), "listening");
  } catch (error) {
    const taken = (error as NodeJS.ErrnoException).code === "EADDRINUSE";
    throw taken ? new UsageError(`Port ${port} is in use. Choose another with --port.`) : error;
  }
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close(): Promise<void> {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}

function answerError(error: Error, c: Context): Response {
  return errorResponse(c.req.path.includes("/v1/messages") ? DIALECTS.anthropic : DIALECTS.chat, asCallError(error));
}

function refuseLargeBody(): never {
  throw new CallError("invalid_request", `The body is over the limit of ${MAX_BODY_BYTES} bytes.`, { status: 413 });
}

/** Hono's own `bodyLimit` copies the request in a way that works only where its adaptor has replaced the globals. */
async function limitChunkedBody(c: Context<HttpEnv>, next: Next): Promise<void> {
  const { url, method, headers, signal, body } = c.req.raw;
  const pieces: Uint8Array[] = [];
  let size = 0;
  for await (const piece of body?.values({ preventCancel: true }) ?? []) {
    size += piece.length;
    if (size > MAX_BODY_BYTES) refuseLargeBody();
    pieces.push(piece);
  }
  c.req.raw = new Request(url, { method, headers: [...headers], signal, body: body && Buffer.concat(pieces) });
  await next();
}

/** A browser lets any page post to loopback, and DNS rebinding lets it read. Either would carry a foreign name. */
function guard(c: Context<HttpEnv>, next: Next): Promise<void> {
  const { host = "", origin, "content-length": length, "transfer-encoding": chunked } = c.env.incoming.headers;
  if (!LOOPBACK_HOST.test(host) || (origin !== undefined && origin !== `http://${host}`)) {
    throw new CallError("unauthorized", "This server answers only programs on its own machine.", { status: 403 });
  }
  if (Number(length) > MAX_BODY_BYTES) refuseLargeBody();
  return chunked ? limitChunkedBody(c, next) : next();
}
