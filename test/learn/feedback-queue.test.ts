import { expect, test, vi } from "vitest";
import type { Learner } from "../../src/engines/learner.ts";
import { defineEnv } from "../../src/envs/env.ts";
import { chooseTeacher, scoreAsTeacher } from "../../src/learn/feedback/teacher.ts";
import { checksOf } from "../../src/learn/gate.ts";
import { queryOf, renderPrompt, type TrainableModel } from "../../src/learn/sequences.ts";
import { exchangeOf } from "../../src/learn/teacher-prompt.ts";
import { feedbackClient } from "../../src/server/client/feedback-client.ts";
import { findVersion, listAdapters } from "../../src/store/adapters.ts";
import { listFeedback, type UpdateRecord } from "../../src/store/feedback.ts";
import { forgetUser } from "../../src/store/forget.ts";
import { listVersions, pinVersion, unpinVersion } from "../../src/store/history.ts";
import { deleteAdapter } from "../../src/store/pruning.ts";
import type { Store } from "../../src/store/store.ts";
import { findCall } from "../../src/store/traces.ts";
import { sum } from "../../src/trace/arithmetic.ts";
import { CallError } from "../../src/trace/errors.ts";
import { post } from "../support/gateway.ts";
import { learningServer, QUICK } from "../support/learning-server.ts";
import { tinyTrainableModel } from "../support/trainable-model.ts";

const model = await tinyTrainableModel();
const quick = { training: QUICK };
const withLearner = (changes: Partial<Learner>): TrainableModel => ({
  ...model,
  learner: { ...model.learner, ...changes },
});
const asking = (content: string) => ({ messages: [{ role: "user", content }] });
const updatesIn = (store: Store): UpdateRecord[] =>
  store
    .sql("SELECT data FROM updates ORDER BY seq")
    .all()
    .map(({ data }) => JSON.parse(data));

/** A model whose updates do not begin until they are released. */
function held() {
  let release!: () => void;
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  return { release, model: withLearner({ open: (from) => released.then(() => model.learner.open(from)) }) };
}

/** How much likelier than at its sampling the serving version finds a reply. */
async function gainOn(store: Store, id: string) {
  const { trace, call } = findCall(store, id);
  const { student, completion } = exchangeOf(model.renderer, trace, call);
  const version = findVersion(store, "default", "tiny");
  const [scores] = await model.learner.score([queryOf(student, completion)], { version });
  return sum(scores!.logprobs) - sum(trace.nodes[call.node]!.logprobs);
}

test("a repeat is a retry while its twin is pending or under the same key, and otherwise another step", async () => {
  const { release, model } = held();
  const { chat, send, store } = await learningServer(model, quick);
  const body = { id: await chat(), feedback: "Shorter." };
  const accepted = await send({ ...body, wait: false }, { "Idempotency-Key": "one" });
  const { id, status } = await accepted.json();
  expect([accepted.status, status]).toEqual([202, "pending"]);
  expect(await (await send({ ...body, wait: false })).json()).toMatchObject({ id });
  await chat();
  release();

  expect(await (await send(body, { "Idempotency-Key": "one" })).json()).toMatchObject({ id, version: 1 });
  expect(await (await send(body, { "Idempotency-Key": "one" })).json()).toMatchObject({ id, version: 1 });
  expect((await send({ ...body, feedback: "Longer." }, { "Idempotency-Key": "one" })).status).toBe(422);
  expect(await (await send(body)).json()).toMatchObject({ version: 2 });
  expect(listFeedback(store, { limit: 9 }).total).toBe(2);
});

test("a caller that gives up waiting for its feedback leaves room for other requests", async () => {
  const { release, model } = held();
  const { url, chat, store } = await learningServer(model, { ...quick, maxRequests: 1 });
  const body = { id: await chat(), feedback: "Shorter." };
  const leaving = new AbortController();
  const waiting = post(`${url}/v1/feedback`, body, { signal: leaving.signal }).catch(() => {});
  try {
    await vi.waitFor(() => expect(listFeedback(store, { limit: 1 }).total).toBe(1), 5000);
    leaving.abort();
    await waiting;
    await vi.waitFor(async () => expect(await chat()).toBeDefined(), 3000);
  } finally {
    release();
  }
  await vi.waitFor(() => expect(listFeedback(store, { limit: 1 }).rows[0]!.status).toBe("trained"), 20_000);
});

