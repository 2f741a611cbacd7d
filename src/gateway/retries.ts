// An SDK that gives up on a request sends it again, marked. That retry must not sample a second time.
import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { RelayedReply } from "./source.ts";

/** OpenAI's and Anthropic's SDKs send it with every request: 0, then 1 and so on. */
export const RETRY_COUNT_HEADER = "x-stainless-retry-count";

const KEPT_REPLIES_BYTES = 32 * 2 ** 20;

export interface Attempt {
  answer: Promise<RelayedReply>;
  /** The caller has hung up. The call is cancelled unless its retry comes in time. */
  abandon(): void;
}

/** Runs `start`, or for a retry joins the attempt that is running or has succeeded. `scope` and `body` identify it. */
export type Deduplicate = (
  request: { scope: string; body: string; retryCount: string | undefined },
  start: (signal: AbortSignal) => Promise<RelayedReply>,
) => Attempt;

interface Running {
  answer: Promise<RelayedReply>;
  controller: AbortController;
  callers: number;
  cancellation?: NodeJS.Timeout;
}

export function trackAttempts(): { deduplicate: Deduplicate; cancelAll(): Promise<void> } {
  const all = new Set<Running>();
  const joinable = new Map<string, Running>();
  const finished = new LRUCache<string, RelayedReply>({
    maxSize: KEPT_REPLIES_BYTES,
    sizeCalculation: ({ reply, verbatim = "" }) => 2000 + verbatim.length + 16 * (reply.usage?.completionTokens ?? 0),
  });

  function begin(key: string | undefined, start: Parameters<Deduplicate>[1]): Running {
    const controller = new AbortController();
    const attempt: Running = { answer: start(controller.signal), controller, callers: 0 };
    const settle = (answer?: RelayedReply): void => {
      all.delete(attempt);
      clearTimeout(attempt.cancellation);
      if (key === undefined || joinable.get(key) !== attempt) return;
      joinable.delete(key);
      if (answer) finished.set(key, { reply: answer.reply, verbatim: answer.verbatim });
    };
    attempt.answer.then(settle, () => settle());
    all.add(attempt);
    if (key !== undefined) {
      joinable.set(key, attempt);
      finished.delete(key);
    }
    return attempt;
  }

  const deduplicate: Deduplicate = ({ scope, body, retryCount }, start) => {
    if (retryCount === undefined) {
      const { answer, controller } = begin(undefined, start);
      return { answer, abandon: () => controller.abort() };
    }
    const key = createHash("sha256").update(scope).update(body).digest("base64");
    const retries = Number(retryCount) || 0;
    const replay = retries > 0 && finished.get(key);
    if (replay) return { answer: Promise.resolve(replay), abandon: () => {} };
    const earlier = retries > 0 ? joinable.get(key) : undefined;
    const attempt = earlier && !earlier.controller.signal.aborted ? earlier : begin(key, start);
    clearTimeout(attempt.cancellation);
    attempt.callers += 1;
    return {
      answer: attempt.answer,
      abandon(): void {
        attempt.callers -= 1;
        if (attempt.callers > 0) return;
        attempt.cancellation = setTimeout(() => attempt.controller.abort(), backoffMs(retries) + 500).unref();
      },
    };
  };

  async function cancelAll(): Promise<void> {
    for (const { controller } of all) controller.abort();
    await Promise.allSettled([...all].map(({ answer }) => answer));
  }

  return { deduplicate, cancelAll };
}

/** The longest that those SDKs wait before their next try. */
function backoffMs(retries: number): number {
  return Math.min(500 * 2 ** retries, 8000);
}
