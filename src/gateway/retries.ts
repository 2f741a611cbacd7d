// An SDK that gives up on a request sends it again, marked. That retry must not sample a second time.
import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { charactersIn } from "../trace/json.ts";
import type { RelayedReply } from "./source.ts";

/** OpenAI's and Anthropic's SDKs send it with every request: 0, then 1 and so on. */
export const RETRY_COUNT_HEADER = "x-stainless-retry-count";

const KEPT_REPLIES_BYTES = 32 * 2 ** 20;
/** The SDKs wait at most a minute before a retry. */
const RETRY_WINDOW_MS = 120_000;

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
  failed?: boolean;
  cancellation?: NodeJS.Timeout;
}

export function trackAttempts(): { deduplicate: Deduplicate; cancelAll(): Promise<void> } {
  const all = new Set<Running>();
  const joinable = new Map<string, Running>();
  const finished = new LRUCache<string, RelayedReply>({
    maxSize: KEPT_REPLIES_BYTES,
    sizeCalculation: (answer) => 2000 + 2 * charactersIn(answer) + 100 * shownLogprobs(answer),
  });
  // Several callers may send the same body at once, to get several replies. A retry is then from one whose attempt
  // failed or was hung up on, and must not get a reply that another has.
  const unanswered = new LRUCache<string, Set<Running>>({ max: 1024, ttl: RETRY_WINDOW_MS, noUpdateTTL: true });

  function expectRetry(key: string, attempt: Running): void {
    unanswered.set(key, (unanswered.get(key) ?? new Set<Running>()).add(attempt));
  }

  /** The attempt that a retry repeats, if a caller is known to have had no reply from one. */
  function claim(key: string): Running | undefined {
    const attempts = [...(unanswered.get(key) ?? [])];
    const own = attempts.find(isSound) ?? attempts[0];
    if (own) unanswered.get(key)?.delete(own);
    return own;
  }

  function begin(key: string | undefined, start: Parameters<Deduplicate>[1]): Running {
    const controller = new AbortController();
    const attempt: Running = { answer: start(controller.signal), controller, callers: 0 };
    const settle = (answer?: RelayedReply): void => {
      all.delete(attempt);
      clearTimeout(attempt.cancellation);
      attempt.failed = !answer;
      if (key === undefined) return;
      if (!answer) expectRetry(key, attempt);
      if (joinable.get(key) !== attempt) return;
      joinable.delete(key);
      if (answer) finished.set(key, answer);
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
    const own = retries > 0 ? claim(key) : undefined;
    const replay = retries > 0 && !own && finished.get(key);
    if (replay) return { answer: Promise.resolve(replay), abandon: () => {} };
    const earlier = retries > 0 ? (own ?? joinable.get(key)) : undefined;
    const attempt = earlier && isSound(earlier) ? earlier : begin(key, start);
    clearTimeout(attempt.cancellation);
    attempt.callers += 1;
    return {
      answer: attempt.answer,
      abandon(): void {
        attempt.callers -= 1;
        if (attempt.callers > 0) return;
        expectRetry(key, attempt);
        if (!all.has(attempt)) return;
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

function isSound({ failed, controller }: Running): boolean {
  return !failed && !controller.signal.aborted;
}

function shownLogprobs({ reply: { logprobs = [] } }: RelayedReply): number {
  return logprobs.length * (1 + (logprobs[0]?.top?.length ?? 0));
}

/** The longest that those SDKs wait before their next try. */
function backoffMs(retries: number): number {
  return Math.min(500 * 2 ** retries, 8000);
}