test("feedback that waits together shares an update, but not one that is deleted meanwhile or too long", async () => {
  const { release, model: slow } = held();
  const short = { ...slow, sampler: { ...slow.sampler, contextLength: 250 } };
  const { chat, send, store } = await learningServer(short, quick);
  const said = [
    ["ann", "A"],
    ["bo", "B"],
    ["bo", "C".repeat(300)],
    ["cy", "D"],
  ];
  for (const [user, feedback] of said) await send({ id: await chat({ user }), feedback, wait: false });
  forgetUser(store, "ann");
  release();
  const statuses = () => listFeedback(store, { limit: 9 }).rows.map(({ status }) => status);
  await vi.waitUntil(() => !statuses().includes("pending"), { timeout: 30_000 });
  expect(statuses()).toEqual(["trained", "failed", "trained"]);
  expect(updatesIn(store).map(({ version, feedback }) => [version, feedback.length])).toEqual([[1, 2]]);
});

test("where training on a batch throws, its items are tried apart", async () => {
  const poison = await model.renderer.encodeText("§");
  const fussy = withLearner({
    score: (queries, options) =>
      queries.some(({ tokens }) => tokens.join().includes(poison.join()))
        ? Promise.reject(new Error("Indigestible."))
        : model.learner.score(queries, options),
  });
  const { chat, url } = await learningServer(fussy, quick);
  const id = await chat({ logit_bias: Object.fromEntries([...poison].map((token) => [token, -100])) });
  const { status, results } = await feedbackClient(url).giveBatch("default", [
    { id, feedback: "§" },
    { id, feedback: "B" },
  ]);
  expect(status).toBe("ok");
  expect(results).toMatchObject([
    { status: "failed", reason: "Indigestible." },
    { status: "trained", version: 1 },
  ]);
});

test.each([
  ["the engine is out of reach", new CallError("provider", "No answer.")],
  ["the disk is full", new Error("Cannot save the adapter as x: ENOSPC: no space left on device, write")],
])("while %s feedback stays pending and health is degraded, and then it is applied", async (_, error) => {
  let down = true;
  const open: Learner["open"] = (from) => (down ? Promise.reject(error) : model.learner.open(from));
  const { chat, send, url } = await learningServer(withLearner({ open }), quick);
  const health = async () => (await fetch(`${url}/v1/health`)).json();
  const item = { id: await chat(), feedback: "Shorter." };
  expect((await send(item)).status).toBe(202);
  expect(await health()).toMatchObject({ status: "degraded", worker: { error: error.message }, pending: 1 });
  down = false;
  expect(await feedbackClient(`${url}/v1`).give(item)).toMatchObject({ status: "trained", version: 1 });
  await vi.waitUntil(async () => (await health()).status === "healthy");
});

test("thumbs, rewards and next messages change no weights unless they are switched on", async () => {
  const { reply, send, url, store } = await learningServer(model);
  const { id, choices } = await reply();
  expect(await (await send({ id, thumb: "up" })).json()).toMatchObject({ status: "stored", kind: "thumb" });
  await feedbackClient(url).reward(id, 1);
  await reply({ messages: [...asking("Hi").messages, choices[0].message, ...asking("No!").messages] });
  expect(listFeedback(store, { limit: 9 }).total).toBe(1);
  expect(updatesIn(store)).toEqual([]);
});

test.each([
  ["up", 1],
  ["down", -1],
])("a thumb %s moves its reply's logprob that way", async (thumb, sign) => {
  const { chat, send, store } = await learningServer(model, { ...quick, learnFrom: ["thumb"] });
  const id = await chat();
  await send({ id, thumb });
  expect(sign * (await gainOn(store, id))).toBeGreaterThan(0.01);
});

