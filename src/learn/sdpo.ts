// Self-distillation: the model is moved towards what it would have predicted, had it known the feedback.
import type { Draft, Query, Scores } from "../engines/learner.ts";
import { type Loss, meanJsd, meanKlToBase, meanReverseKl, scaled } from "../objectives/reply-losses.ts";
import { clippedRatio } from "../objectives/token-losses.ts";
import type { FeedbackSample, StepMetrics } from "../store/feedback.ts";
import type { Version } from "../trace/trace.ts";
import type { Behaviour } from "./behaviour.ts";
import { anchorsOn, type Exercise, imitation, weighted } from "./exercises.ts";
import { GENERAL_PROMPTS } from "./general-prompts.ts";
import type { SdpoSettings } from "./sdpo-settings.ts";
import { mean, queryOf, sum, type TrainableModel, textOfCompletion } from "./sequences.ts";
import { shuffled } from "./shuffled.ts";
import type { Prompts } from "./teacher-prompt.ts";
import { teacherReply } from "./teacher-reply.ts";
import { ADAM } from "./update.ts";

const ANCHORS = 6;
const ANCHOR_TOKENS = 4;
/** Little momentum, so that the anchors can act within a few steps, and one remark does not push on through the next. */
const BETA1 = 0.5;

/** What stays constant through the steps of one update. */
export interface Hindsight {
  prompts: Prompts;
  behaviour: Behaviour;
  teacher: Scores;
  base: Float32Array | undefined;
  /** Terms that are not on the student's own reply. */
  exercises: Exercise[];
}

/** One term of the loss. */
interface Term {
  query: Query;
  loss(student: Float32Array, ratios: Float32Array): Loss;
}

/** The teacher has the weights of `version`, not the base model's, so it does not pull against earlier lessons. */
export async function consultTeacher(
  model: TrainableModel,
  version: Version | undefined,
  { prompts, behaviour }: Pick<Hindsight, "prompts" | "behaviour">,
  settings: SdpoSettings,
): Promise<{ hindsight: Hindsight; sample: FeedbackSample }> {
  const { learner, renderer } = model;
  const asStudent = queryOf(prompts.student, prompts.completion);
  const asTeacher = queryOf(prompts.teacher, prompts.completion);
  const topK = settings.loss === "jsd" ? Math.min(settings.teacher_top_k, learner.maxTopK) : undefined;
  const [teacher, student] = (await learner.score([asTeacher, asStudent], { version, topK })) as [Scores, Scores];
  const base = settings.kl_reg_weight > 0 ? (await learner.score([asStudent]))[0]!.logprobs : undefined;
  const everyday = shuffled(GENERAL_PROMPTS, version?.number ?? 0).slice(0, ANCHORS);
  const [reply, anchors] = await Promise.all([
    settings.teacher_reply_weight > 0 ? teacherReply(model, version, prompts) : undefined,
    settings.anchor_weight > 0 ? anchorsOn(model, version, everyday, ANCHOR_TOKENS) : [],
  ]);
  const exercises = [
    ...weighted(reply ? [imitation({ prompt: prompts.student, reply })] : [], settings.teacher_reply_weight),
    ...weighted(anchors, settings.anchor_weight),
  ];
  return {
    hindsight: { prompts, behaviour, teacher, base, exercises },
    sample: {
      teacherText: renderer.tokenizer.decode(asTeacher.tokens),
      tokenIds: [...prompts.completion],
      tokens: Array.from(prompts.completion, (token) => renderer.tokenizer.decode([token])),
      advantages: [...advantagesOf(teacher.logprobs, student.logprobs)],
      teacherReply: reply && textOfCompletion(model, reply),
    },
  };
}

export async function sdpoStep(draft: Draft, hindsight: Hindsight, settings: SdpoSettings): Promise<StepMetrics> {
  const { prompts, behaviour } = hindsight;
  const terms = termsOf(hindsight, settings);
  // A ratio compares like with like: the current weights at the temperature of the recorded logprobs.
  const forRatios = { ...queryOf(prompts.student, prompts.completion), temperature: behaviour.temperature };
  let measured!: Omit<StepMetrics, "gradNorm">;
  await draft.accumulate([forRatios, ...terms.map(({ query }) => query)], ([current, ...students]) => {
    const ratios = current!.map((logprob, at) => clippedRatio(logprob, behaviour.logprobs[at]!, settings.is_clip));
    const losses = terms.map((term, index) => term.loss(students[index]!, ratios));
    measured = {
      loss: sum(losses.map(({ loss }) => loss)),
      meanRatio: mean(ratios),
      clipped: mean(ratios.map((ratio) => Number(ratio >= Math.fround(settings.is_clip)))),
    };
    return [new Float32Array(ratios.length), ...losses.map(({ gradient }) => gradient)];
  });
  const adam = { ...ADAM, beta1: BETA1, learningRate: settings.learning_rate, maxGradNorm: settings.max_grad_norm };
  return { ...measured, ...(await draft.step(adam)) };
}

function termsOf({ prompts, teacher, base, exercises }: Hindsight, settings: SdpoSettings): Term[] {
  const query = queryOf(prompts.student, prompts.completion);
  const { top } = teacher;
  const terms: Term[] = [...exercises];
  if (top) {
    const shape = { k: top.ids.length / prompts.completion.length, alpha: settings.alpha };
    terms.push({
      query: { ...query, targets: top.ids },
      loss: (student, ratios) => meanJsd(student, top.logprobs, shape, ratios),
    });
  } else {
    terms.push({
      query,
      loss: (student, ratios) => meanReverseKl(student, advantagesOf(teacher.logprobs, student), ratios),
    });
  }
  if (base) {
    terms.push({
      query,
      loss: (student, ratios) => scaled(meanKlToBase(student, base, ratios), settings.kl_reg_weight),
    });
  }
  return terms;
}

function advantagesOf(teacher: Float32Array, student: Float32Array): Float32Array {
  return teacher.map((logprob, at) => logprob - student[at]!);
}
