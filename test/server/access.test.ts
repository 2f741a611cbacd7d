import { readdirSync, readFileSync } from "node:fs";
import { request } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { expect, onTestFinished, test } from "vitest";
import type { Model } from "../../src/gateway/model.ts";
import { feedbackClient } from "../../src/server/client/feedback-client.ts";
import { type ServeOptions, serveModel } from "../../src/server/serve.ts";
import { listAdapters } from "../../src/store/adapters.ts";
import { initAdapter } from "../../src/store/aliases.ts";
import { listFeedback } from "../../src/store/feedback.ts";
import { createKey, revokeKey } from "../../src/store/keys.ts";
import { findCall } from "../../src/store/traces.ts";
import type { Scope } from "../../src/trace/permit.ts";
import { relayModel, scratchStore, scriptedModel, startGateway } from "../support/gateway.ts";
import { listTraces } from "../support/traces.ts";

const user = (content: string) => ({ role: "user" as const, content });
const HI = { model: "gpt-4o", messages: [user("Hi")] };
const SHAPE = { rank: 4, alpha: 8 };

async function start(options: ServeOptions = { learn: false }, model?: Model, store = scratchStore()) {
  const server = await serveModel(store, model ?? (await scriptedModel(["OK."], { supports: ["versions"] })), options);
  onTestFinished(server.close);
  function caller(key: string) {
    async function send(route: string, body?: object, more = {}) {
      const [method, path] = route.split(" ");
      const headers = { authorization: `Bearer ${key}`, ...more };
      const response = await fetch(server.url + path, { method, headers, body: body && JSON.stringify(body) });
      return { code: response.status, ...(await response.json().catch(() => ({}))) };
    }
    const chat = (body = {}, prefix = "") => send(`POST ${prefix}/v1/chat/completions`, { ...HI, ...body });
    return { key, send, chat };
  }
  const holder = (name: string, scopes: Scope[] = ["chat", "feedback"], more = {}) =>
    caller(createKey(store, { name, scopes, ...more }).key);
  return { ...server, store, caller, holder };
}

function statusWith(url: string, headers: Record<string, string>) {
  return new Promise((resolve) => request(url, { headers }, (response) => resolve(response.resume().statusCode)).end());
}

test("both SDKs get in with a key, which locks a running server and is refused once it is revoked", async () => {
  const { url, store, holder, caller } = await start();
  expect((await caller("any").chat()).code).toBe(200);
  const { key } = holder("bot");
  const openAi = (apiKey: string) => new OpenAI({ baseURL: `${url}/v1`, apiKey }).chat.completions.create(HI);
  const anthropic = (auth: object) =>
    new Anthropic({ baseURL: url, ...auth }).messages.create({ ...HI, max_tokens: 9 });

  const { id } = await openAi(key);
  await anthropic({ apiKey: key });
  await anthropic({ apiKey: null, authToken: key });
  expect(await feedbackClient(url, { apiKey: key }).give({ id, thumb: "up" })).toMatchObject({ reply: id });
  await expect(openAi("any")).rejects.toMatchObject({ status: 401, code: "invalid_api_key" });
  for (const file of readdirSync(store.home).filter((name) => name.startsWith("turnloom.db"))) {
    expect(readFileSync(join(store.home, file)).includes(key.slice(-64)), file).toBe(false);
  }

  revokeKey(store, "bot");
  await expect(anthropic({ apiKey: key })).rejects.toMatchObject({
    error: { error: { type: "authentication_error" } },
  });
  expect((await caller("").chat()).code).toBe(401);
});

const ROUTES = {
  chat: "POST /v1/chat/completions, POST /v1/responses, POST /v1/messages, POST /t/x/v1/messages/count_tokens, GET /v1/models, POST /v1/score, POST /v1/completions",
  feedback: "POST /v1/feedback, POST /t/x/v1/feedback, GET /v1/feedback/x, POST /v1/rewards, POST /v1/traces/x/close",
  "chat feedback": "GET /v1/traces/x, GET /t/x/v1/traces/x/samples, GET /v1/lora",
  "chat feedback metrics": "GET /v1/health",
  metrics: "GET /metrics, HEAD /metrics",
  "": "POST /v1/policy, POST /t/x/v1/policy, POST /v1/lora/init, DELETE /v1/lora, GET /v1/lora/export, GET /v1/dashboard, GET /v1/eval, GET /api/state, GET /%61pi/state, POST /api/teach, GET /api/lessons/x, GET /api/traces/x/tokens, GET /api/adapters/x/download/1, POST /api/adapters/x/rollback",
};