test("a reward counts once, and against the earlier ones", async () => {
  const { chat, read, url, store } = await learningServer(model, { ...quick, learnFrom: ["reward"] });
  const [good, worse] = [await chat(), await chat({ seed: 2 })];
  for (const [id, reward] of [
    [good, 9],
    [good, 9],
    [worse, 4],
  ] as const)
    await post(`${url}/v1/rewards`, { id, reward });
  const given = () => listFeedback(store, { limit: 9 }).rows.toReversed();
  await vi.waitUntil(() => given().every(({ status }) => status === "trained"), { timeout: 30_000 });
  const records = await Promise.all(given().map(({ id }) => read(id)));
  expect(records.map(({ sample }) => sample.advantages[0])).toEqual([1, -1]);
});

test("the user's next message is hindsight for the reply before it, once however often it is answered", async () => {
  const { reply, read, store } = await learningServer(model, {
    training: { anchor_weight: 0 },
    learnFrom: ["next_message"],
  });
  const { id, choices } = await reply();
  const messages = [...asking("Hi").messages, choices[0].message, ...asking("Not like that.").messages];
  await reply({ messages });
  await reply({ messages, seed: 2 });
  await vi.waitUntil(() => updatesIn(store).length > 0, { timeout: 30_000 });
  const { total, rows } = listFeedback(store, { limit: 9 });
  const record = await read(rows[0]!.id);
  expect([total, record.reply, record.kind, record.sample.teacher_reply]).toEqual([1, id, "next_message", undefined]);
  expect(record.sample.teacher_text).toContain("Not like that.");
});

test("a corrected reply becomes likelier, stop token and all", async () => {
  const { chat, url, store } = await learningServer(model, quick);
  const scored = async () =>
    (await post(`${url}/v1/score`, { model: "default", ...asking("Hi"), completion: "Yo" })).json();
  const before = await scored();
  await feedbackClient(url).give({ id: await chat(), correction: "Yo" });
  const { logprobs, tokens } = await scored();
  expect(tokens.join("")).toBe("Yo<|im_end|>");
  for (const [at, logprob] of logprobs.entries()) expect(logprob).toBeGreaterThan(before.logprobs[at]);
  expect(updatesIn(store)[0]!.steps).toHaveLength(5);
});

test("a moving average mixes the probabilities of recent versions, and the base teacher has no adapter", async () => {
  const { chat, give, store } = await learningServer(model, quick);
  for (const teacher of ["base", "moving_average"]) await give(await chat(), { teacher, learning_rate: 1e-3 });
  const [first, head] = ["default@1", "default@2"].map((name) => findVersion(store, name, "tiny"));
  expect(chooseTeacher(store, head, { teacher: "base", ema_rate: 0.5 })).toEqual([{ version: undefined, share: 1 }]);
  const teacher = chooseTeacher(store, head, { teacher: "moving_average", ema_rate: 0.5 });
  const parts = [
    { version: head, share: 0.5 },
    { version: first, share: 0.375 },
    { version: undefined, share: 0.125 },
  ];
  expect(teacher).toEqual(parts);

  const query = queryOf(await renderPrompt(model, "Hi"), Uint32Array.of(70));
  const { logprobs, top } = (await scoreAsTeacher(model, teacher, [query], 2))[0]!;
  const asked = { ...query, targets: Uint32Array.of(70, ...top!.ids) };
  const each = await Promise.all(parts.map(({ version }) => model.learner.score([asked], { version })));
  const mixed = [0, 1, 2].map((at) =>
    sum(parts.map(({ share }, part) => share * Math.exp(each[part]![0]!.logprobs[at]!))),
  );
  expect([...logprobs, ...top!.logprobs]).toEqual(mixed.map((share) => expect.closeTo(Math.log(share), 4)));
});

test("replay holds an earlier lesson's reply in place while another is learnt", async () => {
  async function disturbance(replay_weight: number) {
    const { chat, send, store } = await learningServer(model, quick);
    await send({ id: await chat(asking("One")), feedback: "First." });
    const earlier = await chat({ ...asking("One"), temperature: 0, max_tokens: 12 });
    await send({ id: await chat(asking("Two")), correction: "Second.", training: { replay_weight, steps: 8 } });
    return Math.abs(await gainOn(store, earlier));
  }
  expect(await disturbance(100)).toBeLessThan((await disturbance(0)) / 2);
});

