// What /metrics reports. Every label takes its values from a list in the source, so no caller can add a series.
import { statfsSync } from "node:fs";
import { Counter, type CounterConfiguration, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import type { CallOutcome } from "../../gateway/gateway.ts";
import type { FeedbackQueue } from "../../learn/feedback/queue.ts";
import type { UpdateRecord } from "../../store/feedback.ts";
import { databaseBytes, type Store } from "../../store/store.ts";

const SECONDS = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600];

type Naming = Omit<CounterConfiguration<string>, "collect">;

export interface Watched {
  store: Store;
  queue: Pick<FeedbackQueue, "state">;
  openRequests(): number;
}

export interface Metrics {
  countRequest(route: string, status: number, seconds: number): void;
  countCall(outcome: CallOutcome): void;
  countUpdate(update: UpdateRecord): void;
  response(): Promise<Response>;
}

/** Its collectors cannot be stopped, so the servers of one process share them. */
const ofProcess = new Registry();
collectDefaultMetrics({ register: ofProcess, eventLoopMonitoringPrecision: 100 });

export function openMetrics({ store, queue, openRequests }: Watched): Metrics {
  const registry = new Registry();
  const named = (name: string, help: string, ...labelNames: string[]): Naming => ({
    name: `turnloom_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  function gauge(name: string, help: string, read: () => number): void {
    new Gauge({
      ...named(name, help),
      collect() {
        this.set(read());
      },
    });
  }

  const requests = new Counter(named("http_requests_total", "Requests that have ended.", "route", "status"));
  const requestSeconds = new Histogram({
    ...named("http_request_seconds", "From a request's head to its response's last byte.", "route"),
    buckets: SECONDS,
  });
  const calls = new Counter(named("calls_total", "Model calls, as ok or by their kind of error.", "outcome"));
  const firstToken = new Histogram({
    ...named("first_token_seconds", "From a call's start to the engine's first output."),
    buckets: SECONDS,
  });
  const promptTokens = new Counter(named("prompt_tokens_total", "Tokens in the prompts of answered calls."));
  const completionTokens = new Counter(named("completion_tokens_total", "Tokens in replies."));
  const updates = new Counter(named("updates_total", "Updates from feedback, by how they ended.", "status"));
  gauge("http_open_requests", "Requests in progress, streams included.", openRequests);
  gauge("feedback_pending", "Feedback that waits for this server to train on it.", () => queue.state().pending);
  gauge("feedback_stalled", "1 while a fault keeps feedback waiting.", () => Number(Boolean(queue.state().trouble)));
  gauge("store_bytes", "The database and its log.", () => databaseBytes(store.home));
  gauge("disk_free_bytes", "What the home folder's disk has left.", () => {
    const { bavail, bsize } = statfsSync(store.home);
    return bavail * bsize;
  });
  const all = Registry.merge([registry, ofProcess]);

  return {
    countRequest(route, status, seconds): void {
      requests.inc({ route, status });
      requestSeconds.observe({ route }, seconds);
    },
    countCall(outcome): void {
      calls.inc({ outcome: "error" in outcome ? outcome.error.kind : "ok" });
      if ("error" in outcome) return;
      const { usage, startedAt, firstTokenAt } = outcome.call;
      if (firstTokenAt !== undefined) firstToken.observe((firstTokenAt - startedAt) / 1000);
      promptTokens.inc(asCount(usage?.promptTokens));
      completionTokens.inc(asCount(usage?.completionTokens));
    },
    countUpdate: ({ status }) => updates.inc({ status }),
    response: async () => new Response(await all.metrics(), { headers: { "content-type": all.contentType } }),
  };
}

/** A relay's usage is whatever its provider said, and a counter throws at anything but a count. */
function asCount(tokens = 0): number {
  return Number.isFinite(tokens) && tokens > 0 ? tokens : 0;
}
