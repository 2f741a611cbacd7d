// The work that the update benchmark times. Run by itself, it trains on one long sequence and prints its peak memory.
import { fileURLToPath } from "node:url";
import { openEmbedded } from "../src/engines/embedded/embedded.ts";
import { uniform } from "../src/engines/embedded/random.ts";
import type { Draft } from "../src/engines/learner.ts";

export const LORA = { rank: 16, alpha: 32, seed: 1 };

/** Sequences of one length, each with loss on its last `scored` tokens. */
export interface Job {
  sequences: number[][];
  scored: number;
}

export interface Outcome {
  seconds: number;
  loss: number;
  gradNorm: number;
}

export function randomIds(key: number, length: number): number[] {
  return Array.from({ length }, (_, i) => Math.floor(40_000 * uniform(key, i)));
}

/** A learning rate of 0 takes as long as any other, and leaves every round with the same loss to check. */
export async function update(draft: Draft, { sequences, scored }: Job, learningRate = 0): Promise<Outcome> {
  const start = performance.now();
  const queries = sequences.map((ids) => ({
    tokens: Uint32Array.from(ids),
    positions: Uint32Array.from({ length: scored }, (_, i) => ids.length - scored + i),
  }));
  const share = 1 / (sequences.length * scored);
  let loss = 0;
  await draft.accumulate(queries, (logprobs) => {
    for (const row of logprobs) for (const logprob of row) loss -= share * logprob;
    return logprobs.map((row) => row.map(() => -share));
  });
  const adam = { learningRate, beta1: 0.9, beta2: 0.999, epsilon: 1e-8, weightDecay: 0.01, maxGradNorm: 1 };
  const { gradNorm } = await draft.step(adam);
  return { seconds: (performance.now() - start) / 1000, loss, gradNorm };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [model, length] = [process.argv[2]!, Number(process.argv[3])];
  const { sampler, learner } = await openEmbedded(model);
  const outcome = await update(await learner.open(LORA), { sequences: [randomIds(1, length)], scored: length - 1 });
  await sampler.close();
  console.log(JSON.stringify({ ...outcome, peakBytes: process.resourceUsage().maxRSS * 1024 }));
}
