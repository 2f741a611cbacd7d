// What a server does when its disk, its engine, its callers or its neighbours let it down.
import { once } from "node:events";
import { request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { Worker } from "node:worker_threads";
import { expect, onTestFinished, test, vi } from "vitest";
import { openRelay } from "../../src/engines/relay.ts";
import type { Model } from "../../src/gateway/model.ts";
import { openStore, type Store } from "../../src/store/store.ts";
import { loadTrace } from "../../src/store/traces.ts";
import { chat, chunksOf, gate, send, textOfChunks, user } from "../gateway/chat.ts";
import { startFakeProvider } from "../support/fake-provider.ts";
import { relayModel, scratchStore, scriptedModel } from "../support/gateway.ts";
import { learningServer, QUICK } from "../support/learning-server.ts";
import { listTraces } from "../support/traces.ts";
import { tinyTrainableModel } from "../support/trainable-model.ts";

const workers: Worker[] = [];
process.on("worker", (worker) => workers.push(worker));
const tiny = await tinyTrainableModel();

const PATIENCE_MS = 30_000;
const messages = [user("Hi")];
const never = () => new Promise<never>(() => {});
const callsIn = (store: Store) => listTraces(store).flatMap(({ calls }) => calls);
const metricsOf = async (url: string) => (await fetch(`${url}/metrics`)).text();

/** A server whose replies pause after their first token. */
async function pausingServer() {
  const rest = gate();
  const beforeToken = (index: number, { signal }) => index > 0 && Promise.race([rest.opened, once(signal, "abort")]);
  const model = await scriptedModel(["Hello"], { beforeToken });
  return { ...(await learningServer(model)), seen: model.seen, rest };
}

test("draining refuses new requests, and lets a stream end and be stored", async () => {
  const { url, store, drain, rest } = await pausingServer();
  const stream = await send(url, { messages, stream: true });
  const drained = vi.fn();
  const draining = drain(new AbortController().signal).then(drained);
  for (const refused of [await send(url, { messages }), await fetch(`${url}/health`)]) {
    expect([refused.status, refused.headers.get("connection")]).toEqual([503, "close"]);
    expect((await refused.json()).error.message).toMatch(/server is stopping/);
  }
  expect(drained).not.toHaveBeenCalled();
  rest.open();
  await draining;
  expect(callsIn(store)).toMatchObject([{ finishReason: "stop" }]);
  expect(textOfChunks(await chunksOf(stream))).toBe("Hello");
});

test("calls that outlast the drain are told to try again, and are recorded as cancelled", async () => {
  const { url, store, drain, close, seen } = await pausingServer();
  const plain = send(url, { messages });
  const stream = await send(url, { messages, stream: true });
  await vi.waitUntil(() => seen[1]?.sampled.length, PATIENCE_MS);
  await drain(AbortSignal.abort());
  await close();
  expect((await plain).status).toBe(503);
  expect((await chunksOf(stream)).at(-1).error.message).toMatch(/server is stopping/);
  expect(callsIn(store).map(({ error }) => error?.kind)).toEqual(["cancelled", "cancelled"]);
});

test("draining finishes the update in progress, and tells whoever waits behind it that theirs is stored", async () => {
  const [began, goOn] = [gate(), gate()];
  const open: typeof tiny.learner.open = async (from) => {
    began.open();
    await goOn.opened;
    return tiny.learner.open(from);
  };
  const server = await learningServer({ ...tiny, learner: { ...tiny.learner, open } }, { training: QUICK });
  const ids = [await server.chat(), await server.chat()];
  const first = server.give(ids[0]!);
  await began.opened;
  const second = server.give(ids[1]!);
  await vi.waitFor(
    async () => expect(await metricsOf(server.url)).toContain("turnloom_feedback_pending 2"),
    PATIENCE_MS,
  );
  const draining = server.drain(new AbortController().signal);
  goOn.open();
  await draining;
  expect([await first, await second]).toMatchObject([{ version: 1 }, { status: "pending" }]);
});

test("on a full disk nothing is acknowledged, and the server goes on once there is room", async () => {
  const server = await learningServer(await scriptedModel(["Hello"]));
  const { url, store } = server;
  const traced = `${url}/t/one`;
  const first = await chat(traced, messages);
  const long = Array.from({ length: 1500 }, (_, index) => (index * 2_654_435_761) % 999_983).join(" ");
  const next = [...messages, first.message, user(long)];
  store.sql("PRAGMA max_page_count = 1").get();

  for (const refused of [await send(traced, { messages: next }), await server.send({ id: first.id, feedback: long })]) {
    expect(refused.status).toBe(507);
    expect((await refused.json()).error.message).toMatch(/the disk is full.*turnloom prune/);
  }
  const chunks = await chunksOf(await send(traced, { messages: next, stream: true }));
  expect(chunks.at(-1).error.message).toMatch(/the disk is full/);
  expect(chunks.some((chunk) => chunk.choices?.[0]?.finish_reason)).toBe(false);

  store.sql("PRAGMA max_page_count = 1000000").get();
  const second = await chat(traced, next);
  expect(loadTrace(store, "one")).toMatchObject({ nodes: { length: 4 }, calls: [{ id: first.id }, { id: second.id }] });
  expect((await server.send({ id: first.id, feedback: long })).status).toBe(200);
});

test("after its worker crashes, the engine loads again and trains on the feedback that it had in hand", async () => {
  let crashes = 1;
  const open: typeof tiny.learner.open = async (from) => {
    const draft = await tiny.learner.open(from);
    if (crashes-- === 0) return draft;
    // No message is null, so the worker throws outside any call.
    workers.at(-1)!.postMessage(null);
    await expect(tiny.learner.open(from)).rejects.toMatchObject({
      status: 503,
      message: expect.stringMatching(/worker stopped/),
    });
    // The new worker gives out the same numbers, and the old draft must reach none of its drafts.
    for (let count = 0; count < 3; count++) onTestFinished((await tiny.learner.open(from)).close);
    return draft;
  };
  const server = await learningServer({ ...tiny, learner: { ...tiny.learner, open } }, { training: QUICK });
  const before = await server.reply({ model: "tiny" });
  const { id, status } = await server.give(await server.chat());
  expect(status).toBe("pending");
  expect((await server.reply({ model: "tiny" })).choices).toEqual(before.choices);
  await vi.waitFor(async () => expect(await server.read(id)).toMatchObject({ version: 1 }), PATIENCE_MS);
});

test("an upstream that hangs is hung up on, its callers get a timeout, and others are served meanwhile", async () => {
  const provider = await startFakeProvider(({ body }) =>
    body.model === "well" ? "Hello" : { text: "Hello", beforeFrame: (index) => (index > 0 || !body.stream) && never() },
  );
  const relay = openRelay({
    engine: "openai",
    urls: [provider.url],
    apiKey: "",
    headersTimeout: 900,
    idleTimeout: 900,
  });
  onTestFinished(relay.close);
  const { url, store } = await learningServer({ kind: "relay", relay } as Model);
  const [plain, stream] = [send(url, { messages }), send(url, { messages, stream: true })];
  expect((await chat(url, messages, { model: "well" })).message.content).toBe("Hello");
  expect((await plain).status).toBe(504);
  expect((await chunksOf(await stream)).at(-1).error.message).toMatch(/timed out/);
  await Promise.all(provider.requests.map(({ closed }) => closed));
  expect(callsIn(store).map(({ error }) => error?.status)).toEqual([undefined, 504, 504]);
});

test("a caller that hangs up frees the upstream", async () => {
  const provider = await startFakeProvider([{ text: "Hello", beforeFrame: (index) => index > 0 && never() }]);
  const { url, store } = await learningServer(relayModel("openai", provider.url));
  await (await send(url, { messages, stream: true })).body!.cancel();
  await provider.requests[0]!.closed;
  await vi.waitFor(() => expect(callsIn(store)).toMatchObject([{ error: { kind: "cancelled" } }]), PATIENCE_MS);
  expect(await metricsOf(url)).toContain('{route="POST /v1/chat/completions",status="499"} 1');
});

test("a caller that stops reading is hung up on, and one that waits for a silent engine is not", async () => {
  // More than the system's buffers take, and no end.
  const padded = (frame: string) => frame.replace("data: {", `data: {"padding":"${"x".repeat(2 ** 18)}",`);
  const provider = await startFakeProvider(async ({ body }) => {
    if (!body.stream) return sleep(300, "Hello");
    const editFrames = (frames: string[]) => Array(48).fill(padded(frames[0]!));
    return { text: "Hello", editFrames, beforeFrame: (index, count) => index === count && never() };
  });
  const { url } = await learningServer(relayModel("openai", provider.url), { stallMs: 100 });
  const idler = request(`${url}/v1/chat/completions`, { method: "POST" }).on("error", () => {});
  onTestFinished(() => void idler.destroy());
  await once(idler.end(JSON.stringify({ model: "any", messages, stream: true })), "response");
  expect((await chat(url, messages)).message.content).toBe("Hello");
  await provider.requests[0]!.closed;
  expect(await metricsOf(url)).toContain('{route="POST /v1/chat/completions",status="408"} 1');
});

test("two servers on one home continue each other's traces, and both keep a turn that they add at once", async () => {
  const [store, both] = [scratchStore(), gate()];
  const other = openStore(store.home);
  onTestFinished(() => other.close());
  const model = await scriptedModel(async () => {
    if (model.seen.length === 3) both.open();
    if (model.seen.length > 1) await both.opened;
    return "Hello";
  });
  const urls = [await learningServer(model, {}, store), await learningServer(model, {}, other)].map(({ url }) => url);
  const first = await chat(urls[0]!, messages);
  const replies = await Promise.all(urls.map((url, at) => chat(url, [...messages, first.message, user(`Go ${at}`)])));
  const [trace, ...rest] = listTraces(store);
  expect(rest).toEqual([]);
  for (const [at, { id }] of replies.entries()) {
    const asked = trace!.nodes[trace!.nodes[trace!.calls.find((call) => call.id === id)!.node!]!.parent!];
    expect(asked).toMatchObject({ parent: 1, message: { content: `Go ${at}` } });
  }
});
