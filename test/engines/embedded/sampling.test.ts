import { rmSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Guesses } from "../../../src/engines/embedded/sampling/guesses.ts";
import type { SampleRequest } from "../../../src/engines/sampler.ts";
import { ADAM, allLogprobs, likelier, queryFrom, SHAPE, saved, trainFor } from "../learner-contract.ts";
import { collect, expectClose, sampleRequest } from "../sampler-contract.ts";
import { randomIds, sharedTinyEngine } from "./helpers.ts";

// The tiny model's keys and values take 256 bytes a token.
const CACHE_TOKENS = 700;
const engine = sharedTinyEngine({ architecture: "qwen2" }, { cacheBytes: CACHE_TOKENS * 256 });
const run = (prompt: number[], overrides?: Partial<SampleRequest>) =>
  collect(engine.sampler, sampleRequest(prompt, overrides));

async function trainedVersion(seed: number) {
  const draft = await engine.learner.open({ ...SHAPE, seed });
  await trainFor(1, draft, [queryFrom(randomIds(seed, 20), 1)], { ...ADAM, learningRate: 0.05 });
  return saved(draft);
}

/** The learner has no cache and no other sequence in sight, so it shows what a cold start would have given. */
async function expectAsScored(prompt: number[], overrides: Partial<SampleRequest>) {
  const reply = await run(prompt, overrides);
  const query = queryFrom([...prompt, ...reply.tokens], prompt.length, { temperature: overrides.temperature || 1 });
  expectClose(reply.logprobs, allLogprobs(await engine.learner.score([query], { version: overrides.version })), 1e-4);
  return reply;
}

describe("guessed tokens", () => {
  test("a phrase is guessed once it has come twice, further the more often, and under its own salt alone", () => {
    const guesses = new Guesses();
    const phrase = [1, 2, 3, 4, 5, 6, 7];
    const lengths = Array.from({ length: 6 }, () => {
      for (let at = 4; at < phrase.length; at++) guesses.note("a", phrase.slice(at - 4, at), phrase[at]!);
      return guesses.after("a", [1, 2, 3, 4], 9).length;
    });
    expect(lengths).toEqual([0, 1, 1, 2, 2, 3]);
    expect(guesses.after("a", [1, 2, 3, 4], 2)).toEqual([5, 6]);
    expect(guesses.after("b", [1, 2, 3, 4], 9)).toEqual([]);
  });

  test("right and wrong guesses change no token and no logprob", async () => {
    const prompt = randomIds(20, 12);
    const habit = { maxTokens: 24, temperature: 0 };
    let usual: number[] = [];
    for (let time = 0; time < 10; time++) usual = [...(await run(prompt, habit)).tokens];
    const cases: Partial<SampleRequest>[] = [
      habit,
      { ...habit, maxTokens: 5 },
      { ...habit, stopTokens: [usual[6]!] },
      { ...habit, logitBias: { [usual[4]!]: -100 } },
      { ...habit, version: await trainedVersion(3) },
      ...[1, 2, 3].map((seed) => ({ ...habit, temperature: 0.1 * seed, seed })),
    ];
    const guessed = await Promise.all(cases.map((settings) => expectAsScored(prompt, settings)));
    for (const [at, settings] of cases.entries()) {
      expect(guessed[at]!.tokens).toEqual((await run(prompt, { ...settings, cacheSalt: `unseen ${at}` })).tokens);
    }
  });
});

describe("the prefix cache", () => {
  test("a second turn runs only the tokens that are new", async () => {
    const prompt = randomIds(1, 30);
    const first = await run(prompt);
    const second = await expectAsScored([...prompt, ...first.tokens, 7, 8], {});
    expect([first.cachedTokens, second.cachedTokens]).toEqual([0, 35]);
  });

  test("requests that arrive together run their common prefix once", async () => {
    const replies = await Promise.all([1, 2, 3].map((last) => expectAsScored([...randomIds(2, 30), last], {})));
    expect(replies.map(({ cachedTokens }) => cachedTokens)).toEqual([0, 30, 30]);
  });

  test("scores are the same from a cache that has none, part or all of a prompt, or has it for another version", async () => {
    const prompt = randomIds(30, 60);
    const whole = queryFrom([...prompt, 1, 2], 60);
    const forked = [...prompt.slice(0, 25), ...randomIds(31, 30)];
    const batches = [[whole], [whole, queryFrom(forked, 50)], [whole, queryFrom(forked, 20)]];
    const versions = [undefined, await trainedVersion(5)];
    async function scores(fromCache: boolean) {
      const each = versions.flatMap((version) =>
        batches.map((one) => engine.learner.score(one, { version, fromCache })),
      );
      return allLogprobs((await Promise.all(each)).flat());
    }
    const afresh = await scores(false);
    for (const [length, version] of [[40], [60], [60, versions[1]]] as const) {
      await run(prompt.slice(0, length), { version });
      expectClose(await scores(true), afresh, 1e-4);
    }
    expect(await scores(false)).toEqual(afresh);
  });

  test("a new version reuses nothing from the base or another version", async () => {
    const prompt = randomIds(3, 30);
    for (const version of [undefined, await trainedVersion(1), await trainedVersion(2)]) {
      expect((await expectAsScored(prompt, { version })).cachedTokens).toBe(0);
    }
  });

  test("a folder that is deleted and saved again is served with its new weights", async () => {
    const [prompt, version] = [randomIds(3, 30), await trainedVersion(1)];
    await run(prompt, { version });
    rmSync(version.folder, { recursive: true });
    await (await engine.learner.open(SHAPE)).save(version.folder);
    expectClose((await run(prompt, { version })).logprobs, (await run(prompt)).logprobs, 1e-4);
  });

  test("a small cache shortens the context, and a reply ends where the context does", async () => {
    expect(engine.sampler.contextLength).toBe(CACHE_TOKENS);
    const reply = await expectAsScored(randomIds(4, CACHE_TOKENS - 3), { maxTokens: 50 });
    expect([reply.finishReason, reply.tokens.length]).toEqual(["length", 3]);
  });

  test("replies that together outgrow the cache take turns, and come out as they would alone", async () => {
    const ask = (seed: number) => expectAsScored(randomIds(seed, 220), { maxTokens: 30, temperature: 1, seed });
    const together = await Promise.all([5, 6, 7, 8].map(ask));
    expect((await ask(7)).tokens).toEqual(together[2]!.tokens);
    expect(together.map(({ tokens }) => tokens.length)).toEqual([30, 30, 30, 30]);
  });
});

