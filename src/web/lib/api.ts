import { useLayoutEffect, useState } from "preact/hooks";
import { authorization } from "./key.ts";
import { pathTo, type Query } from "./router.ts";

export const POLL_MS = 2000;

export function apiPath(parts: readonly (string | number)[], query?: Query): string {
  return pathTo(["api", ...parts], query);
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A GET, or with a body a POST. It throws the server's own words, with the status as their `cause`. */
export async function request(path: string, body?: object, signal?: AbortSignal): Promise<Response> {
  const posted = body && { method: "POST", body: JSON.stringify(body) };
  const headers = { ...authorization(), ...(body && { "content-type": "application/json" }) };
  const response = await fetch(path, { ...posted, headers, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer. Is turnloom serve still running?");
  });
  if (response.ok) return response;
  const failure = await response.json().catch(() => undefined);
  throw new Error(failure?.error?.message ?? `The server answered ${response.status}.`, { cause: response.status });
}

export async function requestJson<T>(path: string, body?: object): Promise<T> {
  return (await request(path, body)).json();
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Waits for a while, and then for as long as nobody looks at the page. */
export async function nextPoll(ms: number): Promise<void> {
  await sleep(ms);
  if (document.hidden)
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}

export interface Resource<T> {
  /** While `loading`, this is still of the path before. */
  data?: T;
  error?: string;
  loading: boolean;
  reload(): void;
}

/** A `live` resource is asked for again and again, and the less often the longer it takes. */
export function useApi<T>(path: string, { live = false } = {}): Resource<T> {
  const [result, setResult] = useState<{ path?: string; data?: T; error?: string }>({});
  const [round, setRound] = useState(0);

  useLayoutEffect(() => {
    const left = new AbortController();
    async function follow(): Promise<void> {
      let shown: string | undefined;
      do {
        const began = performance.now();
        try {
          const text = await (await request(path, undefined, left.signal)).text();
          if (text !== shown) setResult({ path, data: JSON.parse(text) });
          shown = text;
        } catch (error) {
          if (left.signal.aborted) return;
          // What is on the page stays, and the shell says if the server has gone.
          if (shown === undefined) setResult({ path, error: reasonOf(error) });
        }
        if (live) await nextPoll(Math.max(POLL_MS, 10 * (performance.now() - began)));
      } while (live && !left.signal.aborted);
    }
    follow();
    return () => left.abort();
  }, [path, live, round]);

  const loading = result.path !== path;
  return {
    data: result.data,
    error: loading ? undefined : result.error,
    loading,
    reload: () => setRound((n) => n + 1),
  };
}
