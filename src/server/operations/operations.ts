// What a server has for the people who run it: metrics, logs and an orderly stop. docs/operations.md describes them.
import { Hono, type MiddlewareHandler } from "hono";
import type { CallOutcome, Gateway } from "../../gateway/gateway.ts";
import type { HttpEnv } from "../../gateway/http.ts";
import type { FeedbackQueue } from "../../learn/feedback/queue.ts";
import type { Store } from "../../store/store.ts";
import { StoreError } from "../../store/store-error.ts";
import { watchLearning } from "./learning.ts";
import { framesOf, type Log, type LogLevel, openLog } from "./log.ts";
import { type EndedRequest, watchRequests } from "./requests.ts";

/** How long callers get to read the errors of calls that the deadline cut short. */
const LAST_WORDS_MS = 1000;

export interface OperationsOptions {
  /** How much goes to standard error, as JSON Lines. The default is `silent`. */
  logLevel?: LogLevel;
  /** How long a caller may read nothing of a response before it is hung up on. The default is a minute. */
  stallMs?: number;
}

export interface Operations {
  /** Goes before all other middleware, so that refusals are counted too. */
  watch: MiddlewareHandler<HttpEnv>;
  routes: Hono<HttpEnv>;
  onCall(outcome: CallOutcome): void;
  /** Lets open requests and the update in progress end. Calls still running at `deadline` get a 503. */
  drain(deadline: AbortSignal, parts: { gateway: Gateway; dashboard: { close(): Promise<void> } }): Promise<void>;
  close(): void;
}

export async function startOperations(
  store: Store,
  queue: FeedbackQueue,
  { logLevel = "silent", stallMs = 60_000 }: OperationsOptions,
): Promise<Operations> {
  const [log, { openMetrics }] = await Promise.all([openLog(logLevel), import("./metrics.ts")]);
  const requests = watchRequests((request) => {
    metrics.countRequest(request.route, request.status, request.seconds);
    if (log) logRequest(log, request);
  }, stallMs);
  const metrics = openMetrics({ store, queue, openRequests: requests.open });
  const close = watchLearning(store, queue, {
    onUpdate(update): void {
      metrics.countUpdate(update);
      const { id, adapter, status, version, timings } = update;
      log?.[status === "trained" ? "info" : "warn"](
        { update: id, adapter, status, version, ms: timings.total },
        "update",
      );
    },
    onStall: (pending) => log?.warn({ pending }, "feedback stalled"),
  });

  return {
    watch: requests.watch,
    routes: new Hono<HttpEnv>().get("/metrics", metrics.response),
    onCall(outcome): void {
      metrics.countCall(outcome);
      if (log) logCall(log, outcome);
    },
    async drain(deadline, { gateway, dashboard }): Promise<void> {
      log?.info({ open: requests.open() }, "draining");
      // Those who wait for feedback that is further back are then told that it is stored.
      const training = Promise.all([dashboard.close(), queue.close()]);
      await Promise.all([requests.finish(deadline), Promise.race([training, aborted(deadline)])]);
      if (requests.open() > 0) log?.warn({ open: requests.open() }, "drain cut short");
      await gateway.cancelCalls();
      await requests.finish(AbortSignal.timeout(LAST_WORDS_MS));
    },
    close,
  };
}

function aborted(signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve) => (signal.aborted ? resolve(undefined) : signal.addEventListener("abort", resolve)));
}

function logRequest(log: Log, { route, status, seconds }: EndedRequest): void {
  log[status >= 500 || status === 408 ? "warn" : "info"]({ route, status, ms: Math.round(seconds * 1000) }, "request");
}

function logCall(log: Log, outcome: CallOutcome): void {
  if ("call" in outcome) {
    const { id, version, usage, finishReason, startedAt, endedAt } = outcome.call;
    log.info({ call: id, trace: outcome.trace, version, usage, finishReason, ms: endedAt - startedAt }, "call");
    return;
  }
  const { kind, status, cause } = outcome.error;
  const line = { call: outcome.id, kind, status };
  if (cause instanceof StoreError) log.error({ ...line, reason: cause.message }, "call failed");
  else if (kind === "internal") log.error({ ...line, stack: framesOf(cause) }, "call failed");
  else log[kind === "provider" ? "warn" : "info"](line, "call failed");
}
