// Requests past each limit, against the command line under a cap on its heap. The test's own timeout caps the time.
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { MOST_PENDING } from "../../src/learn/feedback/accept.ts";
import { addFeedback, findFeedback } from "../../src/store/feedback.ts";
import { createKey } from "../../src/store/keys.ts";
import { startServe } from "../support/cli.ts";
import { startFakeProvider } from "../support/fake-provider.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";
import { learningServer } from "../support/learning-server.ts";
import { scratchFolder } from "../support/scratch.ts";
import { writeTrainableModel } from "../support/trainable-model.ts";

vi.setConfig({ testTimeout: 180_000 });

const MIB = 2 ** 20;
const HI = { model: "any", max_tokens: 4, messages: [{ role: "user", content: "Hi" }] };
const PATHS = ["/v1/chat/completions", "/v1/responses", "/v1/messages"];

async function cappedServer(args: string[], store = scratchStore()) {
  const { key } = createKey(store, { name: "root", scopes: ["admin"] });
  const env = { NODE_OPTIONS: "--max-old-space-size=256" };
  const { url } = await startServe(["--home", store.home, ...args], { cwd: store.home, env });
  async function send(path: string, body: string | object) {
    const text = typeof body === "string" ? body : JSON.stringify(body);
    const response = await fetch(url + path, { method: "POST", body: text, headers: { "x-api-key": key } });
    return { ...(await response.json()), code: response.status, retryAfter: response.headers.get("retry-after") };
  }
  /** A request that has sent its head, and whatever is then written to the socket. */
  async function begin(framing: string, path = PATHS[0]): Promise<Socket> {
    const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {});
    onTestFinished(() => void socket.destroy());
    const head = `POST ${path} HTTP/1.1\r\nhost: 127.0.0.1\r\nx-api-key: ${key}\r\n${framing}\r\n\r\n`;
    await new Promise((written) => socket.write(head, written));
    return socket;
  }
  async function isServed(padding: string) {
    expect((await send(PATHS[0], JSON.stringify(HI) + padding)).code).toBe(200);
  }
  const untilServed = (padding = "") => vi.waitFor(() => isServed(padding), { timeout: 30_000, interval: 200 });
  return { url, key, send, begin, untilServed };
}

const answerOn = async (socket: Socket) => String((await once(socket, "data"))[0]);

test("bodies that are too large, too deep or too many are refused, and the server goes on", async () => {
  const provider = await startFakeProvider(["OK."]);
  const { send, begin, untilServed } = await cappedServer(["--engine", "openai", "--url", provider.url]);

  expect(await answerOn(await begin(`content-length: ${64 * MIB + 1}`, "/v1/messages"))).toMatch(/^HTTP\/1.1 413/);
  const endless = await begin("transfer-encoding: chunked");
  endless.write(`ffffffff\r\n${" ".repeat(65 * MIB)}`);
  expect(await answerOn(endless)).toMatch(/^HTTP\/1.1 413/);
  endless.destroy();

  // Parsed, either of these would take more than the whole heap.
  const deep = `{"a":${"[".repeat(8 * MIB)}${"]".repeat(8 * MIB)}}`;
  const wide = `{"a":[${"{},".repeat(8 * MIB)}0]}`;
  for (const path of [...PATHS, "/v1/feedback", "/v1/rewards"]) {
    expect(await send(path, deep)).toMatchObject({
      code: 400,
      error: { message: expect.stringMatching("200 levels") },
    });
    expect(await send(path, wide)).toMatchObject({ code: 400, error: { message: expect.stringMatching("values") } });
  }
  expect((await send("/v1/feedback", { requests: Array(400_000).fill({}) })).code).toBe(422);
  expect((await send("/v1/completions", { prompt: "Hi", stop: Array(900_000).fill("") })).code).toBe(400);

  const turns = (length: number) =>
    Array.from({ length }, (_, at) => ({ role: at % 2 ? "user" : "assistant", content: "a" }));
  for (const path of PATHS) {
    const body = path === "/v1/responses" ? { model: "any", input: turns(10_002) } : { ...HI, messages: turns(10_002) };
    expect(await send(path, body)).toMatchObject({
      code: 400,
      error: { message: expect.stringMatching("10000 messages") },
    });
  }
  expect((await send(PATHS[0], { ...HI, messages: turns(10_000) })).code).toBe(200);
  const tools = Array(4097).fill({ type: "function", function: { name: "f" } });
  expect(await send(PATHS[0], { ...HI, tools })).toMatchObject({ code: 400, error: { param: "tools" } });

  // With this heap the bodies in memory may add up to 64 MiB.
  const large = [await begin(`content-length: ${41 * MIB}`), await begin(`content-length: ${41 * MIB}`)];
  for (const socket of large) socket.write(Buffer.alloc(40 * MIB, " "));
  expect(await Promise.race(large.map(answerOn))).toMatch(/^HTTP\/1.1 429/);
  for (const socket of large) socket.destroy();
  await untilServed(" ".repeat(40 * MIB));
});

