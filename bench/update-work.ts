// The update that the benchmarks time, and the adapter that they start from.
import { openEmbedded } from "../src/engines/embedded/embedded.ts";
import type { Draft, Query } from "../src/engines/learner.ts";
import { ADAM } from "../src/learn/update.ts";
import { sum } from "../src/trace/arithmetic.ts";
import { randomIds } from "./engine-cases.ts";

export const LORA = { rank: 16, alpha: 32, seed: 1 };

/** The tokens at `positions` bear the loss. */
export interface Sequence {
  tokens: number[];
  positions: number[];
}

export interface Outcome {
  seconds: number;
  loss: number;
  gradNorm: number;
}

export function replyTo(prompt: number[], reply: number[]): Sequence {
  return { tokens: [...prompt, ...reply], positions: reply.map((_, at) => prompt.length + at) };
}

export const WARM_UP = [replyTo(randomIds(1, 8), randomIds(2, 72))];

export function queriesOf(sequences: readonly Sequence[]): Query[] {
  return sequences.map(({ tokens, positions }) => ({
    tokens: Uint32Array.from(tokens),
    positions: Uint32Array.from(positions),
  }));
}

export async function update(draft: Draft, queries: readonly Query[], learningRate: number): Promise<Outcome> {
  const start = performance.now();
  const share = 1 / sum(queries.map(({ positions }) => positions.length));
  let loss = 0;
  await draft.accumulate(queries, (logprobs) => {
    for (const row of logprobs) for (const logprob of row) loss -= share * logprob;
    return logprobs.map((row) => row.map(() => -share));
  });
  const { gradNorm } = await draft.step({ ...ADAM, learningRate });
  return { seconds: (performance.now() - start) / 1000, loss, gradNorm };
}

/** One step in, so that no half of it is zero and every gradient counts in the check. */
export async function writeAdapter(model: string, folder: string): Promise<void> {
  const { sampler, learner } = await openEmbedded(model);
  try {
    const draft = await learner.open(LORA);
    await update(draft, queriesOf(WARM_UP), 1e-4);
    await draft.save(folder);
  } finally {
    await sampler.close();
  }
}