describe("batching", () => {
  test("replies that share all, some or none of their prompts, of any lengths, get the logprobs of each alone", async () => {
    const shared = randomIds(40, 120);
    const prompts = [
      ...[0, 3, 25, 60].map((own) => [...shared, ...randomIds(41 + own, own)]),
      ...[5, 70].map((own) => [...shared.slice(0, 60), ...randomIds(42 + own, own)]),
      ...[1, 2, 140].map((own) => randomIds(43 + own, own)),
    ];
    await Promise.all(prompts.map((prompt, seed) => expectAsScored(prompt, { seed, maxTokens: 3 + seed })));
  });

  test("any mix of prompts, versions and settings gets the tokens and logprobs that each would get alone", async () => {
    const versions = [undefined, await trainedVersion(3), await trainedVersion(4)];
    const request = fc.record({
      prompt: fc.array(fc.nat(2), { minLength: 1, maxLength: 40 }),
      version: fc.constantFrom(...versions),
      temperature: fc.constantFrom(0, 0.5, 1.3),
      topP: fc.constantFrom(1, 0.8),
      maxTokens: fc.integer({ min: 1, max: 5 }),
      seed: fc.nat(),
    });
    const property = fc.asyncProperty(fc.array(request, { minLength: 2, maxLength: 8 }), async (requests) => {
      const together = await Promise.all(requests.map(({ prompt, ...settings }) => expectAsScored(prompt, settings)));
      for (const [index, { prompt, ...settings }] of requests.entries()) {
        expect((await run(prompt, { ...settings, cacheSalt: `alone ${index}` })).tokens).toEqual(
          together[index]!.tokens,
        );
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 8 });
  });

  test("a short request overtakes a long one, which a signal then stops", async () => {
    const controller = new AbortController();
    const long = run([1, 2], { maxTokens: 690, signal: controller.signal });
    await run([3, 4]);
    controller.abort();
    await expect(long).rejects.toMatchObject({ kind: "cancelled" });
  });

  test("a short prompt does not wait for all of a long one to be read", async () => {
    const order: string[] = [];
    const ask = (name: string, prompt: number[]) => run(prompt, { maxTokens: 1 }).then(() => order.push(name));
    await Promise.all([ask("long", randomIds(10, 650)), ask("short", randomIds(11, 10))]);
    expect(order).toEqual(["short", "long"]);
  });

  test("a request that is cancelled in mid-batch leaves the others, and the prefix they share, intact", async () => {
    const prompt = randomIds(12, 600);
    const leaveEarly = async () => {
      for await (const _ of engine.sampler.sample(sampleRequest(prompt, { maxTokens: 90 }))) break;
    };
    const [, reply] = await Promise.all([leaveEarly(), expectAsScored([...prompt, 1], { maxTokens: 20 })]);
    expect(reply.tokens).toHaveLength(20);
  });

  test("a reply is served while an update runs", async () => {
    const draft = await engine.learner.open(SHAPE);
    const order: string[] = [];
    await Promise.all([
      draft.accumulate([queryFrom(randomIds(9, 1500), 1490)], likelier).then(() => order.push("update")),
      run([1, 2]).then(() => order.push("reply")),
    ]);
    expect(order).toEqual(["reply", "update"]);
  });

  test("penalties change the choice, and leave the logprobs those of the model", async () => {
    const { tokens } = await expectAsScored([1, 2], { maxTokens: 30, presencePenalty: 50 });
    expect(new Set(tokens).size).toBe(30);
    expect(new Set((await run([1, 2], { maxTokens: 30 })).tokens).size).toBeLessThan(30);
  });
});

describe("a bad request", () => {
  test.each([
    ["prompt", { prompt: Uint32Array.of() }],
    ["prompt", { prompt: Uint32Array.of(512) }],
    ["logit_bias", { logitBias: { cat: 1 } }],
    ["temperature", { temperature: -1 }],
    ["top_logprobs", { topLogprobs: 100_000 }],
    ["response_format", { jsonSchema: "{}" }],
  ])("names its %s", async (param, overrides) => {
    await expect(run([1], overrides)).rejects.toMatchObject({ kind: "invalid_request", param });
  });

  test("for a version that is missing or damaged fails alone", async () => {
    const draft = await engine.learner.open(SHAPE);
    await trainFor(1, draft, [queryFrom([1, 2, 3], 1)], { ...ADAM, learningRate: 1e38 });
    const damaged = await saved(draft);
    await Promise.all([
      expect(run([1, 2], { version: { ...damaged, folder: "nowhere" } })).rejects.toThrow(/Cannot read nowhere/),
      expect(run([1, 2], { version: damaged })).rejects.toThrow(/not finite/),
      expectAsScored([1, 2], {}),
    ]);
  });
});
