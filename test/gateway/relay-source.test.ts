import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import type { Dialect } from "../../src/dialects/dialect.ts";
import { DIALECTS } from "../../src/dialects/dialects.ts";
import { openRelay, type RelayOptions } from "../../src/engines/relay.ts";
import { relayReply } from "../../src/gateway/relay-source.ts";
import type { Exchange } from "../../src/gateway/source.ts";
import type { ReplyDelta } from "../../src/trace/exchange.ts";
import { joinDeltas } from "../dialects/arbitraries.ts";
import { HELLO, read } from "../dialects/wire.ts";
import { type ProviderScript, startFakeProvider } from "../support/fake-provider.ts";
import { FAKE_USAGE } from "../support/fake-provider-wire.ts";
import { post, relayModel, startGateway } from "../support/gateway.ts";

const { chat, responses, anthropic } = DIALECTS;
const apiKey = "sk-provider-key";
const HEADERS: Record<string, string> = {
  "anthropic-beta": "new",
  "openai-beta": "new",
  authorization: "Bearer mine",
  "x-api-key": "mine",
};
const never = () => new Promise<never>(() => {});

function open(options: RelayOptions) {
  const relay = openRelay(options);
  onTestFinished(() => relay.close());
  return relay;
}

async function setUp(engine: RelayOptions["engine"], script: ProviderScript, without?: string[]) {
  const provider = await startFakeProvider(script, { without });
  const relay = open({ engine, urls: [provider.url], apiKey });
  const seen = { opened: [] as boolean[], frames: "", deltas: [] as ReplyDelta[] };
  const sink = {
    open: (verbatim: boolean) => seen.opened.push(verbatim),
    frames: (text: string) => (seen.frames += text),
    delta: (delta: ReplyDelta) => seen.deltas.push(delta),
  };
  function ask(dialect: Dialect, fields: object = {}, changes: Partial<Exchange> = {}) {
    const wire = read(dialect, { stream_options: undefined, ...fields });
    const caller = { dialect, wire, header: (name: string) => HEADERS[name] };
    const { signal } = new AbortController();
    return relayReply(relay, {
      id: "ours",
      traceId: "t1",
      request: wire.request,
      caller,
      sink: wire.stream ? sink : undefined,
      signal,
      ...changes,
    });
  }
  return { requests: provider.requests, ask, seen, sink };
}

