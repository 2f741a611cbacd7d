import { Hono } from "hono";
import { createGateway, type GatewayOptions } from "../gateway/gateway.ts";
import { type HttpEnv, type ListenOptions, listen } from "../gateway/http.ts";
import { type Model, openModel } from "../gateway/model.ts";
import type { ModelChoice } from "../gateway/model-choice.ts";
import { TRACE_PREFIX } from "../gateway/routes.ts";
import { chooseTarget, modelNames } from "../gateway/target.ts";
import type { FeedbackSettings, OptionalSignal } from "../learn/feedback/settings.ts";
import type { GateEval } from "../learn/own-eval.ts";
import { DEFAULT_ADAPTER, faultInAdapterName, findVersion, parseReference } from "../store/adapters.ts";
import { openStore, type Store } from "../store/store.ts";
import { UsageError } from "../trace/errors.ts";
import type { Permit } from "../trace/permit.ts";
import { type AccessOptions, checkExposure, openAccess } from "./access/access.ts";
import { claasRoutes } from "./claas/routes.ts";
import { openDashboard } from "./dashboard/dashboard.ts";
import { feedbackRoutes } from "./feedback-routes.ts";
import { startLearning } from "./learning.ts";
import { type OperationsOptions, startOperations } from "./operations/operations.ts";
import { trainerRoutes } from "./trainer-routes.ts";

export interface ServeOptions
  extends ModelChoice,
    AccessOptions,
    OperationsOptions,
    Pick<ListenOptions, "maxRequests">,
    Omit<GatewayOptions, "store" | "model" | "onReply" | "onCall"> {
  /** Where traces and adapters live. The default is `.turnloom`. */
  home?: string;
  /** The default takes any free port. */
  port?: number;
  /** False stores feedback and never changes weights. */
  learn?: boolean;
  /** Signals that are trained on, and not only stored. */
  learnFrom?: readonly OptionalSignal[];
  /** Settings for feedback that does not choose its own. */
  training?: Partial<FeedbackSettings>;
  /** An eval that each new version must pass before it serves. */
  gate?: GateEval;
  /** How many of an adapter's newest versions pruning spares. 10 by default. */
  keepVersions?: number;
}

export interface Server {
  /** Such as `http://127.0.0.1:8788`. OpenAI's SDKs want `/v1` after it; Anthropic's do not. */
  url: string;
  /** What a request's `model` can name. Empty for a relay that passes on each request's own. */
  models(): string[];
  /** Whether feedback changes weights. */
  learns: boolean;
  /** Whether callers need a key, as they do once the home folder has had one. */
  needsKey(): boolean;
  /** A key that is stored nowhere and ends with this server. It matters only where callers need one. */
  issueKey(permit: Permit): string;
  /** Refuses new requests and lets open ones end. Calls still running at `deadline` get a 503. Call `close` afterwards. */
  drain(deadline: AbortSignal): Promise<void>;
  close(): Promise<void>;
}

/**
 * Starts the gateway with its feedback and reward routes, by default on loopback.
 *
 * @example
 * const server = await serve({ port: 8788 });
 * const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "any" });
 */
export async function serve(options: ServeOptions = {}): Promise<Server> {
  const store = openStore(options.home);
  let model: Model | undefined;
  async function release(): Promise<void> {
    await model?.close();
    store.close();
  }
  try {
    // Before a model is downloaded for nothing.
    checkExposure(store, options);
    model = await openModel(options);
    const server = await serveModel(store, model, options);
    return { ...server, close: () => server.close().then(release) };
  } catch (error) {
    await release();
    throw error;
  }
}

/** Serves a model that is open already. Closing the server leaves it and the store open. */
export async function serveModel(store: Store, model: Model, options: ServeOptions = {}): Promise<Server> {
  const { port = 0, host, maxRequests, learn = true, adapter } = options;
  const { needsKey, issueKey, checkSource, protect } = openAccess(store, options);
  checkServedAdapter(store, model, adapter);
  const { queue, ownCheck, onReply, onReward } = await startLearning(store, model, options);
  const operations = await startOperations(store, queue, options);
  const gateway = createGateway({ ...options, store, model, onReply, onCall: operations.onCall });
  const service = { store, model, rules: options, servedAdapter: adapter ?? DEFAULT_ADAPTER };
  const learning = new Hono()
    .route("/", feedbackRoutes(service, queue))
    .route("/", trainerRoutes(store, model, onReward));
  const dashboard = openDashboard({ store, model, learn, adapter, inTurn: queue.inTurn, ownCheck });
  const keyed = new Hono<HttpEnv>()
    .route("/", gateway.routes)
    .route("/", learning)
    .route("/", claasRoutes(service, queue))
    .route(TRACE_PREFIX, learning)
    .route("/", operations.routes)
    .route("/", dashboard.api);
  const routes = protect(keyed)
    .get("/health", (c) => c.json({ status: "ok" }))
    .route("/", dashboard.pages);
  const listening = listen(routes, port, { host, maxRequests, checkSource, watch: operations.watch });
  const listener = await listening.catch(async (error) => {
    operations.close();
    await dashboard.close();
    throw error;
  });
  queue.resume();
  async function close(): Promise<void> {
    await listener.close();
    await Promise.all([gateway.cancelCalls(), dashboard.close(), queue.close()]);
    operations.close();
  }
  return {
    url: listener.url,
    models: () => modelNames(store, model, adapter),
    learns: learn && model.kind === "tokens" && model.learner !== undefined,
    needsKey,
    issueKey,
    drain: (deadline) => operations.drain(deadline, { gateway, dashboard }),
    close,
  };
}

/** What would fail every request fails the start instead. */
function checkServedAdapter(store: Store, model: Model, adapter: string | undefined): void {
  const pinned = adapter !== undefined && model.kind === "tokens" && parseReference(adapter).number;
  if (pinned && !findVersion(store, adapter, model.name)) throw new UsageError(`There is no version "${adapter}".`);
  const target = chooseTarget(store, model, adapter ?? DEFAULT_ADAPTER, adapter);
  if (adapter === undefined) return;
  if (target.adapter === undefined) throw new UsageError("This engine cannot serve adapters.");
  const fault = faultInAdapterName(target.adapter);
  if (fault) throw new UsageError(fault);
}
