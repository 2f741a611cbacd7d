import { findVersion } from "../store/adapters.ts";
import type { Store } from "../store/store.ts";
import type { FoundCall } from "../store/traces.ts";
import { logprobTemperature } from "./logprob-temperature.ts";
import { queryOf, type TrainableModel } from "./sequences.ts";
import type { Prompts } from "./teacher-prompt.ts";

/** The logprobs of a reply under the weights that sampled it, which importance ratios divide by. */
export interface Behaviour {
  logprobs: Float32Array;
  temperature: number;
}

/** The recorded logprobs where a learner can compute their like, and else new ones from the version that replied. */
export async function behaviourOf(
  store: Store,
  model: TrainableModel,
  { trace, call }: FoundCall,
  { student, completion }: Pick<Prompts, "student" | "completion">,
): Promise<Behaviour> {
  const { settings, logprobKind } = call;
  const recordedAt = logprobTemperature(call);
  const temperature = model.learner.fixedTemperature ? 1 : recordedAt;
  const { logprobs } = trace.nodes[call.node]!;
  const { frequencyPenalty, presencePenalty, repetitionPenalty = 1, logitBias } = settings;
  const reshaped = frequencyPenalty || presencePenalty || repetitionPenalty !== 1 || logitBias;
  const comparable = logprobKind === "raw" || (logprobKind === "tempered" && !reshaped);
  const whole = logprobs.every(Number.isFinite);
  if (comparable && whole && temperature === recordedAt) return { logprobs, temperature };

  const version = call.version && findVersion(store, `${call.version.adapter}@${call.version.number}`, model.name);
  if (call.version && !version) {
    // Those weights have been pruned. What was recorded is nearer to them than the base model is.
    if (whole) return { logprobs, temperature };
    throw new Error("The reply has no logprobs on record, and the version that gave it has been pruned.");
  }
  const [scores] = await model.learner.score([{ ...queryOf(student, completion), temperature }], { version });
  return { logprobs: scores!.logprobs, temperature };
}
