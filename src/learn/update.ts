// One update of an adapter, from its head to the next version.
import type { AdamSettings, Draft, LoraShape } from "../engines/learner.ts";
import { findAdapter, findHead, type Verdict } from "../store/adapters.ts";
import { type Publication, publishVersion } from "../store/publish-version.ts";
import type { Store } from "../store/store.ts";
import type { Version } from "../trace/trace.ts";
import { judge, type OwnCheck } from "./gate.ts";
import type { TrainableModel } from "./sequences.ts";

const FIRST_SHAPE: LoraShape = { rank: 16, alpha: 32, seed: 0 };

/** In nats for each token. */
const MOST_TRAINED_DRIFT = 5;

export const ADAM: Omit<AdamSettings, "learningRate"> = {
  beta1: 0.9,
  beta2: 0.999,
  epsilon: 1e-8,
  weightDecay: 0,
  maxGradNorm: 1,
};

export interface Update extends Pick<Publication, "adapter" | "origin" | "alongside"> {
  /** It runs again, on the new head, if another process or a rollback moves the adapter meanwhile. */
  train(draft: Draft, previous: Version | undefined): Promise<void>;
  ownCheck?: OwnCheck;
  /** Called as each of these ends. */
  onPhase?(phase: "save" | "gate"): void;
}

/** The LoRA shape that an adapter with no version starts from. */
export function firstShapeOf(store: Store, adapter: string): LoraShape {
  return { ...FIRST_SHAPE, ...findAdapter(store, adapter)?.shape };
}

/** Resolves once the new version is stored, and is the head unless the gate refused it. If it throws, nothing changed. */
export async function updateAdapter(
  store: Store,
  model: TrainableModel,
  update: Update,
): Promise<{ version: Version; verdict: Verdict }> {
  const { ownCheck } = update;
  for (;;) {
    const previous = findHead(store, update.adapter, model.name);
    const draft = await model.learner.open(previous ?? firstShapeOf(store, update.adapter));
    try {
      await update.train(draft, previous);
      let verdict!: Verdict;
      const version = await publishVersion(store, {
        ...update,
        baseModel: model.name,
        replaces: previous,
        discard: async (saved) => model.learner.discard?.(saved),
        async save(folder: string): Promise<void> {
          await draft.save(folder);
          update.onPhase?.("save");
        },
        async gate(candidate: Version): Promise<Verdict> {
          verdict = await judge(model, candidate, ownCheck && (() => ownCheck(candidate, previous)));
          update.onPhase?.("gate");
          return verdict;
        },
      });
      if (version) return { version, verdict };
    } finally {
      await draft.close();
    }
  }
}

/** For training that moves far from the base model on purpose: it throws only if the weights have broken down. */
export async function refuseCollapse(model: TrainableModel, candidate: Version): Promise<void> {
  const { checks } = await judge(model, candidate);
  const drift = checks.find(({ name }) => name === "drift")?.value;
  if (drift !== undefined && drift <= MOST_TRAINED_DRIFT) return;
  const symptom =
    drift === undefined
      ? "their scores are not finite"
      : `on plain text they lose ${drift.toFixed(1)} nats a token against the base model, and the limit is ${MOST_TRAINED_DRIFT}`;
  throw new Error(`The new weights have collapsed: ${symptom}. Try a lower learning rate.`);
}
