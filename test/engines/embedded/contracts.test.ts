import { describeLearner } from "../learner-contract.ts";
import { describeSampler } from "../sampler-contract.ts";
import { sharedTinyEngine } from "./helpers.ts";

const engine = sharedTinyEngine({ architecture: "qwen3" }, {});

describeLearner("embedded", { open: async () => engine.learner });
// This suite comes last, as it closes the engine.
describeSampler("embedded", { open: async () => engine.sampler, prompt: Uint32Array.of(3, 14, 15, 92) });
