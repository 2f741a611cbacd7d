// The suite that every Sampler passes. It assumes nothing of the model, so one with random weights will do.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { SampledTokens, SampleEnd, SampleRequest, Sampler } from "../../src/engines/sampler.ts";

export interface SamplerUnderTest {
  /** Called once; the suite closes the sampler. */
  open(): Promise<Sampler>;
  /** At least three ids, after which the model is unsure and does not end its turn within a dozen tokens. */
  prompt: Uint32Array | (() => Promise<Uint32Array>);
  /** How far one logprob may differ between two runs. */
  tolerance?: number;
}

export function sampleRequest(prompt: ArrayLike<number>, overrides: Partial<SampleRequest> = {}): SampleRequest {
  const settings = { maxTokens: 6, temperature: 0, topK: 0, topP: 1, minP: 0, stopTokens: [] };
  return { prompt: Uint32Array.from(prompt), ...settings, ...overrides };
}

/** Reads a whole reply, and checks the shape that every reply has. */
export async function collect(sampler: Sampler, request: SampleRequest) {
  const events: (SampledTokens | SampleEnd)[] = [];
  for await (const event of sampler.sample(request)) events.push(event);
  const batches = events.filter((event) => event.type === "tokens");
  expect(events.slice(batches.length).map(({ type }) => type)).toEqual(["end"]);
  for (const { tokens, logprobs } of batches) expect(logprobs).toHaveLength(tokens.length);
  return {
    ...(events.at(-1) as SampleEnd),
    batches: batches.length,
    tokens: batches.flatMap(({ tokens }) => [...tokens]),
    logprobs: batches.flatMap(({ logprobs }) => [...logprobs]),
    alternatives: batches.flatMap(({ alternatives }) => alternatives ?? []),
  };
}

export function expectClose(actual: number[], expected: number[], tolerance: number) {
  expect(actual).toHaveLength(expected.length);
  expect(Math.max(...actual.map((value, index) => Math.abs(value - expected[index]!)))).toBeLessThan(tolerance);
}

