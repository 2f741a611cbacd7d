// The scheduler over a model of whole numbers, where a token that attends to one wrong slot gets another logprob.
import fc from "fast-check";
import { expect, test } from "vitest";
import { planAttention } from "../../../src/engines/embedded/attention-blocks.ts";
import type { Model } from "../../../src/engines/embedded/model.ts";
import { streamKey } from "../../../src/engines/embedded/random.ts";
import { chooseToken } from "../../../src/engines/embedded/sampling/choose-token.ts";
import { PrefixCache } from "../../../src/engines/embedded/sampling/prefix-cache.ts";
import { type Job, Scheduler } from "../../../src/engines/embedded/sampling/scheduler.ts";
import type { CachedLayers } from "../../../src/engines/embedded/sampling/step.ts";
import { Turns } from "../../../src/engines/embedded/turns.ts";
import type { LoadedVersion } from "../../../src/engines/embedded/versions.ts";
import { sampleRequest } from "../sampler-contract.ts";

const IDS = [0, 1, 2, 3, 4];
const CAPACITY = 48;

const column = (values: ArrayLike<number>) => ({ data: Float32Array.from(values), dims: [values.length, 1] });
const cellOf = (token: number, position: number, version: number) => token + IDS.length * (2 * position + version);
const stateOf = (cells: number[]) =>
  cells.reduce((hash, cell) => (31 * hash + cell) % 9973, 0) * IDS.length + (cells.at(-1)! % IDS.length);

/** It mostly counts up, so that guesses are made, and the whole context shifts each logit a little. */
function distributionOf(state: number) {
  const logits = Float32Array.from(IDS, (id) => 4 * Number(id === (state + 1) % IDS.length) + Math.sin(state + id) / 4);
  const total = logits.reduce((sum, logit) => sum + Math.exp(logit), 0);
  return { logits, probabilities: logits.map((logit) => Math.exp(logit) / total) };
}

function toyScheduler() {
  async function predict(_, { hidden }) {
    const rows = [...hidden.data].map(distributionOf);
    const matrix = (name: string) => ({
      data: Float32Array.from(rows.flatMap((row) => [...row[name]])),
      dims: [rows.length, IDS.length],
    });
    return { logits: matrix("logits"), probabilities: matrix("probabilities") };
  }
  const model = {
    architecture: { heads: 1, keyHeads: 1 },
    checkpoint: { embedding: column(IDS) },
    turns: new Turns(),
    rotations: (positions: number[]) => ({ positions: column(positions) }),
    head: () => ({ predict }),
  } as unknown as Model;

  const cells = new Float64Array(CAPACITY);
  const counts = { steps: 0 };
  const layers: CachedLayers = {
    async run(lora, { slots, parents, rotations, embedded, readouts }) {
      counts.steps++;
      for (const [row, slot] of slots.entries()) {
        cells[slot] = cellOf(embedded.data[row]!, rotations.positions!.data[row]!, lora ? 1 : 0);
      }
      const sights = planAttention(slots, parents).flatMap((block) =>
        block.visible.map((spans) => spans.flatMap(({ start, end }) => [...block.slots.subarray(start, end)])),
      );
      return column(readouts.map((row) => stateOf(sights[row]!.map((slot) => cells[slot]!))));
    },
  };
  const cache = new PrefixCache(CAPACITY, CAPACITY / 2);
  const scheduler = new Scheduler(model, layers, cache);

  async function run(request: Job["request"], adapted = false, cancelAfter = Infinity) {
    const reply: number[][] = [];
    const leave = new AbortController();
    const version = adapted ? ({ key: "adapted", lora: {} } as LoadedVersion) : undefined;
    function onTokens({ tokens, logprobs }) {
      if (reply.push([tokens[0], logprobs[0]]) >= cancelAfter) leave.abort();
    }
    await scheduler.sample({ request, version, onTokens, signal: leave.signal }).catch((error) => {
      if (error !== leave.signal.reason) throw error;
    });
    return reply;
  }
  return { run, cache, counts };
}

function oneAtATime(request: Job["request"], adapted = false) {
  const tokens: number[] = [];
  const reply: number[][] = [];
  while (tokens.length < request.maxTokens && !request.stopTokens.includes(tokens.at(-1)!)) {
    const cells = [...request.prompt, ...tokens].map((token, position) => cellOf(token, position, Number(adapted)));
    const choice = chooseToken(distributionOf(stateOf(cells)), request, tokens, streamKey(request.seed, tokens.length));
    tokens.push(choice.token);
    reply.push([choice.token, Math.fround(choice.logprob)]);
  }
  return reply;
}

test("a reply that repeats itself takes far fewer steps than it has tokens, up to the cache's last slot", async () => {
  const { run, counts } = toyScheduler();
  const request = { ...sampleRequest([0], { maxTokens: CAPACITY - 1, temperature: 0 }), seed: 0 };
  await run(request);
  counts.steps = 0;
  expect(await run(request)).toEqual(oneAtATime(request));
  expect(counts.steps).toBeLessThan(CAPACITY / 3);
});

test("with guesses, a full cache and cancellations, each reply is as if alone, and every slot comes back", async () => {
  const job = fc.record({
    prompt: fc.array(fc.nat(1), { minLength: 1, maxLength: 8 }),
    maxTokens: fc.integer({ min: 1, max: CAPACITY - 8 }),
    temperature: fc.constantFrom(0, 1),
    stopTokens: fc.constantFrom([], [], [4]),
    seed: fc.nat(3),
    adapted: fc.boolean(),
    cancelAfter: fc.constantFrom(Infinity, Infinity, 3, 11),
  });
  const property = fc.asyncProperty(fc.array(job, { minLength: 4, maxLength: 10 }), async (jobs) => {
    const { run, cache } = toyScheduler();
    await run({ ...sampleRequest([0], { maxTokens: CAPACITY - 1, temperature: 0 }), seed: 0 });
    const checks = jobs.map(async ({ prompt, adapted, cancelAfter, seed, ...settings }) => {
      const request = { ...sampleRequest(prompt, settings), seed };
      const reply = await run(request, adapted, cancelAfter);
      expect(reply).toEqual(oneAtATime(request, adapted).slice(0, Math.max(reply.length, cancelAfter)));
    });
    await Promise.all(checks);
    expect(cache.room).toBe(CAPACITY);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});
