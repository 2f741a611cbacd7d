// Self-distillation: the model is moved towards what it would have predicted, had it known the feedback. This works
// out all that stays constant through the steps of one update. The batch is scored together, so that a system prompt
// which its items share runs once.
import type { Query } from "../../engines/learner.ts";
import { grpoLoss } from "../../objectives/grpo.ts";
import type { FeedbackSample } from "../../store/feedback.ts";
import type { Store } from "../../store/store.ts";
import { mean } from "../../trace/arithmetic.ts";
import { joinTokens } from "../../trace/graph.ts";
import type { Version } from "../../trace/trace.ts";
import { type Exercise, imitation, weighted } from "../exercises.ts";
import { advantagesOf, type Distillation, distillationOf, topKFor } from "../sdpo-loss.ts";
import { queryOf, type TrainableModel, textOfCompletion } from "../sequences.ts";
import { anchorsByStep } from "./anchors.ts";
import type { Item, Told } from "./item.ts";
import type { FeedbackSettings } from "./settings.ts";
import { chooseTeacher, scoreAsTeacher } from "./teacher.ts";
import { teacherReplies } from "./teacher-reply.ts";

/** A new word takes a few steps to learn. With no reply to imitate, further steps only add noise. */
const STEPS_TO_IMITATE = 5;
/** The probability from which a first token needs no teaching. */
const HABIT = 0.25;
/** An Adam step of one size moves a wider model further, and then overshoots the anchors. */
const TUNED = { learningRate: 3e-4, width: 576 };
const SCORE_CLIP = { clip: 0.2, kl: 0 };

/** What is learnt from one item. */
export interface Part {
  item: Item;
  /** On the student's own reply. */
  own: Distillation;
  imitated: Exercise[];
  /** For the record, given the student's logprobs before the update. */
  sample(student: Float32Array): FeedbackSample;
}

export interface Plan {
  parts: Part[];
  /** For each step, the terms that keep the adapter as it is elsewhere. */
  anchors: Exercise[][];
  learningRate: number;
}

export async function planUpdate(
  store: Store,
  model: TrainableModel,
  head: Version | undefined,
  items: readonly Item[],
  settings: FeedbackSettings,
): Promise<Plan> {
  const told = items.filter((item) => "block" in item);
  const scored = items.filter((item) => "advantage" in item);
  const weight = 1 / items.length;
  const parts = [
    ...(told.length === 0 ? [] : await toldParts(store, model, head, told, { settings, weight })),
    ...scored.map((item) => scoredPart(model, item, weight)),
  ];

  const imitates = parts.some(({ imitated }) => imitated.length > 0);
  const steps = settings.steps ?? (imitates ? STEPS_TO_IMITATE : 1);
  const anchors = await anchorsByStep(store, model, head, items, { ...settings, steps });
  const narrowing = Math.min(1, TUNED.width / (model.learner.width ?? TUNED.width));
  return { parts, anchors, learningRate: settings.learning_rate ?? TUNED.learningRate * narrowing };
}

async function toldParts(
  store: Store,
  model: TrainableModel,
  head: Version | undefined,
  items: (Item & Told)[],
  { settings, weight }: { settings: FeedbackSettings; weight: number },
): Promise<Part[]> {
  const { learner } = model;
  const teacher = chooseTeacher(store, head, settings);
  const queriesAs = (who: "teacher" | "student"): Query[] => items.map((item) => queryOf(item[who], item.completion));
  const scores = await scoreAsTeacher(model, teacher, queriesAs("teacher"), topKFor(learner, settings));
  const base = settings.kl_reg_weight > 0 ? await learner.score(queriesAs("student")) : [];
  // Shown the user's next message, a teacher would write the answer to that one.
  const remarks = items.filter(({ feedback }) => feedback.kind === "remark" && settings.teacher_reply_weight > 0);
  const written = await teacherReplies(model, teacher[0]!.version, remarks);

  return items.map((item, index) => {
    const reply = item.corrected ?? written.get(item);
    const scored = { prompts: item, behaviour: item.behaviour, teacher: scores[index]!, base: base[index]?.logprobs };
    const replyWeight = item.corrected ? 1 : settings.teacher_reply_weight;
    return {
      item,
      own: distillationOf(scored, settings, weight),
      imitated: weighted(reply ? [imitationOf(item, reply)] : [], replyWeight * weight),
      sample(student): FeedbackSample {
        const sample = sampleOf(model, item.teacher, item.completion, advantagesOf(scored.teacher.logprobs, student));
        const start = model.renderer.tokenizer.decode(item.teacher).lastIndexOf(item.block);
        return {
          ...sample,
          hindsight: start < 0 ? undefined : { start, end: start + item.block.length },
          teacherReply: reply && textOfCompletion(model, reply),
        };
      },
    };
  });
}

/** A first token that the student favours already is left out: making it likelier still opens other replies with it. */
function imitationOf({ student, completion, behaviour }: Item, reply: Uint32Array): Exercise {
  const isHabit = reply.length > 1 && reply[0] === completion[0] && Math.exp(behaviour.logprobs[0]!) >= HABIT;
  const known = isHabit ? 1 : 0;
  return imitation({ prompt: joinTokens([student, reply.subarray(0, known)]), reply: reply.subarray(known) });
}

/** A clipped policy gradient, with one advantage for every token. */
function scoredPart(model: TrainableModel, item: Extract<Item, { advantage: number }>, weight: number): Part {
  const { student, completion, advantage, behaviour } = item;
  const sequence = { sampled: behaviour.logprobs, advantage, weight: weight / completion.length };
  return {
    item,
    own: {
      queries: [{ ...queryOf(student, completion), temperature: behaviour.temperature }],
      loss([current]) {
        const { loss, gradient, clipped } = grpoLoss(current!, sequence, SCORE_CLIP);
        const meanRatio = mean(current!.map((logprob, at) => Math.exp(logprob - behaviour.logprobs[at]!)));
        return { loss, gradients: [gradient], klToBase: 0, meanRatio, clipped: clipped / completion.length };
      },
    },
    imitated: [],
    sample: () => sampleOf(model, student, completion, new Float32Array(completion.length).fill(advantage)),
  };
}

function sampleOf(
  { renderer: { tokenizer } }: TrainableModel,
  prompt: Uint32Array,
  completion: Uint32Array,
  advantages: Float32Array,
): FeedbackSample {
  return {
    teacherText: tokenizer.decode(joinTokens([prompt, completion])),
    tokenIds: [...completion],
    tokens: Array.from(completion, (token) => tokenizer.decode([token])),
    advantages: [...advantages],
  };
}
