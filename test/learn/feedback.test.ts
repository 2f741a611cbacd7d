import { expect, test, vi } from "vitest";
import type { Model } from "../../src/gateway/model.ts";
import { queryOf, type TrainableModel } from "../../src/learn/sequences.ts";
import { promptsFor } from "../../src/learn/teacher-prompt.ts";
import { type ServeOptions, serveModel } from "../../src/server/serve.ts";
import { findVersion } from "../../src/store/adapters.ts";
import { findFeedback, pendingFeedback } from "../../src/store/feedback.ts";
import { findVersionRecord } from "../../src/store/history.ts";
import { findCall } from "../../src/store/traces.ts";
import { sum } from "../../src/trace/arithmetic.ts";
import { scriptedModel } from "../support/gateway.ts";
import { QUICK, learningServer as start } from "../support/learning-server.ts";
import { tinyTrainableModel } from "../support/trainable-model.ts";

const model = await tinyTrainableModel();

test("the request after a feedback gets the new version, and feedback on a trace means its last reply", async () => {
  const { chat, give, store } = await start(model);
  expect(await give(await chat())).toMatchObject({ status: "trained", trained: true, adapter: "default", version: 1 });
  const next = findCall(store, await chat());
  expect(next.call.version).toEqual({ adapter: "default", number: 1 });
  expect(await give(next.trace.info.id)).toMatchObject({ reply: next.call.id, version: 2 });
});

test("the record has the teacher's text, and advantages that are the teacher's logprobs less the student's", async () => {
  const { chat, give, read, store } = await start(model);
  const id = await chat();
  const { sample } = await read((await give(id)).id);
  const { trace, call } = findCall(store, id);
  const { teacher, completion } = await promptsFor(model.renderer, trace, call, "Say hello.");
  const [scores] = await model.learner.score([queryOf(teacher, completion)]);
  const expected = scores!.logprobs.map((logprob, at) => logprob - trace.nodes[call.node]!.logprobs[at]!);
  expect(sample.teacher_text).toContain("Say hello.<|im_end|>\n<|im_start|>assistant\n");
  const block = sample.teacher_text.slice(sample.hindsight.start, sample.hindsight.end);
  expect(block).toMatch(/^=== HINDSIGHT.*Say hello\.$/s);
  expect(sample.token_ids).toEqual([...completion]);
  expect(sample.advantages).toEqual([...expected].map((advantage) => expect.closeTo(advantage, 3)));
});

test.each([{ loss: "reverse_kl" }, { loss: "jsd", alpha: 0 }, { loss: "jsd", alpha: 0.5 }, { loss: "jsd", alpha: 1 }])(
  "%j moves the student towards the teacher",
  async (loss) => {
    const { chat, give, read, store } = await start(model);
    const id = await chat();
    const training = { ...loss, steps: 4, learning_rate: 1e-3, teacher_top_k: 100, teacher_reply_weight: 0 };
    const { sample } = await read((await give(id, training)).id);
    const { trace, call } = findCall(store, id);
    const { student, completion } = await promptsFor(model.renderer, trace, call, "");
    const [after] = await model.learner.score([queryOf(student, completion)], {
      version: findVersion(store, "default", "tiny"),
    });
    const moved = after!.logprobs.map((logprob, at) => logprob - trace.nodes[call.node]!.logprobs[at]!);
    expect(sum(moved.map((move, at) => move * sample.advantages[at]))).toBeGreaterThan(0.1);
  },
);

test.each([
  ["a temperature", { temperature: 0.5 }, "tempered"],
  ["greedy decoding", { temperature: 0 }, "tempered"],
  ["a logit bias", { logit_bias: { 104: 5 } }, "tempered"],
  ["logprobs taken after top-k", { temperature: 0.5, top_k: 2 }, "truncated"],
] as const)("importance ratios are 1 for the weights that sampled, with %s", async (_, request, logprobKind) => {
  const { chat, give, read } = await start(
    { ...model, sampler: { ...model.sampler, logprobKind } },
    { training: QUICK },
  );
  await give(await chat(), { learning_rate: 0.01 });
  const { steps } = await read((await give(await chat(request), { steps: 2 })).id);
  expect(steps[0].mean_is_ratio).toBeCloseTo(1, 3);
  expect(steps[1].mean_is_ratio).not.toBeCloseTo(1, 3);
});

