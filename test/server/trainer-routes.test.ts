import { expect, onTestFinished, test } from "vitest";
import { serveModel } from "../../src/server/serve.ts";
import type { Trace } from "../../src/trace/trace.ts";
import { chat, send, user } from "../gateway/chat.ts";
import { post, scratchStore, scriptedModel } from "../support/gateway.ts";

async function start(store = scratchStore()) {
  const model = await scriptedModel(["ab"]);
  const { url, close } = await serveModel(store, model, { learn: false });
  onTestFinished(close);
  return { url, model, store };
}

test("closing a trace with a reward returns its samples, and refuses further calls", async () => {
  const { url, model } = await start();
  await chat(`${url}/t/try-1`, [user("hi")], { temperature: 0.7 });
  const closed = await (await post(`${url}/v1/traces/try-1/close`, { reward: 0.5, group: "g" })).json();
  const [{ prompt, sampled }] = model.seen;
  expect(closed.samples).toMatchObject([
    {
      trace: "try-1",
      group: "g",
      reward: 0.5,
      token_ids: [...prompt, ...sampled],
      mask: [...prompt.map(() => false), ...sampled.map(() => true)],
      logprobs: [...prompt.map(() => 0), -0.125, -0.25, -0.375],
      calls: [{ version: null, temperature: 0.7, finish_reason: "stop" }],
    },
  ]);
  expect(await (await fetch(`${url}/v1/traces/try-1/samples`)).json()).toEqual(closed);
  expect((await send(`${url}/t/try-1`, { messages: [user("hi")] })).status).toBe(409);
});

test("a call that is still running when its trace is closed gets 409, and adds nothing", async () => {
  const model = await scriptedModel(() => "ab");
  let closed: unknown;
  const hooks = {
    async reply(_: unknown, { calls }: Trace) {
      if (calls.length > 0) closed = await (await post(`${url}/v1/traces/one/close`, { reward: 1 })).json();
    },
  };
  const { url, close } = await serveModel(scratchStore(), model, { learn: false, hooks });
  onTestFinished(close);
  await chat(`${url}/t/one`, [user("a")]);
  expect((await send(`${url}/t/one`, { messages: [user("b")] })).status).toBe(409);
  expect(await (await fetch(`${url}/v1/traces/one/samples`)).json()).toEqual(closed);
});

test("each reply has one reward, and a trace's id means its last reply", async () => {
  const { url } = await start();
  const first = await chat(`${url}/t/one`, [user("a")]);
  const reward = async (id: string, reward: unknown) => (await post(`${url}/v1/rewards`, { id, reward })).json();
  await reward(first.id, 5);
  const second = await chat(`${url}/t/one`, [user("a"), first.message, user("b")]);
  await reward(first.id, 1);
  expect(await reward("one", 2)).toEqual({ id: second.id, trace: "one", reward: 2, trace_reward: 3 });
  expect((await reward("nobody", 1)).error.message).toContain('"nobody"');
  expect((await reward("one", "good")).error.param).toBe("reward");
});

test("an announced policy version is recorded, salts the cache, and outlives a restart", async () => {
  const first = await start();
  await chat(first.url, [user("a")]);
  await post(`${first.url}/v1/policy`, { version: 12 });
  const { url, model } = await start(first.store);
  const { id } = await chat(url, [user("a")]);
  expect([first.model.seen[0].request.cacheSalt, model.seen[0].request.cacheSalt]).toEqual([undefined, "12"]);
  expect((await (await fetch(`${url}/v1/traces/${id}/samples`)).json()).samples[0].calls[0].version).toBe("12");
});