describe.each([
  { engine: "openai", dialect: chat, terminal: /^data: \[DONE\]/, beta: "openai-beta" },
  { engine: "openai", dialect: responses, terminal: /^event: response.completed/, beta: "openai-beta" },
  { engine: "anthropic", dialect: anthropic, terminal: /^event: message_stop/, beta: "anthropic-beta" },
] as const)("$dialect.name over the $engine relay", ({ engine, dialect, terminal, beta }) => {
  const stream = { stream: true };

  test("passes on what it does not know, with the provider's key and not the caller's", async () => {
    const { ask, requests } = await setUp(engine, ["Hello"]);
    const { reply, verbatim } = await ask(dialect, { novel: [1] });
    expect(requests[0]!.text).toBe(read(dialect, { stream_options: undefined, novel: [1] }).text);
    expect(requests[0]!.headers).toMatchObject({ [beta]: "new", "x-session-id": "t1" });
    expect(JSON.stringify(requests[0]!.headers).match(/mine|sk-provider-key/g)).toEqual([apiKey]);
    expect(verbatim).toContain("glacial");
    expect(reply).toMatchObject({ id: JSON.parse(verbatim!).id, message: { content: "Hello" }, usage: FAKE_USAGE });
  });

  test("sends frames as they come, and holds the terminal event and all that follows", async () => {
    let sent: string[] = [];
    const { ask, seen } = await setUp(engine, [
      {
        text: "Hello there",
        editFrames: (frames) => (sent = [...frames, "data: late\n\n"]),
        // The provider goes on only once the caller has its first frame.
        beforeFrame: (index) => index === 1 && vi.waitUntil(() => seen.frames, { interval: 1, timeout: 30_000 }),
      },
    ]);
    const { reply, verbatim } = await ask(dialect, {
      ...stream,
      ...(dialect === chat && { stream_options: { include_usage: true } }),
    });
    expect(seen.opened).toEqual([true]);
    expect(seen.frames + verbatim).toBe(sent.join(""));
    expect(verbatim).toMatch(terminal);
    expect(joinDeltas(seen.deltas).content).toBe("Hello there");
    expect(reply.usage).toEqual(FAKE_USAGE);
  });

  test("a stream that nobody watches still gives the reply", async () => {
    const { ask } = await setUp(engine, ["Hello"]);
    expect(await ask(dialect, stream, { sink: undefined })).toEqual({
      reply: expect.objectContaining({ usage: FAKE_USAGE }),
    });
  });

  test("a stream that ends before its terminal event fails, and one that breaks after it does not", async () => {
    const editFrames = (frames: string[]) => frames.slice(0, -1);
    const { ask } = await setUp(engine, [
      { text: "Hi", editFrames },
      { text: "Hi", editFrames, hangUp: true },
      { text: "Hi", hangUp: true },
    ]);
    await expect(ask(dialect, stream)).rejects.toMatchObject({
      status: 502,
      message: expect.stringContaining("terminal"),
    });
    await expect(ask(dialect, stream)).rejects.toMatchObject({ status: 503 });
    expect((await ask(dialect, stream)).reply.message.content).toBe("Hi");
  });

  test("an error inside a 200 fails the call, though a terminal event follows, and does not repeat the key", async () => {
    const body = JSON.stringify({
      type: "error",
      error: { type: "rate_limit_error", message: `Too fast, ${apiKey}.` },
    });
    const editFrames = (frames: string[]) => frames.toSpliced(1, 0, `event: error\ndata: ${body}\n\n`);
    const { ask, seen } = await setUp(engine, [{ text: "Hi", editFrames }, { http: { status: 200, body } }]);
    for (const fields of [stream, {}])
      await expect(ask(dialect, fields)).rejects.toMatchObject({ status: 429, message: "Too fast, [key]." });
    expect(seen.frames).not.toContain(apiKey);
  });

  test("a body of the wrong shape is a 502, and the provider's own error is passed on whole", async () => {
    const body = JSON.stringify({
      ...(dialect === anthropic && { type: "error" }),
      error: { message: "No.", novel: 1 },
    });
    const { ask } = await setUp(engine, [{ http: { status: 200, body: "{}" } }, { http: { status: 403, body } }]);
    await expect(ask(dialect)).rejects.toMatchObject({ kind: "provider", status: 502 });
    const error = await ask(dialect).catch((thrown) => thrown);
    expect(dialect.writeError(error)).toBe(body);
    expect((dialect === anthropic ? chat : anthropic).writeError(error)).not.toContain("novel");
  });
});

test("a Chat stream's usage is recorded, and hidden from a caller who did not ask for it", async () => {
  const { ask, seen } = await setUp("openai", ["Hello"]);
  const { reply, verbatim } = await ask(chat, { stream: true });
  expect(reply.usage).toEqual(FAKE_USAGE);
  expect(seen.frames + verbatim).not.toContain("prompt_tokens");
});

test("a provider that keeps the stream open after its terminal event is hung up on", async () => {
  const { ask, requests } = await setUp("openai", [
    { text: "Hi", beforeFrame: (index, count) => index === count && never() },
  ]);
  expect((await ask(chat, { stream: true })).verbatim).toBe("data: [DONE]\n\n");
  await requests[0]!.closed;
});

test.each([
  { engine: "openai", dialect: anthropic, path: "/v1/chat/completions" },
  { engine: "anthropic", dialect: chat, path: "/v1/messages" },
  { engine: "anthropic", dialect: responses, path: "/v1/messages" },
] as const)(
  "the $engine relay translates $dialect.name, and refuses by name what it cannot",
  async ({ engine, dialect, path }) => {
    const { ask, requests, seen } = await setUp(engine, [{ reasoning: "Hm.", text: "Hello" }]);
    expect(await ask(dialect, { stream: true })).toEqual({
      reply: expect.objectContaining({ id: "ours", usage: FAKE_USAGE }),
    });
    expect(seen).toMatchObject({ opened: [false], frames: "" });
    expect(joinDeltas(seen.deltas)).toMatchObject({ reasoning: "Hm.", content: "Hello" });
    await expect(ask(dialect, { novel: 1 })).rejects.toMatchObject({ status: 400, param: "novel" });
    expect(requests.map((request) => request.path)).toEqual([path]);
    expect(JSON.stringify(requests[0]!.headers)).not.toContain("beta");
  },
);

