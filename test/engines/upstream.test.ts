import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { Upstream, type UpstreamOptions } from "../../src/engines/upstream.ts";
import { providerError } from "../../src/trace/provider-error.ts";
import { type ProviderScript, startFakeProvider } from "../support/fake-provider.ts";

const path = "/v1/chat/completions";
const plain = { path, body: '{"messages":[]}' };
const streamed = { path, body: '{"messages":[],"stream":true}' };
const never = () => new Promise<never>(() => {});

function open(options: UpstreamOptions) {
  const upstream = new Upstream(options);
  onTestFinished(() => upstream.close());
  return upstream;
}

async function serverFor(script: ProviderScript, options: Partial<UpstreamOptions> = {}) {
  const provider = await startFakeProvider(script);
  return { provider, server: open({ urls: [provider.url], ...options }).pick() };
}

async function dataOf(batches: Promise<AsyncIterable<{ data: string }[]>>) {
  const all: string[] = [];
  for await (const events of await batches) all.push(...events.map(({ data }) => data));
  return all;
}

test("keys spread evenly, each stays with its server, and all leave a server that is down", async () => {
  const providers = [await startFakeProvider(["a"]), await startFakeProvider(["b"])];
  const upstream = open({ urls: providers.map(({ url }) => url) });
  const picks = () => ["w", "x", "y", "z"].map((key) => upstream.servers.indexOf(upstream.pick(key)));
  expect(picks()).toEqual([0, 1, 0, 1]);
  upstream.pick();
  expect(picks()).toEqual([0, 1, 0, 1]);
  await providers[0]!.close();
  await expect(upstream.pick("w").text(plain)).rejects.toMatchObject({ kind: "provider", status: 503 });
  expect(picks()).toEqual([1, 1, 1, 1]);
});

test("events are whole however the bytes are cut, with CRLF and comments", async () => {
  const bytes = Buffer.from(": hm\r\ndata: Zoë 😀\r\n\r\ndata: a\ndata: b\n\n");
  const { server } = await serverFor([
    { editFrames: () => [...bytes].map((byte) => Uint8Array.of(byte)), beforeFrame: () => sleep(1) },
  ]);
  expect(await dataOf(server.events(streamed))).toEqual(["Zoë 😀", "a\nb"]);
});

test("an HTTP error keeps its status, message, body and retry headers", async () => {
  const body = '{"error":{"message":"Slow down."}}';
  const { server } = await serverFor([
    { http: { status: 429, body, headers: { "retry-after": "3", "set-cookie": "a=b" } } },
  ]);
  for (const send of [() => server.text(plain), () => server.events(streamed)]) {
    const error = await send().catch((thrown) => thrown);
    expect(error).toMatchObject({ kind: "provider", status: 429, message: "Slow down." });
    expect(error.upstream).toEqual({ body, headers: { "retry-after": "3" } });
  }
});

test("a page that is not JSON, a body in place of a stream, and a redirect are each a 502", async () => {
  const { server } = await serverFor([
    { http: { status: 200, body: "<html>" } },
    "text",
    { http: { status: 307, body: "" } },
  ]);
  await expect(server.json(plain)).rejects.toMatchObject({ status: 502, message: expect.stringContaining("<html>") });
  await expect(server.events(plain)).rejects.toMatchObject({ status: 502 });
  await expect(server.text(plain)).rejects.toMatchObject({ status: 502, message: expect.stringContaining("redirect") });
});

test("silence before the headers or within the body is a 504", async () => {
  const early = await serverFor(never, { headersTimeout: 1 });
  const late = await serverFor([{ text: "Hello", beforeFrame: (index) => index > 0 && never() }], { idleTimeout: 1 });
  const outcomes = await Promise.allSettled([early.server.text(plain), dataOf(late.server.events(streamed))]);
  expect(outcomes).toMatchObject([{ reason: { status: 504 } }, { reason: { status: 504 } }]);
});

