// Our engine and our objectives on one side, and TRL's trainers on the other, with the same weights and tokens.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openEmbedded } from "../../src/engines/embedded/embedded.ts";
import { uniform } from "../../src/engines/embedded/random.ts";
import { groupAdvantages, grpoLoss, tokenWeights } from "../../src/objectives/grpo.ts";
import { dpoLoss, orpoLoss, type PairLoss } from "../../src/objectives/preference.ts";
import { sftLoss } from "../../src/objectives/sft.ts";
import { sum } from "../../src/trace/arithmetic.ts";
import { askOracle } from "../support/python.ts";
import { writeTinyModel } from "../support/tiny-model.ts";
import { writeTinyTokenizer } from "../support/tiny-tokenizer.ts";

const scratch = mkdtempSync(join(tmpdir(), "turnloom-"));
const [model, reference] = await Promise.all(
  [1, 2].map(async (seed) => {
    const folder = join(scratch, `model-${seed}`);
    writeTinyModel(folder, { ...writeTinyTokenizer(folder), seed });
    return { folder, ...(await openEmbedded(folder, { threads: 1 })) };
  }),
);

let draws = 0;
const random = () => uniform(7, draws++);
const ids = (length: number) => Array.from({ length }, () => Math.floor(random() * 256));
const ones = (length: number) => Array<number>(length).fill(1);

/** The logprobs of the tokens after `prompt` that `mask` marks. */
async function logprobsOf({ learner }, prompt: number[], completion: number[], mask = ones(completion.length)) {
  const positions = Uint32Array.from(mask.flatMap((trained, at) => (trained ? [prompt.length + at] : [])));
  const [scores] = await learner.score([{ tokens: Uint32Array.from([...prompt, ...completion]), positions }]);
  return scores.logprobs as Float32Array;
}

const TURNS = [
  [0, 0, 1, 1, 1],
  [0, 1, 1, 0, 0, 0, 1, 1, 1, 1, 1],
  [0, 0, 0, 0, 1],
];
const rows = TURNS.map((mask) => ({ tokens: ids(mask.length), mask }));

const pairsAfter = (promptLengths: number[]) =>
  promptLengths.map((length, at) => ({ prompt: ids(length), chosen: ids(2 + 3 * at), rejected: ids(7 - 2 * at) }));
const DPO = [0.1, 1].map((beta) => ({ beta, pairs: pairsAfter([3, 6, 4]) }));
// TRL's cross-entropy term covers the prompt too, and ours does not. A prompt of one token has nothing to predict.
const ORPO = [0.1, 1].map((beta) => ({ beta, pairs: pairsAfter([1, 1, 1]) }));

const GROUP = 3;
const rollouts = [];
for (const [at, reward] of [1, 0, 0, 0.3, -0.5, 2].entries()) {
  // The zeros stand for a tool's result.
  const mask = at % 2 ? [1, 1, 0, 0, ...ones(at + 2)] : ones(at + 3);
  const [prompt, completion] = [ids(at < GROUP ? 4 : 6), ids(mask.length)];
  const current = await logprobsOf(model, prompt, completion, mask);
  const near = () => Array.from(current, (logprob) => logprob + random() - 0.5);
  rollouts.push({ prompt, completion, mask, reward, current, sampled: near(), reference: near() });
}
const GRPO = [
  { averaging: "token", scale: true, clip: 0.2, kl: 0 },
  { averaging: "token", scale: false, clip: 0.1, kl: 0.5 },
  { averaging: "rollout", scale: true, clip: 0.2, kl: 0.04 },
] as const;

async function sidesOf(engine, pairs) {
  const sides = [];
  for (const { prompt, chosen, rejected } of pairs) {
    sides.push({
      chosen: await logprobsOf(engine, prompt, chosen),
      rejected: await logprobsOf(engine, prompt, rejected),
    });
  }
  return sides;
}
const scored = {
  sft: await Promise.all(rows.map(({ tokens, mask }) => logprobsOf(model, [], tokens, mask))),
  dpo: await Promise.all(DPO.map(({ pairs }) => Promise.all([sidesOf(model, pairs), sidesOf(reference, pairs)]))),
  orpo: await Promise.all(ORPO.map(({ pairs }) => sidesOf(model, pairs))),
};
await Promise.all([model!.sampler.close(), reference!.sampler.close()]);

const trl = askOracle("trl-losses.py", {
  scratch,
  model: model!.folder,
  reference: reference!.folder,
  sft: [rows],
  dpo: DPO,
  orpo: ORPO,
  grpo: GRPO.map(({ averaging, scale, clip, kl }) => ({
    rollouts,
    config: {
      num_generations: GROUP,
      loss_type: averaging === "token" ? "dapo" : "grpo",
      scale_rewards: scale ? "group" : "none",
      epsilon: clip,
      beta: kl,
    },
  })),
});
rmSync(scratch, { recursive: true, force: true });

const close = (values: ArrayLike<number>) => Array.from(values, (value) => expect.closeTo(value, 5));

function expectAgreement(theirs, losses: { loss: number }[], gradients: Float32Array[]) {
  expect(theirs.loss).toBeCloseTo(sum(losses.map(({ loss }) => loss)), 4);
  expect(theirs.gradients).toEqual(gradients.map(close));
}

function expectPairAgreement(theirs, losses: PairLoss[]) {
  const [chosen, rejected] = [
    losses.map(({ gradient }) => gradient.chosen),
    losses.map((one) => one.gradient.rejected),
  ];
  expectAgreement(theirs, losses, [...chosen, ...rejected]);
}

const batchOf = (pairs) => ({ pairs: pairs.length, chosenTokens: sum(pairs.map(({ chosen }) => chosen.length)) });

test("SFT has the loss and gradient of SFTTrainer", () => {
  const losses = scored.sft.map((logprobs) => sftLoss(logprobs, sum(TURNS.flat())));
  expectAgreement(
    trl.sft[0],
    losses,
    losses.map(({ gradient }) => gradient),
  );
});

test.each([...DPO.entries()])("DPO has the loss and gradient of DPOTrainer, case %i", (index, { beta, pairs }) => {
  const [students, references] = scored.dpo[index]!;
  const losses = students.map((student, at) => dpoLoss(student, references[at], beta, batchOf(pairs)));
  expectPairAgreement(trl.dpo[index], losses);
});

test.each([...ORPO.entries()])("ORPO has the loss and gradient of ORPOTrainer, case %i", (index, { beta, pairs }) => {
  const losses = scored.orpo[index]!.map((student) => orpoLoss(student, beta, batchOf(pairs)));
  expectPairAgreement(trl.orpo[index], losses);
});

test.each([...GRPO.entries()])(
  "GRPO has the advantages, loss and gradient of GRPOTrainer, case %i",
  (index, chosen) => {
    const rewards = rollouts.map(({ reward }) => reward);
    const advantages = [0, GROUP].flatMap(
      (start) => groupAdvantages(rewards.slice(start, start + GROUP), chosen.scale)!,
    );
    const weights = tokenWeights(
      rollouts.map(({ current }) => current.length),
      chosen.averaging,
    );
    const losses = rollouts.map(({ current, sampled, reference }, at) =>
      grpoLoss(current, { sampled, reference, advantage: advantages[at]!, weight: weights[at]! }, chosen),
    );
    expect(trl.grpo[index].advantages).toEqual(close(advantages));
    expectAgreement(
      trl.grpo[index],
      losses,
      losses.map(({ gradient }) => gradient),
    );
    expect(sum(losses.map(({ clipped }) => clipped))).toBeGreaterThan(3);
  },
);
