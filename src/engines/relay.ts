// A provider of a text API. This is the HTTP side alone; the gateway chooses the dialect.
import { UsageError } from "../trace/errors.ts";
import type { JsonText } from "../trace/json.ts";
import { Upstream, type UpstreamOptions } from "./upstream.ts";

const PROVIDERS = {
  openai: {
    url: "https://api.openai.com/v1",
    keyVariable: "OPENAI_API_KEY",
    headers: (key: string) => ({ ...(key && { authorization: `Bearer ${key}` }) }),
    passedHeaders: ["openai-beta"],
  },
  anthropic: {
    url: "https://api.anthropic.com/v1",
    keyVariable: "ANTHROPIC_API_KEY",
    headers: (key: string) => ({ "anthropic-version": "2023-06-01", ...(key && { "x-api-key": key }) }),
    passedHeaders: ["anthropic-beta", "anthropic-version"],
  },
};

export interface RelayOptions extends Pick<UpstreamOptions, "headersTimeout" | "idleTimeout"> {
  engine: keyof typeof PROVIDERS;
  /** With or without `/v1`. The default is the provider's own. */
  urls?: readonly string[];
  /** The default is `OPENAI_API_KEY` or `ANTHROPIC_API_KEY`. */
  apiKey?: string;
}

type CallerHeader = (name: string) => string | undefined;

export interface Relay {
  readonly engine: RelayOptions["engine"];
  readonly upstream: Upstream;
  /** Those of a caller's headers that mean something to the provider. The caller's key is never among them. */
  passedHeaders(header: CallerHeader | undefined): Record<string, string>;
  /** The body of the provider's answer to a request that is no model call. `path` is below `/v1`. */
  forward(method: "GET" | "POST", path: string, body?: JsonText, header?: CallerHeader): Promise<string>;
  close(): Promise<void>;
}

export function openRelay({ engine, urls = [], apiKey, ...timeouts }: RelayOptions): Relay {
  const provider = PROVIDERS[engine];
  const key = (apiKey ?? process.env[provider.keyVariable] ?? "").trim();
  if (!key && urls.length === 0) {
    throw new UsageError(`The ${engine} relay needs a key in ${provider.keyVariable}, or the --url of another server.`);
  }
  const upstream = new Upstream({
    urls: urls.length > 0 ? urls.map(withVersion) : [provider.url],
    headers: provider.headers(key),
    secrets: [key],
    ...timeouts,
  });

  function passedHeaders(header: CallerHeader | undefined): Record<string, string> {
    const headers: Record<string, string> = {};
    for (const name of provider.passedHeaders) {
      const value = header?.(name);
      if (value) headers[name] = value;
    }
    return headers;
  }

  return {
    engine,
    upstream,
    passedHeaders,
    forward: (method, path, body, header) =>
      upstream.pick().text({ method, path, body, headers: passedHeaders(header) }),
    close: () => upstream.close(),
  };
}

/** A path that names any version, such as `/v1beta/openai` or `/api/paas/v4`, is already whole. */
function withVersion(address: string): string {
  if (!URL.canParse(address)) return address;
  const url = new URL(address);
  if (!/\/v\d/.test(url.pathname)) url.pathname = `${url.pathname.replace(/\/+$/, "")}/v1`;
  return url.href;
}