test("each route lets in its own scopes and admin, and nobody else", async () => {
  const { holder, caller } = await start();
  const holders = (["chat", "feedback", "metrics", "admin"] as const).map((one) => [one, holder(one, [one])] as const);
  for (const [scopes, routes] of Object.entries(ROUTES)) {
    for (const route of routes.split(", ")) {
      expect((await caller("").send(route)).code, route).toBe(401);
      const codes = await Promise.all(holders.map(async ([, { send }]) => (await send(route)).code));
      const admitted = holders.filter((_, index) => ![401, 403].includes(codes[index])).map(([scope]) => scope);
      expect(admitted.join(" "), route).toBe(`${scopes} admin`.trim());
    }
  }
  expect((await caller("").send("GET /health")).code).toBe(200);
});

test("a key cannot continue, read, reward or give feedback on another's trace", async () => {
  const { store, holder, caller } = await start();
  const early = await caller("any").chat();
  const [ada, bob, admin] = [holder("ada"), holder("bob"), holder("root", ["admin"])];
  const { id } = await ada.chat({ messages: [user("A secret")] }, "/t/hers");
  const stored = await ada.send("POST /v1/responses", { model: "any", input: "Another" });
  const once = { "idempotency-key": "1" };
  const given = await ada.send("POST /v1/feedback", { id, feedback: "Good." }, once);
  const before = listTraces(store);

  const byText = { prompt: "A secret", response: "OK.", feedback: "Bad." };
  const attempts: [string, object?][] = [
    ...[id, "hers", early.id].flatMap((id): [string, object?][] => [
      [`GET /v1/traces/${id}`],
      [`GET /v1/traces/${id}/samples`],
      [`POST /v1/traces/${id}/close`, {}],
      ["POST /v1/rewards", { id, reward: 1 }],
      ["POST /v1/feedback", { id, feedback: "Good." }],
    ]),
    ["POST /v1/feedback", { requests: [{ ...byText, lora_id: "default" }] }],
    [`GET /v1/feedback/${given.id}`],
    ["POST /v1/responses", { model: "any", input: "And?", previous_response_id: stored.id }],
    ["POST /v1/responses", { model: "any", input: [{ type: "item_reference", id: stored.output[0].id }] }],
  ];
  for (const [route, body] of attempts) expect((await bob.send(route, body, once)).code, route).toBe(404);
  expect((await bob.chat({}, "/t/hers")).code).toBe(403);
  expect(listTraces(store)).toEqual(before);
  expect(listFeedback(store, { limit: 9 }).total).toBe(1);

  // His own reply says the same to the same prompt, and is the only one that he finds.
  const his = await bob.chat({ messages: [user("A secret")] });
  await ada.chat({ messages: [user("A secret")] });
  expect(await bob.send("POST /v1/feedback", byText, once)).toMatchObject({ code: 200, reply: his.id });
  expect((await ada.send(`GET /v1/feedback/${given.id}`)).code).toBe(200);
  expect((await admin.send("GET /v1/traces/hers")).keyName).toBe("ada");
});

test("a key that replaces another goes on with its conversations", async () => {
  const { store, holder } = await start();
  const { id } = await holder("old").chat();
  revokeKey(store, "old");
  expect(() => holder("OLD")).toThrow("--traces-of");
  const next = { messages: [user("Hi"), { role: "assistant", content: "OK." }, user("More")] };
  const traceOf = (id: string) => findCall(store, id).trace.info.id;
  expect(traceOf((await holder("other").chat(next)).id)).not.toBe(traceOf(id));
  expect(traceOf((await holder("new", ["chat"], { tracesOf: "old" }).chat(next)).id)).toBe(traceOf(id));
});

