import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { Learner } from "../../../src/engines/learner.ts";
import { ADAM, allLogprobs, likelier, queryFrom, SHAPE, saved, trainFor } from "../learner-contract.ts";
import { collect, expectClose, sampleRequest } from "../sampler-contract.ts";
import { openFake, QUICK_RETRIES } from "./fake-tinker.ts";
import type { Fault, Outcome } from "./faulty-server.ts";

const adam = { ...ADAM, learningRate: 0.1 };
const queries = [queryFrom([5, 6, 7, 8], 2), queryFrom([5, 6, 9], 1), queryFrom([7, 8, 6], 1)];
/** Each pass takes two requests. */
const config = { fwdbwd_max_chunk_len: 2 };

/** Steps that each pull another way, so that a doubled or a lost gradient shows as well as a doubled step. */
async function lesson(learner: Learner) {
  const draft = await learner.open(SHAPE);
  for (const step of [0, 1, 2]) {
    await draft.accumulate(queries, (logprobs) => logprobs.map((row, at) => row.map(() => (at === step ? -3 : 1))));
    await draft.step(adam);
    if (step === 0) await saved(draft);
  }
  const version = await saved(draft);
  await draft.close();
  return allLogprobs(await learner.score(queries, { version }));
}

const refusal = (status: number): Outcome => ({ status, body: { detail: `Fault ${status}` } });

/** The nth request from now to that route has the outcome, before or after it takes effect. */
function once(route: string, nth: number, outcome: Outcome, delivered: boolean): Fault {
  let count = 0;
  return async (seen, deliver) => {
    if (seen.route !== route || ++count !== nth) return undefined;
    if (delivered) await deliver();
    return outcome;
  };
}

describe.each([false, true])("where the server applies a request each time that it arrives: %s", (old) => {
  let known: number[] | undefined;
  async function undisturbed() {
    known ??= await lesson((await openFake({ old, config })).learner);
    return known;
  }

  test.each(["drop", 408, 410, 429, 500] as const)("%s, at any point, leaves the same weights", async (fault) => {
    const expected = await undisturbed();
    const { fake, learner } = await openFake({ old, config });
    const step = old ? 4 : 8;
    const points = [
      ["forward_backward", step, fault !== 429],
      ["optim_step", 2, fault !== 429],
      ["optim_step", 3, false],
      ["retrieve_future", 12, true],
      ["save_weights", 2, fault !== 429],
    ] as const;
    for (const [route, nth, delivered] of points) {
      fake.seen.length = 0;
      fake.fault = once(route, nth, fault === "drop" ? fault : refusal(fault), delivered);
      expectClose(await lesson(learner), expected, 1e-6);
      expect(fake.seen.some(({ status }) => (status ?? "drop") === fault)).toBe(true);
    }
  });

  test("faults and restarts at random leave the same weights", async () => {
    const expected = await undisturbed();
    const kinds = fc.constantFrom("drop", "restart", 410, 502, "failed");
    const faults = fc.array(fc.tuple(fc.integer({ min: 0, max: 60 }), kinds, fc.boolean()), { maxLength: 3 });
    const property = fc.asyncProperty(faults, async (planned) => {
      const { fake, learner } = await openFake({ old, config });
      let count = 0;
      fake.fault = async ({ route }, deliver) => {
        const index = count++;
        const [, kind, delivered] = planned.find(([at]) => at === index) ?? [];
        if (!kind || route.endsWith("heartbeat") || (kind === "failed" && route !== "retrieve_future"))
          return undefined;
        if (delivered) await deliver();
        if (kind === "restart") fake.restart();
        if (kind === "failed") return { body: { error: "A worker died.", category: "server" } };
        return typeof kind === "number" ? refusal(kind) : "drop";
      };
      expectClose(await lesson(learner), expected, 1e-6);
    });
    await fc.assert(property, { seed: 1, numRuns: 8 });
  });
});

test("a request is sent again unchanged, under the same key", async () => {
  const { fake, learner } = await openFake();
  fake.fault = once("optim_step", 1, "drop", true);
  await trainFor(1, await learner.open(SHAPE), queries);
  const [first, second] = fake.seen.filter(({ route }) => route === "optim_step");
  expect(second!.body).toEqual(first!.body);
  expect(second!.headers["x-idempotency-key"]).toBe(first!.headers["x-idempotency-key"]);
  expect([...fake.models.values()].map(({ table }) => table.steps)).toEqual([1]);
});