test("references to a stored reply count as what they stand for", async () => {
  const provider = await startFakeProvider(["a".repeat(20_000), "OK."]);
  const { send } = await cappedServer(["--engine", "openai", "--url", provider.url]);
  for (const [count, code] of [
    [5000, 413],
    [10_001, 400],
  ]) {
    const { output } = await send("/v1/responses", { model: "any", input: "Hi" });
    const input = Array(count).fill({ type: "item_reference", id: output[0].id });
    expect((await send("/v1/responses", { model: "any", input })).code).toBe(code);
  }
});

test("1,200 streams run at once, and the request after the 4,096th is refused until one leaves", async () => {
  let release = () => {};
  const released = new Promise<void>((resolve) => (release = resolve));
  const provider = await startFakeProvider(({ body }) => ({
    text: "OK.",
    beforeFrame: (at) => body.stream && at === 1 && released,
  }));
  const { url, key, send, begin, untilServed } = await cappedServer(["--engine", "openai", "--url", provider.url]);

  const init = { method: "POST", headers: { "x-api-key": key }, body: JSON.stringify({ ...HI, stream: true }) };
  const streams: Response[] = [];
  for (let round = 0; round < 6; round++) {
    streams.push(...(await Promise.all(Array.from({ length: 200 }, () => fetch(url + PATHS[0], init)))));
  }
  // The server says "100 Continue" as it takes each on.
  async function hold(): Promise<Socket> {
    const socket = await begin("content-length: 2\r\nexpect: 100-continue");
    await answerOn(socket);
    return socket;
  }
  await Promise.all(Array.from({ length: 4095 - streams.length }, hold));
  expect((await send(PATHS[0], HI)).code).toBe(200);
  const last = await hold();
  expect(await send(PATHS[1], {})).toMatchObject({ retryAfter: "1", error: { code: "rate_limit_exceeded" } });
  expect(await send(PATHS[2], {})).toMatchObject({ code: 429, type: "error", error: { type: "rate_limit_error" } });
  expect((await fetch(`${url}/health`)).status).toBe(200);
  last.destroy();
  await untilServed();

  release();
  const texts = await Promise.all(streams.map((stream) => stream.text()));
  expect(texts.filter((text) => text.endsWith("data: [DONE]\n\n"))).toHaveLength(1200);
});

test("a full queue refuses new feedback, and still stores what it need not train on", async () => {
  const folder = await writeTrainableModel(join(scratchFolder(), "tiny"));
  const store = scratchStore();
  const earlier = await learningServer({ ...(await scriptedModel(["OK."])), name: folder }, { learn: false }, store);
  const item = { id: await earlier.chat(), feedback: "Say hello.", wait: false };
  const model = findFeedback(store, (await (await earlier.send(item)).json()).id)!;
  await earlier.close();
  // Some more than the limit, since the server works them off.
  store.commitDurably(() => {
    for (let at = 0; at < MOST_PENDING + 1000; at++)
      addFeedback(store, { ...model, id: `f${at}`, request: `r${at}`, status: "pending" });
  });

  const { send } = await cappedServer(["--model", folder], store);
  expect(await send("/v1/feedback", item)).toMatchObject({ code: 429, retryAfter: "1" });
  expect((await send("/v1/feedback", { id: item.id, thumb: "up" })).status).toBe("stored");
});
