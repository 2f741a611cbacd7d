import type { Hono } from "hono";
import type { Store } from "../store/store.ts";
import { CallError } from "../trace/errors.ts";
import type { Permit } from "../trace/permit.ts";
import type { Call, Trace } from "../trace/trace.ts";
import { asCallError } from "./call.ts";
import { type Desk, type PublicOptions, publicDesks, rolloutDesk, type Visitor } from "./desk.ts";
import { type HttpEnv, type Listener, listen } from "./http.ts";
import type { Model } from "./model.ts";
import { trackAttempts } from "./retries.ts";
import { isRolloutKey, type OpenRollout, type Rollout, type RolloutOptions, startRollout } from "./rollout.ts";
import { modelRoutes } from "./routes.ts";
import type { Rules } from "./rules.ts";

/** How a call of a caller that is no rollout ended. */
export type CallOutcome = { call: Call; trace: string } | { id: string; error: CallError };

export interface GatewayOptions extends Rules, Pick<PublicOptions, "onReply"> {
  store: Store;
  /** Answers any caller. Without it, only the keys of open rollouts are let in. */
  model?: Model;
  /** `NAME` or `NAME@VERSION`: answers requests that name neither an adapter nor the base model. */
  adapter?: string;
  /** How long a stream may be silent before it gets an event that keeps it alive. */
  keepAliveMs?: number;
  onCall?(outcome: CallOutcome): void;
}

export interface Gateway {
  routes: Hono<HttpEnv>;
  listen(port?: number): Promise<Listener>;
  /** Cancels the HTTP calls that are still running, and resolves once they are recorded. */
  cancelCalls(): Promise<void>;
  /** Its rules replace the gateway's, kind by kind. */
  openRollout(options?: RolloutOptions): Rollout;
}

export function serverIsStopping(): CallError {
  return new CallError("cancelled", "The server is stopping. Send the request again.", { status: 503 });
}

export function createGateway(options: GatewayOptions): Gateway {
  const { store, model, keepAliveMs = 3000, onCall } = options;
  const rollouts = new Map<string, OpenRollout>();
  const publicDesk = model && publicDesks({ ...options, model, onReply });
  let stopping = false;

  function onReply(trace: Trace, id: string, permit: Permit): void {
    options.onReply?.(trace, id, permit);
    onCall?.({ call: trace.calls.findLast((call) => call.id === id)!, trace: trace.info.id });
  }

  function watched(desk: Desk): Desk {
    const call: Desk["call"] = async (ask) => {
      try {
        return await desk.call(ask);
      } catch (thrown) {
        let error = asCallError(thrown);
        // SDKs send the request again after a 503, perhaps to the server that takes this one's place.
        if (stopping && error.kind === "cancelled") error = serverIsStopping();
        onCall?.({ id: ask.id, error });
        throw error;
      }
    };
    return { ...desk, call };
  }

  function deskFor(visitor: Visitor): Desk {
    const rollout = rollouts.get(visitor.key);
    if (rollout) return rolloutDesk(rollout, visitor);
    if (publicDesk && !isRolloutKey(visitor.key)) return watched(publicDesk(visitor));
    throw new CallError("unauthorized", "This key belongs to no open rollout.");
  }

  const { deduplicate, cancelAll } = trackAttempts();
  const routes = modelRoutes(deskFor, deduplicate, keepAliveMs);
  return {
    routes,
    async listen(port = 0): Promise<Listener> {
      const { url, close } = await listen(routes, port);
      return { url, close: () => close().then(cancelAll) };
    },
    cancelCalls(): Promise<void> {
      stopping = true;
      return cancelAll();
    },
    openRollout(own = {}): Rollout {
      const rollout = startRollout(store, { ...options, ...own, model: own.model ?? model }, () =>
        rollouts.delete(rollout.key),
      );
      rollouts.set(rollout.key, rollout);
      return rollout;
    },
  };
}
