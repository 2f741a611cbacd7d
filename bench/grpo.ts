// A whole GRPO step, from the first rollout to the new weights, beside TRL's GRPOTrainer.
import { defineEnv } from "../src/envs/env.ts";
import { openModel } from "../src/gateway/model.ts";
import { GENERAL_PROMPTS } from "../src/learn/general-prompts.ts";
import type { TrainableModel } from "../src/learn/sequences.ts";
import { train } from "../src/learn/train/train.ts";
import { ADAM } from "../src/learn/update.ts";
import { groupAdvantages, grpoLoss, tokenWeights } from "../src/objectives/grpo.ts";
import { requireVersion } from "../src/store/adapters.ts";
import type { Store } from "../src/store/store.ts";
import { listSteps } from "../src/store/trainings.ts";
import { withStore } from "../src/store/with-store.ts";
import { sum } from "../src/trace/arithmetic.ts";
import { textOf } from "../src/trace/message.ts";
import type { Version } from "../src/trace/trace.ts";
import {
  type BenchModel,
  type Choice,
  casesOf,
  checkAgreement,
  modelsOf,
  type Precision,
  torchCommand,
} from "./engine-cases.ts";
import { withProgram, withScratch } from "./programs.ts";
import type { Row } from "./row.ts";
import { queriesOf, type Sequence } from "./update-work.ts";

/**
 * A model that has not been taught to call tools would end most episodes at once, and each side at another length.
 * So every reply is `replyTokens` long, and all but the last go to a tool, which answers with the page that they pick.
 */
interface Step {
  system: string;
  questions: string[];
  pages: string[];
  groupSize: number;
  turns: number;
  replyTokens: number;
}

interface PeerStep {
  precision: Precision;
  microBatch: number;
  seconds: number;
  gradNorm: number;
  /** Group by group. */
  rollouts: (Sequence & { reward: number })[];
}

const notes = (first: number, count: number): string => GENERAL_PROMPTS.slice(first, first + count).join("\n");

const STEP: Step = {
  system: `Search the notes twice, and then answer. Users have asked:\n${notes(0, 24)}`,
  questions: GENERAL_PROMPTS.slice(24, 26),
  pages: Array.from({ length: 16 }, (_, page) => `Page ${page}:\n${notes(26 + 3 * page, 3)}`),
  groupSize: 8,
  turns: 3,
  replyTokens: 24,
};
const WARM_UP: Step = { ...STEP, system: "Answer.", questions: ["Why?"], groupSize: 4, turns: 1, replyTokens: 8 };
const LEARNING_RATE = 5e-5;
const GRADIENT_TOLERANCES = { fp32: 1e-3, bf16: 0.25 };

export async function run(choice: Choice = {}): Promise<Row[]> {
  const [step] = casesOf(choice, { step: STEP });
  const rows: Row[] = [];
  for await (const model of modelsOf(choice)) {
    rows.push(await withScratch((home) => withStore(home, (store) => compare(model, step!, store, home))));
  }
  return rows;
}

async function compare({ label, folder }: BenchModel, step: Step, store: Store, scratch: string): Promise<Row> {
  const model = (await openModel({ model: folder })) as TrainableModel;
  try {
    // This also gives both sides an adapter that is not zero.
    const { adapter } = await takeStep(model, store, WARM_UP);
    const start = requireVersion(store, adapter, model.name);
    const theirs = await withProgram(torchCommand("grpo.py", folder, start.folder, scratch), async (peer) => {
      await peer.ask({ ...WARM_UP, learningRate: 0 });
      return peer.ask<PeerStep>({ ...step, learningRate: LEARNING_RATE });
    });

    const lossTokens = sum(theirs.rollouts.map(({ positions }) => positions.length));
    // The check comes first, to touch our memory as the peer's trial of micro-batches touches its own.
    const gradNorm = await gradNormOn(model, start, theirs.rollouts, step.groupSize);
    const ours = await takeStep(model, store, step, adapter);
    checkAgreement("count of trained tokens", ours.lossTokens, lossTokens, 1e-9);
    checkAgreement("gradient's norm", gradNorm, theirs.gradNorm, GRADIENT_TOLERANCES[theirs.precision]);
    return {
      name: "grpo",
      case: `${label}, ${step.questions.length} tasks × ${step.groupSize} rollouts of ${step.turns} turns`,
      peer: `TRL, ${theirs.precision}, micro-batches of ${theirs.microBatch}`,
      ours: ours.seconds,
      theirs: theirs.seconds,
      unit: "s",
      ratio: theirs.seconds / ours.seconds,
    };
  } finally {
    await model.close();
  }
}

async function takeStep(
  model: TrainableModel,
  store: Store,
  { system, questions, pages, groupSize, turns, replyTokens }: Step,
  from?: string,
): Promise<{ adapter: string; seconds: number; lossTokens: number }> {
  const neverStop = Object.fromEntries(model.renderer.stopTokens.map((token) => [token, -100]));
  const env = defineEnv({
    name: "search",
    tasks: questions,
    split: () => "train",
    system,
    prompt: (question) => question,
    user(messages) {
      const replies = messages.filter(({ role }) => role === "assistant");
      return replies.length < turns ? pages[checksumOf(textOf(replies.at(-1)!)) % pages.length] : undefined;
    },
    settings: { maxTokens: replyTokens, logitBias: neverStop },
    // Rollouts must differ in reward, or Turnloom would skip them.
    rewards: { arbitrary: ({ answer }) => (checksumOf(answer) % 1009) / 1009 },
  });
  const size = { steps: 1, batchSize: questions.length, groupSize, learningRate: LEARNING_RATE };
  const options = { model, home: store, from, ...size, validateEvery: 0, testLimit: 0 };
  const { training, adapter } = await train(env, { method: "grpo", ...options });
  return { adapter: adapter!, ...listSteps(store, training)[0]! };
}

function checksumOf(text: string): number {
  return sum([...Buffer.from(text)]);
}

/** The sides draw different rollouts, so ours repeats the update on the peer's. */
async function gradNormOn(
  { learner }: TrainableModel,
  start: Version,
  rollouts: PeerStep["rollouts"],
  groupSize: number,
): Promise<number> {
  const rewards = rollouts.map(({ reward }) => reward);
  const weights = tokenWeights(
    rollouts.map(({ positions }) => positions.length),
    "token",
  );
  const draft = await learner.open(start);
  await draft.accumulate(queriesOf(rollouts), (logprobs) =>
    logprobs.map((sampled, at) => {
      const first = at - (at % groupSize);
      const advantage = groupAdvantages(rewards.slice(first, first + groupSize))![at - first]!;
      const settings = { clip: 0.2, kl: 0 };
      return grpoLoss(sampled, { sampled, advantage, weight: weights[at]! }, settings).gradient;
    }),
  );
  const { gradNorm } = await draft.step({ ...ADAM, learningRate: 0 });
  await draft.close();
  return gradNorm;
}
