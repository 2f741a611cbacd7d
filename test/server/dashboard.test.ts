import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { evaluate } from "../../src/envs/evaluate.ts";
import { countUnindexed, indexSlice } from "../../src/server/dashboard/text-index.ts";
import { serveModel } from "../../src/server/serve.ts";
import { forgetUser } from "../../src/store/forget.ts";
import { deleteTrace, saveTrace } from "../../src/store/traces.ts";
import { chat, gate, user } from "../gateway/chat.ts";
import { post, scratchStore, scriptedModel } from "../support/gateway.ts";
import { tinyId } from "../support/tiny-tokenizer.ts";

async function start(script = ["ab"]) {
  const [store, model] = [scratchStore(), await scriptedModel(script)];
  const { url, close } = await serveModel(store, model, { learn: false });
  onTestFinished(close);
  const get = async (path: string) => (await fetch(`${url}/api/${path}`)).json();
  const found = async (query: Record<string, string>) =>
    (await get(`traces?${new URLSearchParams(query)}`)).rows.map(({ id }) => id);
  return { url, store, model, get, found };
}

function said(id: string, content: string, info = {}, node = {}) {
  const empty = { tokens: new Uint32Array(), logprobs: new Float32Array(), sampled: false, createdAt: 0 };
  const nodes = [{ ...empty, message: { role: "user" as const, content }, ...node }];
  return { info: { id, startedAt: 0, ...info }, nodes, calls: [] };
}

test("a search finds words, phrases, prefixes and ids, takes nothing as syntax, and combines with filters", async () => {
  const { url, store, get, found } = await start();
  await store.commit(() => {
    saveTrace(store, said("cafe", "The Café opens at nine, get_weather says.", { owner: "ann", tags: ["shop"] }));
    saveTrace(store, said("other", "Nine cats, and it opens OR not."));
    saveTrace(store, said("tokyo", "今天东京的天气很好"));
  });
  const { id } = await chat(`${url}/t/live`, [user("hello")]);
  await chat(`${url}/t/live`, [user("hello")]);
  const expected: [Record<string, string>, string[]][] = [
    [{ q: "opens nine" }, ["other", "cafe"]],
    [{ q: '"at nine"' }, ["cafe"]],
    [{ q: '"nine at"' }, []],
    [{ q: "CAFE get_wea" }, ["cafe"]],
    [{ q: "天气" }, ["tokyo"]],
    [{ q: "cats OR hello" }, []],
    [{ q: 'text: "( * -' }, []],
    [{ q: "hello" }, ["live"]],
    [{ q: id }, ["live"]],
    [{ q: "nine", user: "ann" }, ["cafe"]],
    [{ tag: "shop" }, ["cafe"]],
    [{ only: "forks" }, ["live"]],
    [{ only: "errors" }, []],
  ];
  for (const [query, ids] of expected) expect([query, await found(query)]).toEqual([query, ids]);
  const [{ match }] = (await get("traces?q=天气")).rows;
  expect(match).toEqual({ node: 0, before: "今天东京的", found: "天气", after: "很好" });
  expect((await get("traces?only=nonsense")).error.param).toBe("only");

  await store.commit(() => {
    for (let index = 0; index < 70; index++) saveTrace(store, said(`many-${index}`, "again"));
  });
  const first = await get("traces?q=again");
  await store.commit(() => saveTrace(store, said("late", "again")));
  const paged = [...first.rows.map(({ id }) => id), ...(await found({ q: "again", before: first.next }))];
  expect(paged).toEqual(Array.from({ length: 70 }, (_, index) => `many-${69 - index}`));
  expect((await found({ q: "again" }))[0]).toBe("late");
});

test("an idle server indexes messages by itself, and a call never does", async () => {
  const { url, store } = await start();
  await chat(url, [user("hello")]);
  expect(countUnindexed(store)).toBe(2);
  await vi.waitUntil(() => countUnindexed(store) === 0, { timeout: 30_000, interval: 200 });
});

test("a forgotten user's words leave the file, and later messages are still indexed", async () => {
  const store = scratchStore();
  const matches = (word: string) => store.sql("SELECT 1 FROM message_text WHERE text MATCH ?").all(word).length;
  const add = async (...traces: ReturnType<typeof said>[]) => {
    await store.commit(() => traces.map((trace) => saveTrace(store, trace)));
    while (await indexSlice(store));
  };
  await add(said("a", "zanzibar", { owner: "ann" }), said("b", "kept"), said("c", "zanzibar", { owner: "ann" }));
  const file = () => readFileSync(join(store.home, "turnloom.db"), "latin1");
  forgetUser(store, "nobody");
  expect(file()).toContain("anzibar");
  forgetUser(store, "ann");
  expect(file()).not.toContain("anzibar");
  await add(said("d", "next"));
  await store.commit(() => deleteTrace(store, "d"));
  await add(said("e", "last"));
  expect(["zanzibar", "kept", "next", "last"].map(matches)).toEqual([0, 1, 0, 1]);
});