test("a repeated remark is held to the weights from before its first time, on new everyday prompts at each step", async () => {
  const anchored: { version: number | undefined; prompts: number }[] = [];
  const score: Learner["score"] = (queries, options) => {
    if (options?.topK === 16) {
      const prompts = new Set(queries.map(({ tokens }) => tokens.join())).size;
      anchored.push({ version: options.version?.number, prompts });
    }
    return model.learner.score(queries, options);
  };
  const training = { teacher_reply_weight: 0, replay_weight: 0, steps: 2, learning_rate: 1e-5 };
  const { chat, send } = await learningServer(withLearner({ score }), { training });
  for (const feedback of ["One.", "One.", "Two.", "Two."]) await send({ id: await chat(), feedback });
  expect(anchored).toEqual([undefined, undefined, 2, 2].map((version) => ({ version, prompts: 12 })));
});

test("a learner with no top-k, one temperature and no draft scores is enough, and hears of what is pruned", async () => {
  const discarded: string[] = [];
  const plainOnly: Learner["score"] = (queries, options) => {
    expect([options?.topK, ...queries.map(({ targets }) => targets)].filter(Boolean)).toEqual([]);
    return model.learner.score(queries, options);
  };
  const remote = withLearner({
    maxTopK: 0,
    fixedTemperature: true,
    score: plainOnly,
    discard: async ({ folder }) => void discarded.push(folder),
    async open(from) {
      const draft = await model.learner.open(from);
      const accumulate: typeof draft.accumulate = (queries, loss) => {
        expect(queries.filter(({ targets, temperature = 1 }) => targets || temperature !== 1)).toEqual([]);
        return draft.accumulate(queries, loss);
      };
      return { ...draft, score: undefined, accumulate };
    },
  });
  const { chat, give, store } = await learningServer(remote, {
    keepVersions: 1,
    training: { teacher_reply_weight: 0 },
  });
  const note = expect.stringContaining("no top-k");
  expect(await give(await chat({ temperature: 0.5 }))).toMatchObject({ status: "trained", note });
  const { folder } = findVersion(store, "default", "tiny")!;
  expect(await give(await chat(), { teacher: "moving_average" })).toMatchObject({ status: "trained" });
  expect(discarded).toEqual([folder]);
});

test("the user's own eval refuses a version that scores worse, and passes one that does not", async () => {
  let reward = 1;
  const env = defineEnv({
    name: "mine",
    tasks: ["Hi"],
    prompt: (task) => task,
    settings: { maxTokens: 2 },
    rewards: { ok: () => reward },
  });
  const { chat, give } = await learningServer(model, { ...quick, gate: { env } });
  expect((await give(await chat())).verdict.checks.at(-1)).toMatchObject({ name: "eval", passed: true, value: 1 });
  await give(await chat());
  reward = 0.9;
  expect(await give(await chat())).toMatchObject({
    status: "refused",
    reason: expect.stringContaining("on mine is 0.900"),
  });
});

test.each([
  [{ logprob: Number.NaN }, "finite"],
  [{ logprob: -5 }, "drift"],
  [{ entropy: 0.2 }, "entropy"],
  [{ repetition: 0.75 }, "repetition"],
  [{ facts: 1 }, "facts"],
])("the gate fails %j on %s alone", (change, name) => {
  const base = { logprob: -1.5, entropy: 1.5, repetition: 0.05, facts: 4 };
  expect(checksOf({ ...base, ...change }, base).filter(({ passed }) => !passed)).toMatchObject([{ name }]);
});

test("a pinned version goes on serving while updates build on each other behind it", async () => {
  const { chat, give, store } = await learningServer(model, quick);
  await give(await chat());
  pinVersion(store, "default");
  await give(await chat());
  expect(await give(await chat())).toMatchObject({ status: "trained", version: 3, serving: 1 });
  expect(listVersions(store, "default").map(({ parent }) => parent)).toEqual([2, 1, 0]);
  unpinVersion(store, "default");
  expect(findCall(store, await chat()).call.version?.number).toBe(3);
});

