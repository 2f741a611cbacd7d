// Decides whether new weights may serve. Collapse is judged against the base model and not the last version, so that
// it cannot creep in by small steps.
import type { GateCheck, Verdict } from "../store/adapters.ts";
import type { Version } from "../trace/trace.ts";
import type { TrainableModel } from "./sequences.ts";
import { type VitalSigns, vitalSigns } from "./vital-signs.ts";

/** In nats for each token. */
const MOST_DRIFT = 3;
/** As a share of the base model's. */
const LEAST_ENTROPY = 0.3;
const MOST_REPETITION = 0.55;
/** For a base model that is repetitive itself: how much of the variety that it has must be left. */
const LEAST_VARIETY = 0.5;
/** Of the simple facts that the base model gives, rounded down. */
const LEAST_FACTS = 0.5;

/** A further check, such as the user's own eval. It runs only on weights that have not collapsed. */
export type OwnCheck = (candidate: Version, previous: Version | undefined) => Promise<GateCheck>;

const baselines = new WeakMap<TrainableModel, VitalSigns>();

/** Without a candidate it judges the base model against itself. */
export async function judge(
  model: TrainableModel,
  candidate: Version | undefined,
  ownCheck?: () => Promise<GateCheck>,
): Promise<Verdict> {
  if (!baselines.has(model)) baselines.set(model, await vitalSigns(model, undefined));
  const checks = checksOf(await vitalSigns(model, candidate), baselines.get(model)!);
  if (ownCheck && checks.every(({ passed }) => passed)) checks.push(await ownCheck());
  const failed = checks.filter(({ passed }) => !passed).map(({ detail }) => detail);
  return failed.length === 0 ? { passed: true, checks } : { passed: false, reason: failed.join(" "), checks };
}

export function checksOf(signs: VitalSigns, base: VitalSigns): GateCheck[] {
  if (!Object.values(signs).every(Number.isFinite)) {
    return [{ name: "finite", passed: false, detail: "The weights give scores that are not finite." }];
  }
  const drift = base.logprob - signs.logprob;
  const entropy = signs.entropy / base.entropy;
  const mostRepetition = Math.max(MOST_REPETITION, 1 - LEAST_VARIETY * (1 - base.repetition));
  const leastFacts = Math.floor(LEAST_FACTS * base.facts);
  const percent = (share: number): string => `${Math.round(100 * share)}%`;
  return [
    { name: "finite", passed: true, detail: "The weights give finite scores." },
    {
      name: "drift",
      passed: drift <= MOST_DRIFT,
      value: drift,
      limit: MOST_DRIFT,
      detail: `Plain text loses ${drift.toFixed(2)} nats a token against the base model; the most allowed is ${MOST_DRIFT}.`,
    },
    {
      name: "entropy",
      passed: entropy >= LEAST_ENTROPY,
      value: entropy,
      limit: LEAST_ENTROPY,
      detail: `Entropy is ${percent(entropy)} of the base model's; the least allowed is ${percent(LEAST_ENTROPY)}.`,
    },
    {
      name: "repetition",
      passed: signs.repetition <= mostRepetition,
      value: signs.repetition,
      limit: mostRepetition,
      detail: `Replies to different prompts are ${percent(signs.repetition)} repetition; the most allowed is ${percent(mostRepetition)}.`,
    },
    {
      name: "facts",
      passed: signs.facts >= leastFacts,
      value: signs.facts,
      limit: leastFacts,
      detail: `Simple facts given: ${signs.facts}, against ${base.facts} by the base model; the least allowed is ${leastFacts}.`,
    },
  ];
}
