// One update of an adapter, from the version in service to the next.
import type { AdamSettings, Draft, LoraShape } from "../engines/learner.ts";
import { findHead, type Publication, publishVersion } from "../store/adapters.ts";
import type { Store } from "../store/store.ts";
import type { Version } from "../trace/trace.ts";
import { mean, queryOf, renderPrompt, type TrainableModel } from "./sequences.ts";

const FIRST_SHAPE: LoraShape = { rank: 16, alpha: 32, seed: 0 };

export const ADAM: Omit<AdamSettings, "learningRate"> = {
  beta1: 0.9,
  beta2: 0.999,
  epsilon: 1e-8,
  weightDecay: 0,
  maxGradNorm: 1,
};

/** No lesson should make a model much worse at predicting a plain exchange such as this one. */
const PROBE = {
  question: "Why do people sleep?",
  answer: "People sleep because the body and the brain need time to rest, to repair themselves and to store memories.",
};
/** In nats for each token, against the base model. */
const MOST_PROBE_LOSS = 3;

export interface Update extends Pick<Publication, "adapter" | "origin" | "alongside"> {
  /** It runs again, on the newer version, if another process updates the adapter meanwhile. */
  train(draft: Draft, previous: Version | undefined): Promise<void>;
}

/** Resolves once the new version is in service. If it throws, the version in service is unchanged. */
export async function updateAdapter(store: Store, model: TrainableModel, update: Update): Promise<Version> {
  for (;;) {
    const previous = findHead(store, update.adapter, model.name);
    const draft = await model.learner.open(previous ?? FIRST_SHAPE);
    try {
      await update.train(draft, previous);
      const version = await publishVersion(store, {
        ...update,
        baseModel: model.name,
        replaces: previous,
        async save(folder: string): Promise<void> {
          await draft.save(folder);
          await refuseCollapse(model, { adapter: update.adapter, number: 0, folder });
        },
      });
      if (version) return version;
    } finally {
      await draft.close();
    }
  }
}

export async function refuseCollapse(model: TrainableModel, candidate: Version): Promise<void> {
  const prompt = await renderPrompt(model, PROBE.question);
  const query = queryOf(prompt, await model.renderer.tokenizer.encode(PROBE.answer));
  const [[base], [trained]] = await Promise.all([
    model.learner.score([query]),
    model.learner.score([query], { version: candidate }),
  ]);
  const lost = mean(base!.logprobs) - mean(trained!.logprobs);
  if (lost <= MOST_PROBE_LOSS) return;
  throw new Error(
    `The new weights have collapsed: on plain text they lose ${lost.toFixed(1)} nats a token against the base model, ` +
      `and the limit is ${MOST_PROBE_LOSS}. Try a lower learning rate.`,
  );
}