test("the ratios of a reply from older weights are clipped, and the KL to the base adds to the loss", async () => {
  async function secondUpdate(training: object) {
    const { chat, give, read } = await start(model, { training: QUICK });
    const id = await chat({ max_tokens: 24, logit_bias: { [model.renderer.stopTokens[0]!]: -100 } });
    await give(id, { learning_rate: 1e-4 });
    return (await read((await give(id, training)).id)).steps[0];
  }
  const clipped = await secondUpdate({ is_clip: 1 });
  expect(clipped.clip_fraction).toBeGreaterThan(0);
  expect(clipped.mean_is_ratio).toBeLessThan(1);
  expect((await secondUpdate({ is_clip: 1, kl_reg_weight: 1 })).loss).toBeGreaterThan(clipped.loss);
});

test("feedback trains the adapter that served the reply, and updates given at once build on each other", async () => {
  const { chat, give, store } = await start(model, { adapter: "mine", training: QUICK });
  const ids = [await chat(), await chat(), await chat()];
  const answers = await Promise.all(ids.map((id, index) => give(id, { alpha: index / 4 })));
  expect(answers.map(({ adapter, version }) => `${adapter}@${version}`).sort()).toEqual(["mine@1", "mine@2", "mine@3"]);
  expect(findVersion(store, "default", "tiny")).toBeUndefined();
});

test("by default a ruinous update is kept out of service, with its reason on record", async () => {
  const { chat, give, read, store } = await start(model, { training: QUICK });
  await give(await chat());
  for (const learning_rate of [1, 1e30]) {
    const refused = await give(await chat(), { learning_rate });
    expect(refused).toMatchObject({ status: "refused", trained: false, serving: 1, verdict: { passed: false } });
    expect((await read(refused.id)).reason).toBe(refused.verdict.reason);
    expect(findVersion(store, `default@${refused.version}`, "tiny")).toBeDefined();
  }
  expect(findCall(store, await chat()).call.version?.number).toBe(1);
  expect(await give(await chat())).toMatchObject({ status: "trained", version: 4 });
  expect(findVersionRecord(store, "default", 4)?.parent).toBe(1);
});

test("feedback that a crash left pending is applied once at the next start, even by two servers", async () => {
  let fail!: (error: Error) => void;
  const stuck = new Promise<never>((_, reject) => {
    fail = reject;
  });
  const frozen: TrainableModel = { ...model, learner: { ...model.learner, open: () => stuck } };
  const { chat, give, store } = await start(frozen);
  const answer = give(await chat());
  await vi.waitUntil(() => pendingFeedback(store).length === 1);
  const { id } = pendingFeedback(store)[0]!;

  const servers = await Promise.all([serveModel(store, model), serveModel(store, model)]);
  await vi.waitUntil(() => findFeedback(store, id)?.status === "trained", { timeout: 30_000 });
  await Promise.all(servers.map((server) => server.close()));
  fail(new Error("woke up"));
  expect(await answer).toMatchObject({ status: "trained", version: 1 });
  expect(findVersion(store, "default", "tiny")?.number).toBe(1);
});

test("where nothing can be trained, feedback is stored and the answer says why", async () => {
  const { chat, store } = await start(model);
  const id = await chat();
  const cases: [Model, ServeOptions, RegExp][] = [
    [model, { learn: false }, /--no-learn/],
    [await scriptedModel([]), {}, /cannot train/],
    [{ ...model, name: "other" }, {}, /came from tiny/],
    [{ ...model, sampler: { ...model.sampler, contextLength: 20 } }, {}, /context holds 20/],
  ];
  for (const [other, options, reason] of cases) {
    const { give, read } = await start(other, options, store);
    const record = await read((await give(id)).id);
    expect(record).toMatchObject({ trained: false, feedback: "Say hello.", reason: expect.stringMatching(reason) });
  }
  expect(findVersion(store, "default", "tiny")).toBeUndefined();
});

test.each([
  [{ id: "nope", feedback: "Hi" }, 404, /nope/],
  [{ id: "nope", feedback: " " }, 400, /feedback/],
  [{ id: "nope", feedback: "Hi", training: { alpha: 2 } }, 400, /training\.alpha/],
  [{ id: "nope", feedback: "Hi", training: { lr: 1 } }, 400, /lr/],
])("%j is refused with %i", async (body, status, message) => {
  const response = await (await start(await scriptedModel([]))).send(body);
  expect(response.status).toBe(status);
  expect((await response.json()).error.message).toMatch(message);
});
