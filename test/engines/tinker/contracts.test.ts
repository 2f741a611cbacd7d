import { afterAll } from "vitest";
import { describeLearner } from "../learner-contract.ts";
import { describeSampler } from "../sampler-contract.ts";
import type { Manner } from "./fake-service.ts";
import { fakeTinker } from "./fake-tinker.ts";

const MANNERS: Record<string, Manner> = {
  "the newest protocol": {},
  "JSON, means, and prompt logprobs from the second token": { old: true, reduction: "mean", firstRow: 1 },
};

for (const [name, manner] of Object.entries(MANNERS)) {
  const fake = await fakeTinker(manner);
  const { learner, sampler } = await fake.open();
  afterAll(fake.close);
  describeLearner(`a fake Tinker server with ${name}`, { open: async () => learner });
  describeSampler(`a fake Tinker server with ${name}`, {
    open: async () => sampler,
    prompt: Uint32Array.of(3, 14, 15),
  });
}
