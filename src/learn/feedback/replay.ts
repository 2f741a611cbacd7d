// The prompts of an adapter's earlier lessons, on which an update is held to the version before it.
import { findFeedback } from "../../store/feedback.ts";
import { lineageOf } from "../../store/history.ts";
import type { Store } from "../../store/store.ts";
import { findCall } from "../../store/traces.ts";
import type { Version } from "../../trace/trace.ts";
import { renderPrompt, type TrainableModel } from "../sequences.ts";
import { shuffled } from "../shuffled.ts";
import { exchangeOf } from "../teacher-prompt.ts";
import type { Item } from "./item.ts";

const REPLAYED = 4;
/** How many tokens a prompt may add to those that the batch has anyway. */
const MOST_NEW_TOKENS = 512;

type Recall = () => Promise<Uint32Array> | Uint32Array;

/** Each update draws other lessons and other prompts. Its own lesson, and its own prompts, are free to change. */
export async function promptsToReplay(
  store: Store,
  model: TrainableModel,
  head: Version,
  batch: readonly Item[],
): Promise<Uint32Array[]> {
  const lessons = earlierLessons(store, model, head);
  for (const { feedback } of batch) if ("text" in feedback) lessons.delete(feedback.text);
  const drawn = shuffled([...lessons.values()], head.number)
    .slice(0, REPLAYED)
    .map((recalls) => shuffled(recalls, head.number));
  const inTurn = Array.from({ length: REPLAYED }, (_, round) =>
    drawn.flatMap((recalls) => recalls[round] ?? []),
  ).flat();

  const prompts: Uint32Array[] = [];
  for (const recall of inTurn) {
    const prompt = await recall();
    const firstDifferences = batch.map(({ student }) => prompt.findIndex((token, at) => token !== student[at]));
    const added = firstDifferences.includes(-1) ? 0 : prompt.length - Math.max(...firstDifferences);
    if (added > 0 && added <= MOST_NEW_TOKENS && prompts.push(prompt) === REPLAYED) break;
  }
  return prompts;
}

/** By their text. Feedback that has been deleted, or rolled back, is not among them. */
function earlierLessons(store: Store, model: TrainableModel, head: Version): Map<string, Recall[]> {
  const lessons = new Map<string, Recall[]>();
  const add = (text: string, recall: Recall): unknown => lessons.get(text)?.push(recall) ?? lessons.set(text, [recall]);
  for (const { origin } of lineageOf(store, head.adapter, head.number)) {
    if ("lesson" in origin)
      for (const text of origin.prompts ?? []) add(origin.lesson, () => renderPrompt(model, text));
    for (const id of "feedback" in origin ? origin.feedback : []) {
      const feedback = findFeedback(store, id);
      if (feedback?.kind !== "remark" && feedback?.kind !== "correction") continue;
      add(feedback.text, () => {
        const { trace, call } = findCall(store, feedback.call, feedback.trace);
        return exchangeOf(model.renderer, trace, call).student;
      });
    }
  }
  return lessons;
}