test("a branch's tokens are those that the engine saw and sampled, spelled one by one", async () => {
  const { url, store, model, get } = await start(["é", "b"]);
  await chat(`${url}/t/one`, [user("<|im_end|>")]);
  await chat(`${url}/t/one`, [user("<|im_end|>")]);
  const { leaves } = await get("traces/one/tokens");
  for (const [index, leaf] of leaves.entries()) {
    const { segments } = await get(`traces/one/tokens?node=${leaf}`);
    const { prompt, sampled } = model.seen[index];
    expect(segments.flatMap(({ ids }) => ids)).toEqual([...prompt, ...sampled]);
    expect(segments.at(-1).logprobs).toEqual(sampled.map((_, at) => -(at + 1) / 8));
  }
  const { segments, special } = await get(`traces/one/tokens?node=${leaves[0]}`);
  expect(segments.at(-1).pieces.slice(-3)).toEqual(["", "é", "<|im_end|>"]);
  expect(special).toEqual([tinyId("<|im_start|>"), tinyId("<|im_end|>")]);

  const long = { model: "tiny", tokens: new Uint32Array(20_003).fill(97), logprobs: Float32Array.of(-1, -2, -3, -4) };
  long.tokens.set(Buffer.from("é"), 19_999);
  await store.commit(() => saveTrace(store, said("long", "", {}, long)));
  const first = await get("traces/long/tokens");
  expect([first.total, first.segments[0].ids.length, first.segments[0].logprobs]).toEqual([20_003, 20_000, [-1]]);
  expect(await get(`traces/long/tokens?offset=${first.next}`)).toMatchObject({
    next: null,
    segments: [{ pieces: ["é", "a", "a"], logprobs: [-2, -3, -4] }],
  });

  const routing = { experts: Uint16Array.of(1, 2, 3, 4, 5, 6, 7, 300), layers: 2, topK: 2 };
  const node = { model: "nobody/not-on-this-machine", tokens: Uint32Array.of(7, 8), routing };
  await store.commit(() => saveTrace(store, said("a/b c", "", {}, node)));
  expect((await get("traces/a%2Fb%20c/tokens")).segments).toMatchObject([{ ids: [7, 8], pieces: null, routed: true }]);
  expect((await get("traces/a%2Fb%20c/experts?node=0&token=1")).layers).toEqual([
    [5, 6],
    [7, 300],
  ]);
  expect((await get("traces/one/tokens?node=99")).error.message).toContain("no node 99");
});

test("runs, their grids and their comparison agree with the evals; feedback shows without an update", async () => {
  const { url, store, get } = await start();
  const runOf = (score: (id: number) => number) => {
    const tasks = [0, 1, 2].map((id) => ({ id, question: `Q${id}` }));
    const env = {
      name: "e",
      tasks,
      agent: async () => "",
      gold: () => [],
      rewards: { r: ({ task }) => score(task.id) },
    };
    return evaluate(env, { home: store, policy: "gold", rollouts: 2 });
  };
  const [before, after] = [await runOf((id) => Number(id === 0)), await runOf((id) => Number(id !== 1))];
  expect((await get("runs")).evals.map(({ id, reward }) => [id, reward])).toEqual([
    [after.run, after.reward],
    [before.run, before.reward],
  ]);
  const { rows } = await get(`runs/${after.run}/grid`);
  expect(rows.map(({ label, cells }) => [label, ...cells.map(({ reward }) => reward)])).toEqual([
    ["Q0", 1, 1],
    ["Q1", 0, 0],
    ["Q2", 1, 1],
  ]);
  expect(await get(`comparison?baseline=${before.run}&candidate=${after.run}`)).toMatchObject({
    wins: 1,
    rows: [{ label: "Q2", baseline: { value: 0 }, candidate: { value: 1 } }],
  });
  expect((await fetch(`${url}/api/runs/missing`)).status).toBe(404);

  const reply = await chat(url, [user("hi")]);
  const { id } = await (await post(`${url}/v1/feedback`, { id: reply.id, feedback: "Shorter." })).json();
  expect((await get("updates")).rows).toMatchObject([{ id, feedback: [{ status: "stored", text: "Shorter." }] }]);
  expect((await get(`updates/${id}`)).items).toMatchObject([{ prompt: { content: "hi" }, reply: { content: "ab" } }]);
  expect((await post(`${url}/api/teach`, { sentence: "Be brief." })).status).toBe(409);
});

test("one lesson runs at a time, and stopping it frees the engine and saves nothing", async () => {
  const store = scratchStore();
  const sampling = gate();
  const scripted = await scriptedModel(["ab"], {
    supports: ["versions"],
    beforeToken(_, { signal }) {
      sampling.open();
      return once(signal!, "abort");
    },
  });
  const score = async (queries) => queries.map(({ positions }) => ({ logprobs: new Float32Array(positions.length) }));
  const { url, close } = await serveModel(store, { ...scripted, learner: { score } });
  onTestFinished(close);
  const state = async () => (await fetch(`${url}/api/state`)).json();
  const teach = async () => (await post(`${url}/api/teach`, { sentence: "Your name is Ada." })).status;
  expect([await teach(), await teach()]).toEqual([202, 409]);
  await sampling.opened;
  await post(`${url}/api/teach/stop`, {});
  await expect.poll(state, { timeout: 30_000 }).toMatchObject({ lesson: { status: "stopped" }, adapters: [] });
});

test("a task's traces, of every agent, can be listed apart from the rest of their run", async () => {
  const { store, found } = await start();
  for (const [id, task] of Object.entries({ planner: "1", fixer: "1", other: "2" })) {
    await store.commit(() => saveTrace(store, said(id, "hi", { run: "r", task })));
  }
  expect(await found({ run: "r", task: "1" })).toEqual(["fixer", "planner"]);
});
