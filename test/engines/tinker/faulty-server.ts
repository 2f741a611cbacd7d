// An HTTP server on loopback that puts faults between a client and whatever answers it.
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

export interface Seen {
  method: string;
  /** Below `/api/v1/`. */
  route: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
  status?: number;
}

export interface Answer {
  status?: number;
  headers?: Record<string, string>;
  /** An object goes as JSON. */
  body?: object | Uint8Array;
}

export type Outcome = Answer | "drop";

/** Returns nothing to let a request through. Calling `deliver` has it take effect whatever the client is told. */
export type Fault = (seen: Seen, deliver: () => Promise<Answer>) => Promise<Outcome | undefined> | Outcome | undefined;

export async function faultyServer(answer: (seen: Seen) => Answer | Promise<Answer>) {
  const state = { seen: [] as Seen[], fault: undefined as Fault | undefined };
  const server = createServer(async (request, response) => {
    const { method = "GET", url = "", headers } = request;
    const seen: Seen = {
      method,
      route: url.replace("/api/v1/", ""),
      headers,
      body: await buffer(request).catch(() => Buffer.alloc(0)),
    };
    if (!request.complete) return;
    state.seen.push(seen);
    const outcome = (await state.fault?.(seen, async () => answer(seen))) ?? (await answer(seen));
    if (outcome === "drop") return void request.socket.destroy();
    const { status = 200, body = {} } = outcome;
    seen.status = status;
    response.writeHead(status, { "content-type": "application/json", ...outcome.headers });
    response.end(body instanceof Uint8Array ? body : JSON.stringify(body));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return Object.assign(state, {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close() {
      server.close().closeAllConnections();
    },
  });
}
