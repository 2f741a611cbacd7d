import type { Hono } from "hono";
import type { Store } from "../store/store.ts";
import { CallError } from "../trace/errors.ts";
import { type Desk, type PublicOptions, publicDesks, rolloutDesk, type Visitor } from "./desk.ts";
import { type HttpEnv, type Listener, listen } from "./http.ts";
import type { Model } from "./model.ts";
import { trackAttempts } from "./retries.ts";
import { isRolloutKey, type OpenRollout, type Rollout, type RolloutOptions, startRollout } from "./rollout.ts";
import { modelRoutes } from "./routes.ts";
import type { Rules } from "./rules.ts";

export interface GatewayOptions extends Rules, Pick<PublicOptions, "onReply"> {
  store: Store;
  /** Answers any caller. Without it, only the keys of open rollouts are let in. */
  model?: Model;
  /** `NAME` or `NAME@VERSION`: answers requests that name neither an adapter nor the base model. */
  adapter?: string;
  /** How long a stream may be silent before it gets an event that keeps it alive. */
  keepAliveMs?: number;
}

export interface Gateway {
  routes: Hono<HttpEnv>;
  listen(port?: number): Promise<Listener>;
  /** Cancels the HTTP calls that are still running, and resolves once they are recorded. */
  cancelCalls(): Promise<void>;
  /** Its rules replace the gateway's, kind by kind. */
  openRollout(options?: RolloutOptions): Rollout;
}

export function createGateway(options: GatewayOptions): Gateway {
  const { store, model, keepAliveMs = 3000 } = options;
  const rollouts = new Map<string, OpenRollout>();
  const publicDesk = model && publicDesks({ ...options, model });

  function deskFor(visitor: Visitor): Desk {
    const rollout = rollouts.get(visitor.key);
    if (rollout) return rolloutDesk(rollout, visitor);
    if (publicDesk && !isRolloutKey(visitor.key)) return publicDesk(visitor);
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
    cancelCalls: cancelAll,
    openRollout(own = {}): Rollout {
      const rollout = startRollout(store, { ...options, ...own, model: own.model ?? model }, () =>
        rollouts.delete(rollout.key),
      );
      rollouts.set(rollout.key, rollout);
      return rollout;
    },
  };
}
