// The terms that keep an adapter as it is on prompts that the feedback is not about.
import { isDeepStrictEqual } from "node:util";
import { findVersion } from "../../store/adapters.ts";
import { findFeedback } from "../../store/feedback.ts";
import { lineageOf } from "../../store/history.ts";
import type { Store } from "../../store/store.ts";
import type { Version } from "../../trace/trace.ts";
import { anchorsAfter, type Exercise, weighted } from "../exercises.ts";
import { GENERAL_PROMPTS } from "../general-prompts.ts";
import { renderPrompt, type TrainableModel } from "../sequences.ts";
import { shuffled } from "../shuffled.ts";
import type { Item } from "./item.ts";
import { promptsToReplay } from "./replay.ts";
import type { FeedbackSettings } from "./settings.ts";

const ANCHORS = 6;
const ANCHOR_TOKENS = 4;
const REPLAY_TOKENS = 12;

/** Each step has everyday prompts of its own: held to the same few, a model keeps those and changes on the rest. */
export async function anchorsByStep(
  store: Store,
  model: TrainableModel,
  head: Version | undefined,
  items: readonly Item[],
  settings: FeedbackSettings & { steps: number },
): Promise<Exercise[][]> {
  const wanted = settings.anchor_weight > 0 ? ANCHORS * settings.steps : 0;
  const texts = shuffled(GENERAL_PROMPTS, head?.number ?? 0).slice(0, wanted);
  const prompts = await Promise.all(texts.map((text) => renderPrompt(model, text)));
  const everyday = await anchorsAfter(model, head && beforeLesson(store, model, head, items), prompts, ANCHOR_TOKENS);
  const earlier = head && settings.replay_weight > 0 ? await promptsToReplay(store, model, head, items) : [];
  const replayed = weighted(await anchorsAfter(model, head, earlier, REPLAY_TOKENS), settings.replay_weight);

  const isTaught = (prompt: Uint32Array): boolean => items.some(({ student }) => isDeepStrictEqual(student, prompt));
  const others = everyday.filter((_, index) => !isTaught(prompts[index]!));
  return Array.from({ length: settings.steps }, (_, step) => [
    ...weighted(others.slice(step * ANCHORS, (step + 1) * ANCHORS), settings.anchor_weight),
    ...replayed,
  ]);
}

/**
 * The weights from before the latest run of updates with one of this batch's remarks. Held only to the update before it,
 * a lesson that is given again and again would spread a little each time.
 */
function beforeLesson(store: Store, model: TrainableModel, head: Version, items: readonly Item[]): Version | undefined {
  const remarks = new Set(items.flatMap(({ feedback }) => (feedback.kind === "remark" ? [feedback.text] : [])));
  const isRepeated = (id: string): boolean => {
    const feedback = findFeedback(store, id);
    return feedback?.kind === "remark" && remarks.has(feedback.text);
  };
  let before = head;
  for (const { number, origin } of lineageOf(store, head.adapter, head.number)) {
    // Where the weights have been pruned, the oldest that are left stand in.
    before = findVersion(store, `${head.adapter}@${number}`, model.name) ?? before;
    if (!("feedback" in origin && origin.feedback.every(isRepeated))) return before;
  }
  return undefined;
}
