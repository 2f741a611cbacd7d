// Turns a sentence into weights: read it, find prompts, let the model demonstrate it, practise, and measure.
import { findVersion } from "../../store/adapters.ts";
import { holdVersion } from "../../store/locks.ts";
import type { Store } from "../../store/store.ts";
import { saveTrial } from "../../store/trials.ts";
import { newId } from "../../trace/ids.ts";
import { anchorsOn, imitation } from "../exercises.ts";
import type { OwnCheck } from "../gate.ts";
import type { TrainableModel } from "../sequences.ts";
import { updateAdapter } from "../update.ts";
import { demonstrate } from "./demonstrations.ts";
import { readLesson } from "./lesson.ts";
import { type Measurement, measure } from "./measure.ts";
import { practise } from "./practise.ts";
import { choosePrompts } from "./prompts.ts";

const ANCHOR_TOKENS = 8;
/** For later feedback to replay. */
const PROMPTS_KEPT = 16;

export interface TeachOptions {
  sentence: string;
  adapter: string;
  /** Prompts that the lesson applies to. Without them, the model writes some. */
  prompts?: readonly string[];
  expect?: RegExp;
  /** These two override the model's reading of where the lesson applies. */
  always?: boolean;
  about?: string;
  steps: number;
  /** The cap on each measured reply. */
  maxTokens: number;
  seed: number;
  /** A check for the gate besides its own. */
  ownCheck?: OwnCheck;
  /** `index` is from 0 to 4. Stages 2 and 3 come again if the adapter moves meanwhile. */
  onStage?(stage: string, index: number): void;
  onStep?(done: number): void;
}

export interface TeachResult extends Measurement {
  adapter: string;
  version: number;
  /** Null for a lesson that applies to every reply. */
  topic: string | null;
  counts: { trained: number; heldOut: number; anchors: number; unrelated: number };
  trainedPrompts: string[];
}

export async function teach(store: Store, model: TrainableModel, options: TeachOptions): Promise<TeachResult> {
  const { sentence, adapter, steps, seed, expect, maxTokens, onStage, onStep = () => {} } = options;
  const startedAt = Date.now();
  let before = findVersion(store, adapter, model.name);

  onStage?.("Reading the lesson", 0);
  const lesson = await readLesson(model, sentence, options);
  onStage?.(lesson.topic ? `Choosing prompts about "${lesson.topic}"` : "Choosing prompts of every kind", 1);
  const prompts = await choosePrompts(model, lesson, options.prompts, seed);
  const { heldOut } = prompts.lesson;
  let trained: string[] = [];

  const { version: after, verdict } = await updateAdapter(store, model, {
    adapter,
    origin: { lesson: sentence, prompts: prompts.lesson.trained.slice(0, PROMPTS_KEPT) },
    ownCheck: options.ownCheck,
    async train(draft, previous): Promise<void> {
      before = previous;
      onStage?.("Writing replies with the lesson in view", 2);
      const demonstrations = await demonstrate(model, previous, lesson, prompts.lesson.trained);
      if (demonstrations.length === 0)
        throw new Error("With the lesson in view, the model only repeated what it was told.");
      trained = demonstrations.map(({ text }) => text);
      const anchored = await anchorsOn(model, previous, prompts.unrelated.trained, ANCHOR_TOKENS);
      onStage?.("Training", 3);
      await practise(draft, { imitations: demonstrations.map(imitation), anchors: anchored }, { steps, seed, onStep });
    },
  });

  if (!verdict.passed) {
    const refused = `${after.adapter}@${after.number}`;
    throw new Error(
      `The gate refused ${refused}. ${verdict.reason} To serve it anyway: turnloom adapters use ${refused}`,
    );
  }

  onStage?.(`Saved ${after.adapter}@${after.number}. Testing it on ${heldOut.length} held-out prompts`, 4);
  const release = before && holdVersion(store, before);
  const result = {
    adapter: after.adapter,
    version: after.number,
    topic: lesson.topic ?? null,
    counts: {
      trained: trained.length,
      heldOut: heldOut.length,
      anchors: prompts.unrelated.trained.length,
      unrelated: prompts.unrelated.heldOut.length,
    },
    ...(await measure(model, { before, after }, { sentence, prompts, expect, maxTokens }).finally(release)),
    trainedPrompts: trained,
  };
  const times = { startedAt, endedAt: Date.now() };
  saveTrial(store, {
    id: `trial-${newId()}`,
    kind: "lesson",
    title: sentence,
    baseModel: model.name,
    ...times,
    result,
  });
  return result;
}