test("a restart is reported, and a sample that was waiting never gets the result of one that took its id", async () => {
  const { fake, sampler, learner } = await openFake();
  const draft = await learner.open(SHAPE);
  const draw = async (token: number) => (await collect(sampler, sampleRequest([token]))).tokens;
  const expected = await draw(5);
  fake.fault = async ({ route }) => {
    if (route !== "retrieve_future") return undefined;
    fake.fault = undefined;
    fake.restart();
    for (let others = 0; others < 12; others++) await draw(6);
    return "drop";
  };
  expect(await draw(5)).toEqual(expected);
  await trainFor(1, draft, queries);
  expect(fake.notices).toEqual([expect.stringContaining("Rebuilding the weights")]);
});

test("a result that is pending for longer than our patience is still awaited", async () => {
  const { fake, sampler } = await openFake({}, { timing: { ...QUICK_RETRIES, patience: 0 } });
  const pending = [refusal(408), { body: { type: "try_again" } }, { status: 303 }].flatMap((one) => [
    one,
    one,
    one,
    one,
  ]);
  fake.fault = ({ route }) => (route === "retrieve_future" ? pending.pop() : undefined);
  expect((await collect(sampler, sampleRequest([5]))).tokens).toHaveLength(6);
  expect(pending).toEqual([]);
});

test("a fault that never passes ends in an error that names it, and the step counts as not taken", async () => {
  const { fake, learner } = await openFake({}, { timing: { ...QUICK_RETRIES, patience: 20 } });
  const draft = await learner.open(SHAPE);
  await draft.accumulate(queries, likelier);
  fake.fault = async ({ route }, deliver) => (route === "optim_step" ? deliver().then(() => refusal(503)) : undefined);
  await expect(draft.step(adam)).rejects.toThrow(/optim_step at http:.* still fails: Fault 503/);
  fake.fault = undefined;
  expectClose(allLogprobs(await draft.score!(queries)), allLogprobs(await learner.score(queries)), 1e-6);
});

test("a gradient that overflows on the server leaves the weights as they were", async () => {
  const { fake, learner } = await openFake();
  const draft = await learner.open(SHAPE);
  await trainFor(1, draft, queries, adam);
  const before = allLogprobs(await draft.score!(queries));
  fake.fault = async (_, deliver) => {
    const answer = await deliver();
    return JSON.stringify(answer.body).includes("grad_norm") ? { body: { metrics: { grad_norm: null } } } : answer;
  };
  await expect(trainFor(1, draft, queries, adam)).rejects.toThrow("not finite");
  fake.fault = undefined;
  expectClose(allLogprobs(await draft.score!(queries)), before, 1e-6);
});

test("a request that the server blames on us fails at once, with its words", async () => {
  const { fake, sampler } = await openFake();
  const body = { error: "Prompt length exceeds the model's context window", category: "user" };
  fake.fault = once("retrieve_future", 1, { body }, true);
  await expect(collect(sampler, sampleRequest([5]))).rejects.toMatchObject({ kind: "context_length" });
});

test.each([1, 2])("a save whose result %i is lost leaves only the version's own checkpoints", async (nth) => {
  const { fake, learner } = await openFake();
  const draft = await learner.open(SHAPE);
  fake.fault = once("retrieve_future", nth, refusal(410), true);
  const version = await saved(draft);
  expect(fake.checkpoints.size).toBe(2);
  await learner.discard!(version);
  expect(fake.checkpoints.size).toBe(0);
});

test("discarding a version on a server that never had it says where its checkpoints are left", async () => {
  const [home, other] = [await openFake(), await openFake()];
  await other.learner.discard!(await saved(await home.learner.open(SHAPE)));
  const left = [...home.fake.checkpoints.keys()].map((path) => `${path} is left on ${home.fake.url}`);
  expect(left).toHaveLength(2);
  for (const words of left) expect(other.fake.notices.join()).toContain(words);
});

test("a version whose checkpoints are gone is an error that names them", async () => {
  const { fake, learner } = await openFake();
  const version = await saved(await learner.open(SHAPE));
  fake.checkpoints.clear();
  await expect(learner.open(version)).rejects.toThrow(/There is no tinker:\/\/.*weights\/turnloom-/);
});

test("prompt logprobs that a server leaves out are an error, never zeros", async () => {
  const { learner } = await openFake({ firstRow: "none" });
  await expect(learner.score(queries)).rejects.toThrow("lacks prompt logprobs");
});
