import { readFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import type { Query } from "../../../src/engines/learner.ts";
import type { EnvSource } from "../../../src/envs/build-env.ts";
import { defineEnv, type Env } from "../../../src/envs/env.ts";
import type { TrainableModel } from "../../../src/learn/sequences.ts";
import type { TrainOptions } from "../../../src/learn/train/options.ts";
import { train } from "../../../src/learn/train/train.ts";
import { findVersion } from "../../../src/store/adapters.ts";
import { openStore } from "../../../src/store/store.ts";
import { listSteps } from "../../../src/store/trainings.ts";
import { scratchFolder } from "../../support/scratch.ts";

type Task = { id: number };

/** Tasks 0 to 11 train, 12 to 15 validate and 16 to 27 test, in four clusters. Lower-case letters earn reward. */
export function letters(changes: Partial<Env<Task>> = {}) {
  return defineEnv<Task>({
    name: "letters",
    tasks: Array.from({ length: 28 }, (_, id) => ({ id })),
    cluster: ({ id }) => `c${id % 4}`,
    split: ({ id }) => (id < 12 ? "train" : id < 16 ? "validation" : "test"),
    prompt: ({ id }) => `n ${id}`,
    gold: () => "ok",
    settings: { maxTokens: 4 },
    rewards: { letters: ({ answer }) => Math.min(1, answer.replace(/[^a-z]/g, "").length / 2) },
    ...changes,
  });
}

/** A store, and `train` with no validation or test unless they are asked for. It notes what the learner is given. */
export function harness(plain: TrainableModel) {
  const store = openStore(scratchFolder());
  onTestFinished(() => store.close());
  const passes: { queries: readonly Query[]; gradients: Float32Array[] }[] = [];
  const learner: TrainableModel["learner"] = {
    ...plain.learner,
    async open(...given) {
      const draft = await plain.learner.open(...given);
      return {
        ...draft,
        accumulate: (queries, lossGradient) =>
          draft.accumulate(queries, (logprobs) => {
            passes.push({ queries, gradients: lossGradient(logprobs) });
            return passes.at(-1)!.gradients;
          }),
      };
    },
  };
  const model = { ...plain, learner };
  const quick = { home: store, model, validateEvery: 0, testLimit: 0, batchSize: 2, groupSize: 4, learningRate: 0.01 };
  return {
    store,
    model,
    passes,
    train: (source: EnvSource | string, options: TrainOptions) => train(source, { ...quick, ...options }),
    steps: ({ training }: { training: string }) => listSteps(store, training),
    weights: ({ adapter }: { adapter: string | null }) =>
      readFileSync(join(findVersion(store, adapter!, model.name)!.folder, "adapter_model.safetensors")),
    trainedText: ({ tokens, positions }: Query) => model.renderer.tokenizer.decode(positions.map((at) => tokens[at]!)),
  };
}