test("eight clients chatting and giving feedback on three adapters each get one version of their own adapter", async () => {
  const { chat, url, store } = await learningServer(model, { training: { ...QUICK, learning_rate: 1e-3 } });
  const client = feedbackClient(url);
  const names = await Promise.all(["a", "b", "c"].map((name) => client.initAdapter(`team/${name}`)));
  const talks = Array.from({ length: 8 }, async (_, user) => {
    const replies = [];
    for (let turn = 0; turn < 3; turn++) {
      const id = await chat({ model: names[user % 3], seed: 10 * user + turn, max_tokens: 12 });
      replies.push({ id, adapter: `team-${"abc"[user % 3]}` });
      if (turn < 2) expect(await client.give({ id, feedback: `Be ${user}.` })).toMatchObject({ trained: true });
    }
    return replies;
  });

  for (const { id, adapter } of (await Promise.all(talks)).flat()) {
    const { trace, call } = findCall(store, id);
    const { student, completion } = exchangeOf(model.renderer, trace, call);
    const errorUnder = async (name: string) => {
      const version = findVersion(store, `${name}@${call.version?.number ?? 0}`, "tiny");
      const [scores] = await model.learner.score([queryOf(student, completion)], { version });
      return Math.max(
        ...scores!.logprobs.map((logprob, at) => Math.abs(logprob - trace.nodes[call.node]!.logprobs[at]!)),
      );
    };
    expect(await errorUnder(adapter)).toBeLessThan(1e-3);
    if (call.version) expect(await errorUnder(adapter === "team-a" ? "team-b" : "team-a")).toBeGreaterThan(1e-2);
  }
  const trained = listFeedback(store, { limit: 99 }).rows;
  expect(trained.map(({ adapter }) => adapter)).toEqual(trained.map(({ call }) => findCall(store, call).call.adapter));
  expect(
    updatesIn(store)
      .flatMap(({ feedback }) => feedback)
      .sort(),
  ).toEqual(trained.map(({ id }) => id).sort());
});

test("feedback on an old reply does not bring a deleted adapter back, unless it is the one being served", async () => {
  const { chat, give, init, store } = await learningServer(model, { ...quick, adapter: "main" });
  await Promise.all([init("main"), init("bot")]);
  const [served, other] = [await chat(), await chat({ model: "bot" })];
  for (const name of ["main", "bot"]) await deleteAdapter(store, name);
  expect(await give(other)).toMatchObject({ status: "stored", reason: expect.stringContaining("deleted") });
  expect(await give(served)).toMatchObject({ status: "trained", adapter: "main" });
  expect(listAdapters(store).map(({ name }) => name)).toEqual(["main"]);
});

test.each([
  ["an outage keeps feedback in its order", true, ["One", "Two"]],
  ["feedback that a working engine keeps failing on is passed over", false, ["Two"]],
])("however often it is tried, %s", async (_, isOutage, trained) => {
  let failures = 7;
  const poison = await model.renderer.encodeText("One");
  const score: Learner["score"] = (queries, options) => {
    const isPoisoned = queries.some(({ tokens }) => tokens.join().includes(poison.join()));
    const fails = isOutage ? failures > 0 : isPoisoned;
    return fails ? Promise.reject(new CallError("provider", "No answer.")) : model.learner.score(queries, options);
  };
  const { chat, send, store } = await learningServer(withLearner({ score }), quick);
  const id = await chat();
  // Each post has the queue try again at once, so the pauses reach their longest without being waited for.
  for (; failures > 0; failures--) await send({ id, feedback: failures === 7 ? "One" : "Two" });
  await send({ id, feedback: "Two" });
  const done = listFeedback(store, { limit: 9 }).rows.filter((feedback) => feedback.status === "trained");
  expect(done.sort((a, b) => a.version - b.version)).toMatchObject(trained.map((text) => ({ text })));
});

test.each(["id", "user", "adapter"])("a very long %s is refused by name", async (field) => {
  const { chat, send } = await learningServer(model, { learn: false });
  const refusal = await send({ id: await chat(), feedback: "Hi", [field]: "x".repeat(1001) });
  expect([refusal.status, (await refusal.json()).error.param]).toEqual([400, field]);
});
