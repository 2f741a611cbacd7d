// The routes, on the store that the commands have filled. A name with no size means that only the store grows.
import { setTimeout } from "node:timers/promises";
import type { TokenModel } from "../src/gateway/model.ts";
import { chatOf, runs } from "./growth-commands.ts";

type Json = ReturnType<typeof JSON.parse>;
/** `repeat` counts from 0, and keeps a cache from answering. */
type Route = [name: string, send: (repeat: number) => Promise<unknown>];
type Ask = (route: string, body?: object) => Promise<Json>;

const { openModel }: typeof import("../src/gateway/model.ts") = await import("../dist/gateway/model.js");
const { serveModel }: typeof import("../src/server/serve.ts") = await import("../dist/server/serve.js");
const { openStore }: typeof import("../src/store/store.ts") = await import("../dist/store/store.js");
const { indexSlice }: typeof import("../src/server/dashboard/text-index.ts") = await import(
  "../dist/server/dashboard/text-index.js"
);

/** The tiny model learns for real, but answers at once, with as many tokens as it may, and with experts. */
function answeringAtOnce(model: TokenModel): TokenModel {
  const { logprobKind } = model.sampler;
  const supports = new Set([...model.sampler.supports, "routing" as const]);
  const sample: TokenModel["sampler"]["sample"] = async function* ({ prompt, maxTokens, routingFrom = 0 }) {
    for (let at = 0; at < maxTokens; at++) {
      yield { type: "tokens", tokens: Uint32Array.of(97 + (at % 26)), logprobs: Float32Array.of(-5) };
    }
    const experts = new Uint8Array(prompt.length + maxTokens - 1 - routingFrom);
    yield { type: "end", finishReason: "length", routing: { start: routingFrom, layers: 1, topK: 1, experts } };
  };
  return { ...model, sampler: { contextLength: 1e6, logprobKind, supports, sample, close: async () => {} } };
}