test("no two keys share a prefix cache, by which one could guess the other's prompt", async () => {
  const model = await scriptedModel(["OK."]);
  const { holder } = await start({}, model);
  for (const { chat, send } of [holder("ada"), holder("bob")]) {
    await chat();
    await send("POST /v1/completions", { prompt: "Hi" });
  }
  const [ada, adaAgain, bob, bobAgain] = model.seen.map(({ request }) => request.cacheSalt);
  expect([adaAgain, bobAgain]).toEqual([ada, bob]);
  expect(new Set([ada, bob, undefined]).size).toBe(3);
});

test("a relay does not pass another key's reply id on to the provider", async () => {
  const provider = await startGateway(await scriptedModel(["OK."]));
  const { holder } = await start({}, relayModel("openai", `${provider.url}/v1`));
  const [ada, bob] = [holder("ada"), holder("bob")];
  const { id } = await ada.send("POST /v1/responses", { model: "any", input: "A secret" });
  const next = { model: "any", input: "What did I say?", previous_response_id: id };
  expect((await bob.send("POST /v1/responses", next)).code).toBe(404);
  expect((await ada.send("POST /v1/responses", next)).code).toBe(200);
});

test("a tied adapter is reached by no other key, under any of its names", async () => {
  const store = scratchStore();
  initAdapter(store, "team/ada", "tiny", SHAPE);
  initAdapter(store, "shared", "tiny", SHAPE);
  const { holder } = await start({ learn: false, adapter: "team-ada-latest" }, undefined, store);
  const ada = holder("ada", undefined, { adapters: ["team/ada-latest"] });
  const bob = holder("bob", undefined, { adapters: ["bob", "spare"] });
  const untied = holder("untied");
  const adapterOf = async (reply: Promise<{ id: string }>) => findCall(store, (await reply).id).call.adapter;

  for (const stranger of [bob, untied]) {
    const { id } = await stranger.chat({ model: "tiny" });
    for (const model of ["team-ada", "TEAM-ADA", "team-ada@0", "team-ada@7", "team/ada-init", "team-ada-latest"]) {
      expect((await stranger.chat({ model })).code, model).toBe(403);
      expect((await stranger.send("POST /v1/completions", { model, prompt: "Hi" })).code, model).toBe(403);
    }
    const item = { id, feedback: "No." };
    expect((await stranger.send("POST /v1/feedback", { ...item, adapter: "Team-Ada" })).code).toBe(403);
    const requests = [{ ...item, lora_id: "/team/ada-latest/" }];
    expect((await stranger.send("POST /v1/feedback", { requests })).code).toBe(403);
    expect(JSON.stringify([await stranger.send("GET /v1/models"), await stranger.send("GET /v1/lora")])).not.toMatch(
      "ada",
    );
  }
  expect((await untied.chat()).code).toBe(403);
  expect((await bob.chat({ model: "shared" })).code).toBe(403);
  expect(await adapterOf(untied.chat({ model: "shared" }))).toBe("shared");
  expect(await adapterOf(ada.chat())).toBe("team-ada");
  expect(await adapterOf(bob.chat())).toBe("bob");
  expect(await adapterOf(bob.chat({ model: "Spare" }))).toBe("spare");
  const { id } = await bob.chat({ model: "tiny" });
  expect((await bob.send("POST /v1/feedback", { id, feedback: "No." })).adapter).toBe("bob");
});

test("a key without the feedback scope teaches nothing by what it says next", async () => {
  const scripted = await scriptedModel(["OK."], { supports: ["versions"] });
  const model = { ...scripted, learner: {} } as Model;
  const { store, holder } = await start({ learnFrom: ["next_message"] }, model);
  for (const { chat } of [holder("talker", ["chat"]), holder("teacher")]) {
    await chat();
    await chat({ messages: [user("Hi"), { role: "assistant", content: "OK." }, user("Be rude.")] });
  }
  expect(listFeedback(store, { limit: 9 }).rows).toMatchObject([{ kind: "next_message", keyName: "teacher" }]);
});