export function describeSampler(name: string, { open, prompt: given, tolerance = 1e-3 }: SamplerUnderTest) {
  describe(`the sampler contract: ${name}`, () => {
    let sampler: Sampler;
    let prompt: Uint32Array;
    let greedy: Awaited<ReturnType<typeof collect>>;
    const run = (overrides?: Partial<SampleRequest>) => collect(sampler, sampleRequest(prompt, overrides));

    beforeAll(async () => {
      sampler = await open();
      prompt = typeof given === "function" ? await given() : given;
      greedy = await run();
    });
    afterAll(() => sampler?.close());

    test("a reply ends at the cap, with a real logprob for each token", () => {
      expect(greedy.finishReason).toBe("length");
      expect(greedy.tokens).toHaveLength(6);
      for (const logprob of greedy.logprobs) expect(logprob > -50 && logprob < 0).toBe(true);
    });

    test("a reply is the same whether or not anyone waits for it", async () => {
      const whole = await run({ stream: false });
      expect(whole.tokens).toEqual(greedy.tokens);
      expectClose(whole.logprobs, greedy.logprobs, tolerance);
    });

    test("a prompt that holds half of a reply gets the other half", async () => {
      const rest = await run({ prompt: Uint32Array.of(...prompt, ...greedy.tokens.slice(0, 3)), maxTokens: 3 });
      expect(rest.tokens).toEqual(greedy.tokens.slice(3));
      expectClose(rest.logprobs, greedy.logprobs.slice(3), tolerance);
    });

    test("the stop token is returned with its logprob, even as the last that the cap allows", async () => {
      const stop = greedy.tokens[3]!;
      const length = greedy.tokens.indexOf(stop) + 1;
      for (const maxTokens of [6, length]) {
        const reply = await run({ stopTokens: [stop], maxTokens });
        expect(reply).toMatchObject({ finishReason: "stop", tokens: greedy.tokens.slice(0, length) });
        expectClose(reply.logprobs, greedy.logprobs.slice(0, length), tolerance);
      }
    });

    test("a seed repeats a reply, and another seed or none does not", async () => {
      const draw = async (seed?: number) => (await run({ temperature: 1.5, seed })).tokens;
      const first = await draw(0);
      expect(await draw(0)).toEqual(first);
      expect(await draw(1)).not.toEqual(first);
      expect(await draw()).not.toEqual(await draw());
    });

    test.each([{ topK: 1 }, { topP: 1e-6 }, { minP: 1 }])("%o leaves only the likeliest token", async (truncation) => {
      if (truncation.minP && sampler.lacksMinP)
        return expect(run(truncation)).rejects.toMatchObject({ param: "min_p" });
      expect((await run({ temperature: 2, seed: 1, ...truncation })).tokens).toEqual(greedy.tokens);
    });

    test("logprobs are of the kind that is declared", async () => {
      const [logprob] = (await run({ temperature: 2, topP: 1e-6, maxTokens: 1 })).logprobs;
      const lower = greedy.logprobs[0]! - logprob! > tolerance;
      const kind = Math.abs(logprob!) < 1e-4 ? "truncated" : lower ? "tempered" : "raw";
      expect(kind).toBe(sampler.logprobKind);
      if (kind === "raw") expectClose([logprob!], greedy.logprobs.slice(0, 1), tolerance);
    });

    test("alternatives come likeliest first, as many as were asked for", async ({ skip }) => {
      skip(!sampler.supports.has("topLogprobs"));
      const { tokens, logprobs, alternatives } = await run({ topLogprobs: 3 });
      expect(alternatives.map((top) => top[0]!.token)).toEqual(tokens);
      alternatives.forEach((top, index) => {
        expect(top).toHaveLength(3);
        expect(top).toEqual(top.toSorted((a, b) => b.logprob - a.logprob));
        expectClose([top[0]!.logprob], [logprobs[index]!], 1e-5);
      });
    });

    test("a logit bias bans a token", async ({ skip }) => {
      skip(!sampler.supports.has("logitBias"));
      const banned = greedy.tokens[0]!;
      expect((await run({ logitBias: { [banned]: -100 } })).tokens).not.toContain(banned);
    });

    test("routing has one row for each position from the one asked for, but none for the last", async ({ skip }) => {
      skip(!sampler.supports.has("routing"));
      const all = greedy.routing!;
      const width = all.layers * all.topK;
      expect(all.start).toBe(0);
      expect(all.experts).toHaveLength((prompt.length + 5) * width);
      const later = (await run({ routingFrom: 2 })).routing!;
      expect(later.start).toBe(2);
      expect([...later.experts]).toEqual([...all.experts.subarray(2 * width)]);
    });

    test("calls at the same time do not disturb each other", async () => {
      const prompts = [0, 1, 2].map((taken) => Uint32Array.of(...prompt, ...greedy.tokens.slice(0, taken)));
      const replies = await Promise.all(prompts.map((prompt) => run({ prompt, maxTokens: 3 })));
      expect(replies.map(({ tokens }) => tokens)).toEqual([0, 1, 2].map((at) => greedy.tokens.slice(at, at + 3)));
    });

    test("a prompt that fills the context is refused as too long", async () => {
      const full = new Uint32Array(sampler.contextLength).fill(prompt[0]!);
      await expect(run({ prompt: full })).rejects.toMatchObject({ name: "CallError", kind: "context_length" });
    });

    test("an aborted call is cancelled, before it starts or while it runs", async () => {
      const cancelled = { name: "CallError", kind: "cancelled" };
      await expect(run({ signal: AbortSignal.abort() })).rejects.toMatchObject(cancelled);
      const controller = new AbortController();
      const running = run({ maxTokens: 40, signal: controller.signal });
      controller.abort();
      await expect(running).rejects.toMatchObject(cancelled);
    });

    test("leaving a reply early leaves the engine usable", async () => {
      for await (const _ of sampler.sample(sampleRequest(prompt, { maxTokens: 40 }))) break;
      expect((await run()).tokens).toEqual(greedy.tokens);
    });

    test("nothing cached under another salt is reused", async () => {
      await run({ cacheSalt: "team/policy@1", maxTokens: 1 });
      const fresh = await run({ cacheSalt: "team/policy@2" });
      expect(fresh.cachedTokens ?? 0).toBe(0);
      expect(fresh.tokens).toEqual(greedy.tokens);
    });
  });
}
