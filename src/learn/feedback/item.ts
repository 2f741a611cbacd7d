// One piece of feedback, made ready for training. Whatever is wrong with it shows here, apart from its batch.
import { earlierRewards, type Feedback } from "../../store/feedback.ts";
import type { Store } from "../../store/store.ts";
import { type FoundCall, findCall } from "../../store/traces.ts";
import { mean } from "../../trace/arithmetic.ts";
import { pathTo } from "../../trace/graph.ts";
import { type Behaviour, behaviourOf } from "../behaviour.ts";
import { encodeReplyTo, type TrainableModel } from "../sequences.ts";
import { exchangeOf, hindsightBlock, type Prompts, promptsFor } from "../teacher-prompt.ts";

/** How many of an adapter's earlier rewards a new one is compared with. */
const REWARDS_COMPARED = 100;

export type Item = { feedback: Feedback; behaviour: Behaviour } & (Told | Scored);

/** Feedback in words, for a teacher to read. */
export interface Told extends Prompts {
  remark: string;
  /** The remark as the teacher sees it. */
  block: string;
  /** The reply as the user says that it should have been. */
  corrected?: Uint32Array;
}

/** A thumb or a reward. */
interface Scored extends Pick<Prompts, "student" | "completion"> {
  advantage: number;
}

export async function itemOf(store: Store, model: TrainableModel, feedback: Feedback): Promise<Item> {
  const found = findCall(store, feedback.call, feedback.trace);
  const parts =
    "text" in feedback
      ? await told(model, found, feedback)
      : { ...exchangeOf(model.renderer, found.trace, found.call), advantage: advantageOf(store, feedback) };
  return { ...parts, feedback, behaviour: await behaviourOf(store, model, found, parts) };
}

async function told(
  model: TrainableModel,
  { trace, call }: FoundCall,
  { kind, text }: Extract<Feedback, { text: string }>,
): Promise<Told> {
  const hindsight = kind === "correction" ? `Reply with this instead:\n${text}` : text;
  const prompts = await promptsFor(model.renderer, trace, call, hindsight);
  const length = prompts.teacher.length + prompts.completion.length;
  if (length > model.sampler.contextLength) {
    throw new Error(`With the feedback it has ${length} tokens, and the context holds ${model.sampler.contextLength}.`);
  }
  const block = hindsightBlock(hindsight);
  if (kind !== "correction") return { ...prompts, remark: text, block };

  const history = pathTo(trace, call.node).slice(0, -1);
  const { reply } = await encodeReplyTo(model, text, {
    messages: history.map(({ message }) => message),
    tools: history[0]!.tools ?? [],
    variables: call.variables ?? {},
    now: trace.info.startedAt,
  });
  return { ...prompts, remark: text, block, corrected: reply };
}

/** From -1 to 1. A reward has no scale of its own, so it is set against the adapter's earlier ones, or against 0. */
function advantageOf(store: Store, feedback: Extract<Feedback, { score: number }>): number {
  if (feedback.kind === "thumb") return feedback.score;
  const earlier = earlierRewards(store, feedback, REWARDS_COMPARED);
  const usual = earlier.length === 0 ? 0 : mean(earlier);
  const spread = Math.max(...[...earlier, feedback.score].map((score) => Math.abs(score - usual)));
  // The mean of equal numbers can be a rounding error away from them.
  return spread <= 1e-9 * Math.abs(usual) ? 0 : (feedback.score - usual) / spread;
}