export async function withRoutes(scale: number, use: (routes: Route[]) => Promise<void>): Promise<void> {
  const store = openStore();
  const real = (await openModel({ model: "../tiny" })) as TokenModel;
  const model = answeringAtOnce(real);
  const server = await serveModel(store, model);
  const ask: Ask = async (route, body) => {
    const [method, path] = route.split(" ");
    const headers = { "content-type": "application/json" };
    const response = await fetch(server.url + path, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${route}: ${text}`);
    return response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : text;
  };
  try {
    const routes = [...(await recordRoutes(ask, scale)), ...modelRoutes(ask, scale)];
    // Otherwise the server does this in the background, on some route's time.
    while (await indexSlice(store));
    await use([["serve: start and stop", async () => (await serveModel(store, model)).close()], ...routes]);
  } finally {
    await server.close();
    await real.close();
    store.close();
  }
}

function modelRoutes(ask: Ask, scale: number): Route[] {
  const model = "default";
  const paths = { "chat/completions": "messages", responses: "input", messages: "messages" };
  const history = (turns: number, topic: string): object[] => chatOf(turns, topic).slice(0, -1);
  const words = (count: number, repeat: number): string => `${repeat} ${"word ".repeat(count * scale)}`;
  return [
    ...Object.entries(paths).flatMap(([path, list]): Route[] => {
      const send = (messages: object[], tokens: number, stream: boolean): Promise<Json> => {
        const cap = path === "responses" ? "max_output_tokens" : "max_tokens";
        return ask(`POST /v1/${path}`, { model, [list]: messages, [cap]: tokens, stream });
      };
      return [
        [`POST /v1/${path}: 20 new turns`, (repeat) => send(history(20 * scale, path + repeat), 16, false)],
        [`POST /v1/${path}: 500 tokens streamed`, (repeat) => send(history(1, path + repeat), 500 * scale, true)],
      ];
    }),
    [
      "POST /v1/chat/completions: 2,000 words",
      (repeat) =>
        ask("POST /v1/chat/completions", {
          model,
          max_tokens: 1,
          messages: [{ role: "user", content: words(2000, repeat) }],
        }),
    ],
    [
      "POST /v1/messages/count_tokens: 20 turns",
      (repeat) => ask("POST /v1/messages/count_tokens", { model, messages: history(20 * scale, `count ${repeat}`) }),
    ],
    [
      "POST /v1/completions: 500 tokens",
      (repeat) => ask("POST /v1/completions", { prompt: words(100, repeat), max_tokens: 500 * scale }),
    ],
    [
      "POST /v1/score: 10 words",
      (repeat) => ask("POST /v1/score", { model, messages: history(1, "score"), completion: words(10, repeat) }),
    ],
  ];
}

async function recordRoutes(ask: Ask, scale: number): Promise<Route[]> {
  const messages: object[] = [];
  const replies: string[] = [];
  async function nextTurn(): Promise<void> {
    messages.push({ role: "user", content: `Go on from part ${messages.length}.` });
    const { id, choices } = await ask("POST /t/long/v1/chat/completions", {
      model: "default",
      messages,
      max_tokens: 20,
    });
    messages.push(choices[0].message);
    replies.push(id);
  }
  while (replies.length < 20 * scale) await nextTurn();
  for (const id of replies) await ask("POST /v1/feedback", { id, thumb: "up", wait: false });
  for (let at = 0; at < 5 * scale; at++) await ask("POST /v1/lora/init", { lora_id: `lora${at}`, lora_r: 4 });
  const remark = await ask("POST /v1/feedback", { id: replies[0], feedback: "Shorter." });
  const [update] = (await ask("GET /api/updates")).rows;
  const [baseline, candidate] = runs();
  const batch = (repeat: number): object[] =>
    Array.from({ length: scale }, (_, at) => ({ lora_id: "lora0", id: replies[1], feedback: `Say ${repeat} ${at}.` }));

  const lesson = (await ask("GET /api/runs")).lessons.at(-1);
  const anyId = new RegExp([baseline, candidate, update.id, remark.id, lesson.id].join("|"), "g");

  const get = (path: string, size = ""): Route => [`GET ${path.replace(anyId, "ID")}${size}`, () => ask(`GET ${path}`)];
  const action = (name: string): Promise<Json> => ask(`POST /api/adapters/taught/${name}`, { version: 2 });
  return [
    ...["/", "/health", "/metrics", "/v1/health", "/v1/eval", "/v1/dashboard"].map((path) => get(path)),
    ...["/api/runs", "/api/updates", `/api/updates/${update.id}`, `/v1/feedback/${remark.id}`].map((path) => get(path)),
    get(`/api/lessons/${lesson.id}`),
    get("/api/traces/long/experts?node=1&token=0", ": 20 turns"),
    ...["", "?q=prime", "?q=absent", "?only=errors", "?only=feedback", "?user=ann", "?tag=absent"].map((query) =>
      get(`/api/traces${query}`),
    ),
    ...["/api/adapters/taught", "/api/adapters/taught/download/1", "/v1/lora/export?lora_id=taught"].map((path) =>
      get(path),
    ),
    ...["/v1/models", "/v1/lora", "/api/state"].map((path) => get(path, ": 5 adapters")),
    ...["", "/grid", "/pairs"].map((view) => get(`/api/runs/${baseline}${view}`, ": 200 episodes")),
    get(`/api/comparison?baseline=${baseline}&candidate=${candidate}`, ": 100 tasks"),
    ...["/v1/traces/long", "/v1/traces/long/samples", "/api/traces/long", "/api/traces/long/tokens"].map((path) =>
      get(path, ": 20 turns"),
    ),
    ["POST /api/adapters/taught/rollback and use", () => action("rollback").then(() => action("use"))],
    ["POST /api/adapters/taught/pin and unpin", () => action("pin").then(() => action("unpin"))],
    ["POST /v1/lora/init", (repeat) => ask("POST /v1/lora/init", { lora_id: `new${repeat}` })],
    ["DELETE /v1/lora", (repeat) => ask(`DELETE /v1/lora?lora_id=new${repeat}`)],
    ["POST /v1/policy", (version) => ask("POST /v1/policy", { version })],
    ["POST /v1/rewards: in 20 turns", (reward) => ask("POST /v1/rewards", { id: "long", reward })],
    ["POST /v1/feedback: a thumb, in 20 turns", () => ask("POST /v1/feedback", { id: "long", thumb: "down" })],
    ["POST /v1/feedback: 1 remark, learned", (repeat) => ask("POST /v1/feedback", { requests: batch(repeat) })],
    ["POST /t/long/v1/chat/completions: the turn after 20", nextTurn],
    ["POST /v1/traces/long/close: 20 turns", () => ask("POST /v1/traces/long/close", {})],
    ["POST /api/teach: a whole lesson", (repeat) => teachToEnd(ask, `lesson${repeat}`)],
    ["POST /api/teach/stop", () => ask("POST /api/teach/stop", {})],
  ];
}

async function teachToEnd(ask: Ask, adapter: string): Promise<void> {
  let lesson = await ask("POST /api/teach", { sentence: 'Start every reply with "Hi".', adapter });
  while (lesson.status === "running") {
    await setTimeout(100);
    ({ lesson } = await ask("GET /api/state"));
  }
  if (lesson.error) throw new Error(lesson.error);
}
