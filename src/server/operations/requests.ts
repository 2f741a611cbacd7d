// Follows each request to its response's last byte, so that it can be counted, waited for, or given up on.
import { EventEmitter, once } from "node:events";
import type { ServerResponse } from "node:http";
import type { Context, MiddlewareHandler } from "hono";
import { matchedRoutes } from "hono/route";
import { serverIsStopping } from "../../gateway/gateway.ts";
import type { HttpEnv } from "../../gateway/http.ts";

/** The status for a response that its caller left, as nginx has it. */
const LEFT = 499;
/** And for one that its caller stopped reading. */
const STALLED = 408;

export interface EndedRequest {
  /** As it was declared, such as `POST /t/:trace/v1/messages`. */
  route: string;
  status: number;
  seconds: number;
}

export interface Requests {
  watch: MiddlewareHandler<HttpEnv>;
  open(): number;
  /** Refuses new requests from now on, and resolves once those that are open have ended or `deadline` aborts. */
  finish(deadline: AbortSignal): Promise<void>;
}

/** A caller that takes no byte for `stallMs`, while there are some for it, is hung up on. */
export function watchRequests(onEnd: (request: EndedRequest) => void, stallMs: number): Requests {
  const events = new EventEmitter();
  let open = 0;
  let finishing = false;

  function follow(response: ServerResponse, route: string): void {
    const startedAt = performance.now();
    let stalled = false;
    open += 1;
    response.setTimeout(stallMs, () => {
      // With nothing to send, it is the engine that is silent. The next write sets the timer again.
      stalled = response.writableLength > 0;
      if (stalled) response.destroy();
    });
    response.on("close", () => {
      open -= 1;
      const status = stalled ? STALLED : response.writableFinished ? response.statusCode : LEFT;
      onEnd({ route, status, seconds: (performance.now() - startedAt) / 1000 });
      if (finishing && open === 0) events.emit("idle");
    });
  }

  return {
    watch(c, next): Promise<void> {
      const { outgoing } = c.env;
      // A pipelined response waits for its socket, and never closes if that goes first.
      if (outgoing.socket) follow(outgoing, routeOf(c));
      else outgoing.once("socket", () => follow(outgoing, routeOf(c)));
      if (!finishing) return next();
      outgoing.shouldKeepAlive = false;
      throw serverIsStopping();
    },
    open: () => open,
    async finish(deadline): Promise<void> {
      finishing = true;
      if (open > 0) await once(events, "idle", { signal: deadline }).catch(() => {});
    },
  };
}

function routeOf(c: Context): string {
  const route = matchedRoutes(c).find(({ method }) => method !== "ALL");
  return route ? `${route.method} ${route.path}` : "unknown";
}
