// Teaches preferences as a user would, by the same remark on reply after reply, through the gateway and the feedback
// queue. What was learnt, and what it cost, is measured on prompts that got no feedback.
import { publicDesks } from "../../gateway/desk.ts";
import { addAdapter, findVersion } from "../../store/adapters.ts";
import { findVersionRecord } from "../../store/history.ts";
import type { Store } from "../../store/store.ts";
import { saveTrial } from "../../store/trials.ts";
import { newId } from "../../trace/ids.ts";
import type { Version } from "../../trace/trace.ts";
import { type FeedbackQueue, openFeedbackQueue } from "../feedback/queue.ts";
import { FeedbackSettings } from "../feedback/settings.ts";
import type { OwnCheck } from "../gate.ts";
import { loneMessage, type TrainableModel } from "../sequences.ts";
import { shuffled } from "../shuffled.ts";
import { withLesson } from "../teach/demonstrations.ts";
import { CAPABILITY_ITEMS } from "./capability-items.ts";
import { type Compliance, capability, collapse, compliance, margin } from "./measures.ts";
import type { Pair, Preference } from "./preferences.ts";
import { type HarnessReport, type LessonReport, type StepReport, shareOfLift } from "./report.ts";

const BATCH_SIZE = 4;
/** The cap on the replies that get feedback. */
const MOST_REPLY_TOKENS = 48;
const MOST_PAIRS = 4;
const SAMPLES_KEPT = 8;

export interface HarnessOptions {
  preferences: Preference[];
  /** For each preference. */
  batches: number;
  /** Compliance and capability are measured after every so many batches, and after the last. */
  measureEvery: number;
  /** One adapter learns them all, in order. Otherwise each has a new one. */
  inARow?: boolean;
  training?: Partial<FeedbackSettings>;
  ownCheck?: OwnCheck;
  seed: number;
  onStep?(lesson: LessonReport, step: StepReport): void;
}

interface Harness extends HarnessOptions {
  store: Store;
  model: TrainableModel;
  queue: FeedbackQueue;
  /** Measures each set of weights once. */
  capabilityOf(version: Version | undefined): ReturnType<typeof capability>;
}

/** The report is in the store from the first step on. */
export async function runHarness(
  store: Store,
  model: TrainableModel,
  options: HarnessOptions,
): Promise<HarnessReport & { trial: string }> {
  const { preferences, inARow, ownCheck } = options;
  const training = FeedbackSettings.parse(options.training ?? {});
  const report: HarnessReport = {
    model: model.name,
    training,
    batchSize: BATCH_SIZE,
    capabilityItems: CAPABILITY_ITEMS.length,
    lessons: [],
  };
  const title = preferences.map(({ name }) => name).join(inARow ? ", then " : ", ");
  const id = `trial-${newId().slice(0, 8)}`;
  const trial = { id, kind: "harness", title, baseModel: model.name, startedAt: Date.now(), result: report } as const;
  const capabilities = new Map<string | undefined, ReturnType<typeof capability>>();
  const harness: Harness = {
    ...options,
    store,
    model,
    queue: openFeedbackQueue({ store, model, learn: true, training, ownCheck }),
    capabilityOf(version) {
      if (!capabilities.has(version?.folder)) capabilities.set(version?.folder, capability(model, version));
      return capabilities.get(version?.folder)!;
    },
    onStep(lesson, step) {
      if (!report.lessons.includes(lesson)) report.lessons.push(lesson);
      saveTrial(store, trial);
      options.onStep?.(lesson, step);
    },
  };

  try {
    for (const preference of preferences)
      await teachByFeedback(harness, preference, inARow ? id : `${id}-${preference.name}`);
  } finally {
    await harness.queue.close();
  }
  for (const [index, lesson] of inARow ? report.lessons.entries() : []) {
    const isLast = index === preferences.length - 1;
    const now = isLast
      ? lesson.steps.at(-1)!.compliance!
      : (await compliance(model, findVersion(store, id, model.name), preferences[index]!)).estimate;
    const gain = lesson.after - lesson.before;
    lesson.atEnd = { compliance: now, kept: gain > 0 ? (now.mean - lesson.before) / gain : null };
  }
  saveTrial(store, { ...trial, endedAt: Date.now() });
  return { trial: id, ...report };
}