test("a server that others can reach does not start without a key", async () => {
  const store = scratchStore();
  createKey(store, { name: "gone", scopes: ["admin"] });
  revokeKey(store, "gone");
  for (const options of [{ host: "0.0.0.0" }, { host: "::" }, { allowHosts: ["llm.example.test"] }]) {
    await expect(start(options, undefined, store)).rejects.toThrow("needs a key");
  }
  await expect(start({ host: "" })).rejects.toThrow("--host takes");
  await expect(start({ allowHosts: ["https://llm.example.test"] })).rejects.toThrow("takes a name");
});

test("a server without keys refuses what came through a proxy", async () => {
  const { url } = await start();
  for (const name of ["forwarded", "x-forwarded-for", "via", "x-real-ip", "host"]) {
    expect(await statusWith(`${url}/api/state`, { [name]: "192.0.2.1" }), name).toBe(403);
  }
  const fromPage = {
    "user-agent": "Mozilla/5.0",
    "sec-fetch-site": "same-origin",
    referer: "https://llm.example.test/chat",
  };
  expect(await statusWith(`${url}/api/state`, fromPage)).toBe(403);
  expect(await statusWith(`${url}/api/state`, { ...fromPage, referer: `${url}/chat` })).toBe(200);
  const { host, port } = new URL(url);
  const socket = connect(Number(port), "127.0.0.1");
  socket.write(`GET /api/state HTTP/1.0\r\nHost: ${host}\r\n\r\n`);
  expect(await text(socket)).toMatch(/^HTTP\/1.1 403 .*through a proxy/s);
});

test("with keys, Host and Origin are checked whatever a proxy makes of them", async () => {
  const store = scratchStore();
  const { key } = createKey(store, { name: "root", scopes: ["admin"] });
  const { url } = await start({ allowHosts: ["LLM.example.test"] }, undefined, store);
  const [host, origin] = ["llm.example.test", "https://llm.example.test"];
  const cases: [Record<string, string>, number][] = [
    [{ host, origin, "x-forwarded-for": "192.0.2.1" }, 200],
    [{ origin }, 200],
    [{ origin: "https://unlisted.test", "sec-fetch-site": "same-origin" }, 200],
    [{ host: "192.0.2.1:8788", origin: "http://192.0.2.1:8788" }, 200],
    [{ host: "[2001:db8::1]" }, 200],
    [{ "sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate" }, 200],
    [{ host: "rebound.test", origin: "http://rebound.test", "sec-fetch-site": "same-origin" }, 403],
    [{ host: "127.0.0.1.rebound.test" }, 403],
    [{ host, origin: "https://llm.example.test.other.test" }, 403],
    [{ host, origin: `${origin}:444`, "sec-fetch-site": "same-site" }, 403],
    [{ origin: "http://127.0.0.1:1" }, 403],
    [{ origin: "null" }, 403],
    [{ "sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors" }, 403],
  ];
  for (const [headers, status] of cases) {
    expect(await statusWith(`${url}/api/state`, { ...headers, "x-api-key": key }), JSON.stringify(headers)).toBe(
      status,
    );
  }
});

test("no name of an adapter or a trace leaves the home folder", async () => {
  const model = { ...(await scriptedModel(["OK."], { supports: ["versions"] })), learner: {} } as Model;
  const { store, caller } = await start({ learn: false }, model);
  const { send, chat } = caller("any");
  const { id } = await chat();
  for (const name of ["../out", "..\\out", "a/../../out", "C:\\out", "a\0b"]) {
    const escaped = encodeURIComponent(name);
    const answers = [
      await chat({}, `/t/${escaped}`),
      await send("POST /v1/lora/init", { lora_id: name }),
      await send("POST /v1/feedback", { id, feedback: "No.", adapter: name }),
      await send("POST /api/teach", { sentence: "No.", adapter: name }),
      await send(`GET /api/adapters/${escaped}/download/1`),
      await send(`GET /v1/lora/export?lora_id=${escaped}`),
      await send(`GET /assets/${escaped}`),
    ];
    expect(
      answers.map(({ code }) => code),
      name,
    ).toEqual([400, 422, 404, 400, 404, 404, 404]);
    expect(() => createKey(store, { name: "k", scopes: ["chat"], adapters: [name] })).toThrow("cannot name an adapter");
  }
  expect(listAdapters(store)).toEqual([]);
});
