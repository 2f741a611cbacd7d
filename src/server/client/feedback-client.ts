import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { BatchResult, FeedbackDetails, FeedbackItem, FeedbackResult, GiveOptions } from "./feedback-types.ts";

/** Before each further try, where the server could not be reached or did not answer. */
const PAUSES_MS = [250, 1000, 4000];
const POLL_MS = 100;
const LONGEST_POLL_MS = 2000;

/** The server refused a request. Nothing was stored. */
export class FeedbackError extends Error {
  override name = "FeedbackError";
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export interface FeedbackClient {
  /** It trains the adapter that served the reply, unless `adapter` names another. */
  give(item: FeedbackItem, options?: GiveOptions & { adapter?: string }): Promise<FeedbackResult>;
  /** The items go into one update. */
  giveBatch(adapter: string, items: readonly FeedbackItem[], options?: GiveOptions): Promise<BatchResult>;
  /** A reply has one reward, so another replaces it. */
  reward(id: string, reward: number): Promise<void>;
  get(id: string): Promise<FeedbackDetails>;
  /** Makes an adapter, or sends it back to the base model's weights. Resolves to what a chat request's `model` can be. */
  initAdapter(id: string): Promise<string>;
}

/**
 * A client of a Turnloom server's feedback routes. A lost connection is tried again, and the feedback still counts once.
 * `apiKey` is for a server that has keys.
 *
 * @example
 * const feedback = feedbackClient("http://127.0.0.1:8788");
 * const { status, version } = await feedback.give({ id: reply.id, feedback: "Your name is Ada." });
 */
export function feedbackClient(url: string, { apiKey }: { apiKey?: string } = {}): FeedbackClient {
  const root = url.replace(/(\/v1)?\/*$/, "");

  async function send<T>(path: string, body?: object, { idempotencyKey, signal }: GiveOptions = {}): Promise<T> {
    const headers = {
      "content-type": "application/json",
      ...(apiKey && { authorization: `Bearer ${apiKey}` }),
      ...(idempotencyKey && { "idempotency-key": idempotencyKey }),
    };
    const request = { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), signal };
    for (let tries = 0; ; tries++) {
      try {
        const response = await fetch(`${root}/v1${path}`, request);
        const answer = (await response.json()) as T & { error?: { message: string } };
        if (response.ok) return answer;
        throw new FeedbackError(response.status, answer.error?.message ?? response.statusText);
      } catch (error) {
        // `fetch` throws a TypeError for whatever goes wrong on the network.
        if (!(error instanceof TypeError) || tries === PAUSES_MS.length) throw error;
        await sleep(PAUSES_MS[tries], undefined, { signal });
      }
    }
  }

  /** It asks again and again under one key, since an update can take longer than `fetch` waits for an answer. */
  async function post<T extends { status: string }>(body: object, options: GiveOptions): Promise<T> {
    const { user, wait = true, idempotencyKey = randomUUID(), signal } = options;
    for (let pause = POLL_MS; ; pause = Math.min(1.5 * pause, LONGEST_POLL_MS)) {
      const result = await send<T>("/feedback", { ...body, user, wait: false }, { idempotencyKey, signal });
      if (!wait || result.status !== "pending") return result;
      await sleep(pause, undefined, { signal });
    }
  }

  return {
    give: (item, options = {}) => post({ ...item, adapter: options.adapter, training: options.training }, options),
    giveBatch: (adapter, items, options = {}) =>
      post({ requests: items.map((item) => ({ ...item, lora_id: adapter, training: options.training })) }, options),
    reward: (id, reward) => send("/rewards", { id, reward }).then(() => {}),
    get: (id) => send(`/feedback/${encodeURIComponent(id)}`),
    initAdapter: async (id) => (await send<{ lora_id: string }>("/lora/init", { lora_id: id })).lora_id,
  };
}