test("an image is translated", async () => {
  const { ask, requests } = await setUp("anthropic", ["A cat."]);
  await ask(responses, {
    input: [{ role: "user", content: [{ type: "input_image", image_url: "data:image/png;base64,AAAA" }] }],
  });
  const source = { type: "base64", media_type: "image/png", data: "AAAA" };
  expect(requests[0]!.body.messages).toEqual([{ role: "user", content: [{ type: "image", source }] }]);
});

test("a call made in process goes as Chat, and streams if it has a sink", async () => {
  const { ask, requests, sink, seen } = await setUp("openai", ["Hello"]);
  expect((await ask(responses, {}, { caller: undefined, sink })).reply.id).toBe("ours");
  expect(requests).toMatchObject([{ path: "/v1/chat/completions", body: { stream: true } }]);
  expect(joinDeltas(seen.deltas).content).toBe("Hello");
});

test("Responses falls back to Chat on a server without the route, and asks for it only once", async () => {
  const { ask, requests } = await setUp("openai", ["Hello"], ["/v1/responses"]);
  for (const stream of [true, false]) expect((await ask(responses, { stream })).reply.message.content).toBe("Hello");
  expect(requests.map(({ path }) => path)).toEqual(["/v1/responses", "/v1/chat/completions", "/v1/chat/completions"]);
});

test("a 404 for an unknown model is no missing route", async () => {
  const { ask, requests } = await setUp("openai", [
    { http: { status: 404, body: { error: { message: "The model `x` does not exist." } } } },
  ]);
  await expect(ask(responses)).rejects.toMatchObject({ status: 404 });
  expect(requests).toHaveLength(1);
});

test("a base URL may have /v1 or not, and the key comes from the environment", async () => {
  vi.stubEnv("OPENAI_API_KEY", "sk-from-env\r\n");
  vi.stubEnv("ANTHROPIC_API_KEY", "");
  onTestFinished(() => void vi.unstubAllEnvs());
  const { url, requests } = await startFakeProvider([]);
  for (const end of ["", "/", "/v1", "/v1/"])
    await open({ engine: "openai", urls: [url + end] }).forward("GET", "/models");
  expect(requests).toMatchObject(
    Array(4).fill({ path: "/v1/models", headers: { authorization: "Bearer sk-from-env" } }),
  );
  expect(() => openRelay({ engine: "anthropic" })).toThrow("ANTHROPIC_API_KEY");
});

test.each([true, false])(
  "arguments that Anthropic Messages cannot carry fail the call (streamed: %s)",
  async (stream) => {
    const provider = await startFakeProvider([{ toolCalls: [{ name: "add", arguments: "[1]" }] }]);
    const { url, traces } = await startGateway(relayModel("openai", provider.url));
    const response = await post(`${url}/v1/messages`, { ...HELLO.anthropic, stream });
    expect(await response.text()).toContain("not a JSON object");
    expect(traces()).toMatchObject([{ nodes: [], calls: [{ error: { status: 502 } }] }]);
  },
);

test("a streamed call has its first token before its end, though it is only a tool call behind a reply hook", async () => {
  const beforeFrame = (index: number, count: number) => index === count - 1 && sleep(200);
  const provider = await startFakeProvider([{ toolCalls: [{ name: "add", arguments: "{}" }], beforeFrame }]);
  const { url, traces } = await startGateway(relayModel("openai", provider.url), { hooks: { reply: () => {} } });
  await (await post(`${url}/v1/chat/completions`, { ...HELLO.chat, stream: true })).text();
  const [{ firstTokenAt, endedAt }] = traces()[0].calls;
  expect(firstTokenAt).toBeLessThan(endedAt);
});

test("tokens are counted by OpenAI's own route where a server lacks Anthropic's", async () => {
  const provider = await startFakeProvider([], { without: ["/v1/messages/count_tokens"] });
  const { url } = await startGateway(relayModel("openai", provider.url), { overrides: { temperature: 0 } });
  const response = await post(`${url}/v1/messages/count_tokens`, { ...HELLO.anthropic, metadata: { user_id: "u" } });
  expect(await response.json()).toEqual({ input_tokens: 30 });
  expect(provider.requests[0]!.body).not.toHaveProperty("temperature");
  expect(provider.requests[1]!.body).toEqual({ model: "tiny", input: [{ role: "user", content: "hi" }] });
});