test("a connection that breaks within a body is a 503", async () => {
  const { server } = await serverFor([{ text: "Hello", hangUp: true }]);
  await expect(server.text(plain)).rejects.toMatchObject({ status: 503 });
  await expect(dataOf(server.events(streamed))).rejects.toMatchObject({ status: 503 });
});

test("an abort cancels, and it or leaving the loop frees the server", async () => {
  const abort = new AbortController();
  const { server, provider } = await serverFor(({ body }) => {
    if (!body.stream) abort.abort();
    return { text: "Hello", beforeFrame: (index) => index > 0 && never() };
  });
  await expect(server.text({ ...plain, signal: abort.signal })).rejects.toMatchObject({ kind: "cancelled" });
  await expect(server.events({ ...streamed, signal: abort.signal })).rejects.toMatchObject({ kind: "cancelled" });
  for await (const _ of await server.events(streamed)) break;
  expect(await Promise.all(provider.requests.map(({ closed }) => closed))).toHaveLength(2);
});

test("a URL's credentials and query reach the server, and no error repeats them or the key", async () => {
  const provider = await startFakeProvider(({ headers, path }) => {
    return {
      http: { status: 401, body: { error: `Refused ${headers.authorization}, p@ssword, sk-12345678 at ${path}` } },
    };
  });
  const url = `${provider.url.replace("//", "//me:p%40ssword@")}/?api-key=hush-hush`;
  const server = open({ urls: [url], secrets: ["sk-12345678"] }).pick();
  const refused = await server.text(plain).catch((error) => error);
  expect(provider.requests[0]).toMatchObject({
    path: `${path}?api-key=hush-hush`,
    headers: { authorization: `Basic ${btoa("me:p@ssword")}` },
  });
  expect(refused.message).toBe(`Refused Basic [key], [key], [key] at ${path}?api-key=[key]`);
  await provider.close();
  const unreachable = await server.text(plain).catch((error) => error);
  expect(`${refused.upstream.body} ${unreachable.message} ${server.url}`).not.toMatch(/ssword|hush|sk-1/);
  expect(() => new Upstream({ urls: ["me:password@host"] })).toThrow(/^(?!.*password).*http:\/\//);
});

test.each([
  [400, { error: { code: "context_length_exceeded", message: "No." } }],
  [400, { error: { type: "exceed_context_size_error", message: "No." } }],
  [400, { error: { message: "prompt is too long: 210000 tokens > 200000 maximum" } }],
  [400, { error: { message: "Your input exceeds the context window of this model." } }],
  [400, { error: { message: "input length and `max_tokens` exceed context limit: 190000 + 21333 > 200000" } }],
  [
    400,
    { object: "error", message: "This model's maximum context length is 4096 tokens. However, you requested 5000." },
  ],
  [422, { detail: "The input (9000 tokens) is longer than the model's context length (8192 tokens)." }],
  [500, { error: "The decoder prompt (length 9000) is longer than the maximum model length of 8192." }],
  [413, "Input tokens exceed the configured limit of 272000 tokens."],
  [undefined, { error: { message: "The prompt is too long." } }],
])("status %s with %j is an overlong prompt that keeps its status", (status, body) => {
  const error = providerError(
    typeof body === "string" ? body : JSON.stringify(body),
    status ? { status, headers: {} } : undefined,
  );
  expect(error).toMatchObject({ kind: "context_length", status: status ?? 400 });
});

test.each([
  [429, { error: { message: "You have exceeded model token limit for this minute." } }],
  [400, { error: { message: "Invalid role in {'content': 'what is a context window?'}" } }],
  [400, { error: { message: "Bad role." }, input: "The prompt is too long." }],
])("status %s with %j is no overlong prompt", (status, body) => {
  expect(providerError(JSON.stringify(body), { status, headers: {} })).toMatchObject({ kind: "provider", status });
});