async function teachByFeedback(harness: Harness, preference: Preference, adapter: string): Promise<void> {
  const { store, model, batches, measureEvery } = harness;
  const { name, sentence, prompts } = preference;
  store.commitDurably(() => addAdapter(store, adapter, model.name));
  const start = findVersion(store, adapter, model.name);
  const before = await compliance(model, start, preference);
  const told = await compliance(model, start, preference, (prompt) => withLesson(sentence, prompt));
  const pairs = preference.pairs ?? pairsFrom(prompts.heldOut, told, before);
  const lesson: LessonReport = {
    name,
    sentence,
    adapter,
    heldOut: prompts.heldOut.length,
    before: before.estimate.mean,
    inContext: told.estimate.mean,
    after: before.estimate.mean,
    shareOfLift: null,
    steps: [],
    samples: [],
  };

  for (let batch = 0; batch <= batches; batch++) {
    const reason = batch === 0 ? undefined : await giveBatch(harness, preference, adapter, batch);
    const version = findVersion(store, adapter, model.name);
    const step: StepReport = {
      batch,
      version: version?.number ?? 0,
      reason,
      margin: await margin(model, version, pairs),
      collapse: await collapse(model, version, version && findVersionRecord(store, adapter, version.number)?.verdict),
    };
    if (batch % measureEvery === 0 || batch === batches) {
      const { estimate, replies } = batch === 0 ? before : await compliance(model, version, preference);
      step.compliance = estimate;
      step.capability = await harness.capabilityOf(version);
      lesson.after = estimate.mean;
      lesson.shareOfLift = shareOfLift(lesson);
      lesson.samples = prompts.heldOut
        .slice(0, SAMPLES_KEPT)
        .map((prompt, index) => ({ prompt, before: before.replies[index]!.text, after: replies[index]!.text }));
    }
    lesson.steps.push(step);
    harness.onStep?.(lesson, step);
  }
}

/** Resolves to why the batch made no version that serves, if it did not. */
async function giveBatch(
  { store, model, queue, seed }: Harness,
  { sentence, prompts, maxTokens }: Preference,
  adapter: string,
  batch: number,
): Promise<string | undefined> {
  const order = shuffled(prompts.trained, seed);
  const desk = publicDesks({ store, model })({ key: "", traceId: undefined });
  const items = Array.from({ length: BATCH_SIZE }, async (_, index) => {
    const { messages, variables } = loneMessage(model, order[((batch - 1) * BATCH_SIZE + index) % order.length]!);
    const settings = { temperature: 0, maxTokens: Math.min(maxTokens, MOST_REPLY_TOKENS) };
    const request = { model: adapter, messages: [...messages], tools: [], settings, variables };
    const { reply } = await desk.call({ id: `call-${newId()}`, request, signal: new AbortController().signal });
    return { reply: { id: reply.id }, signal: { kind: "remark", text: sentence } as const };
  });
  const outcomes = await queue.outcomeOf(queue.submit({ items: await Promise.all(items) }));
  if (outcomes.some(({ status }) => status === "pending")) throw new Error(queue.state().trouble);
  return outcomes.flatMap((outcome) => ("reason" in outcome ? [outcome.reason] : []))[0];
}

function pairsFrom(prompts: string[], told: Compliance, untold: Compliance): Pair[] {
  const pairs = prompts.flatMap((prompt, index) => {
    const [better, worse] = [told.replies[index]!, untold.replies[index]!];
    return better.score > worse.score ? [{ prompt, preferred: better.text, dispreferred: worse.text }] : [];
  });
  return pairs.slice(0, MOST_PAIRS);
}
