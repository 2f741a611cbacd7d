import { findVersion } from "../store/adapters.ts";
import type { Store } from "../store/store.ts";
import type { FoundCall } from "../store/traces.ts";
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
  { student, completion }: Prompts,
): Promise<Behaviour> {
  const { settings, logprobKind } = call;
  // A greedy reply's logprobs are those of temperature 1.
  const temperature = logprobKind === "raw" ? 1 : settings.temperature || 1;
  const { logprobs } = trace.nodes[call.node]!;
  const { frequencyPenalty, presencePenalty, repetitionPenalty = 1, logitBias } = settings;
  const reshaped = frequencyPenalty || presencePenalty || repetitionPenalty !== 1 || logitBias;
  const comparable = logprobKind === "raw" || (logprobKind === "tempered" && !reshaped);
  if (comparable && logprobs.every(Number.isFinite)) return { logprobs, temperature };

  const version = call.version && findVersion(store, `${call.version.adapter}@${call.version.number}`, model.name);
  const [scores] = await model.learner.score([{ ...queryOf(student, completion), temperature }], { version });
  return { logprobs: scores!.logprobs, temperature };
}
